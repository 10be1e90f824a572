"""Runs a graph in TensorFlow. bench/support/native.ts starts it, and says how many times."""

import sys
import time
from pathlib import Path

import numpy as np
import tensorflow as tf

# What TF.js's converter fused, with the attributes of the first op in each. Grappler fuses them again as it sees fit.
WINDOW = ["strides", "padding", "explicit_paddings", "data_format", "dilations"]
FUSED = {
    "_FusedConv2D": ("Conv2D", WINDOW),
    "_FusedMatMul": ("MatMul", ["transpose_a", "transpose_b"]),
    "FusedDepthwiseConv2dNative": ("DepthwiseConv2dNative", WINDOW),
    "_FusedDepthwiseConv2dNative": ("DepthwiseConv2dNative", WINDOW),
}


def expand(node: tf.compat.v1.NodeDef, graph: tf.compat.v1.GraphDef) -> None:
    """Adds a node that only TF.js runs to the graph, as ops that TensorFlow has."""

    def add(op: str, *inputs: str) -> str:
        added = graph.node.add(name=f"{node.name}/part_{len(graph.node)}", op=op, input=inputs)
        added.attr["T"].CopyFrom(node.attr["T"])
        return str(added.name)

    def prelu(x: str, slope: str) -> str:
        return add("Sub", add("Relu", x), add("Mul", slope, add("Relu", add("Neg", x))))

    inputs = [name for name in node.input if not name.startswith("^")]
    if node.op == "Prelu":
        result = prelu(*inputs)
    else:
        op, attrs = FUSED[node.op]
        result, args = add(op, *inputs[:2]), iter(inputs[2:])
        for attr in attrs:
            if attr in node.attr:
                graph.node[-1].attr[attr].CopyFrom(node.attr[attr])
        for stage in map(bytes.decode, node.attr["fused_ops"].list.s):
            if stage == "Prelu":
                result = prelu(result, next(args))
            elif stage in ("BiasAdd", "Add"):
                result = add(stage, result, next(args))
            elif stage != "NoOp":
                result = add(stage, result)
            if stage == "LeakyRelu" and "leakyrelu_alpha" in node.attr:
                graph.node[-1].attr["alpha"].CopyFrom(node.attr["leakyrelu_alpha"])
    graph.node[-1].name = node.name


def without_fused_ops(given: tf.compat.v1.GraphDef) -> tf.compat.v1.GraphDef:
    graph = tf.compat.v1.GraphDef(versions=given.versions, library=given.library)
    for node in given.node:
        if node.op in FUSED or node.op == "Prelu":
            expand(node, graph)
        else:
            graph.node.append(node)
    return graph


def main(folder: Path, threads: int, fetches: list[str]) -> None:
    feeds = dict(np.load(folder / "feeds.npz"))
    definition = without_fused_ops(tf.compat.v1.GraphDef.FromString((folder / "graph.pb").read_bytes()))
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=threads, inter_op_parallelism_threads=threads, device_count={"GPU": 0}
    )
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.import_graph_def(definition, name="")
        np.savez(folder / "results.npz", *session.run(fetches, feeds))
        for line in sys.stdin:
            start = time.process_time()
            for _ in range(int(line)):
                session.run(fetches, feeds)
            print(1000 * (time.process_time() - start), flush=True)


main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
