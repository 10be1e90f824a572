"""Runs a graph under TensorFlow's own tfdbg, and compares what it dumped with TensorStep's dump and gRPC stream.

It prints its server's port, waits for a line that lists TensorStep's dumps, and prints the comparison. Both are JSON.
"""

import collections
import json
import os
import sys
from concurrent import futures

import grpc
import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.debug import debug_service_pb2
from tensorflow.python.debug.lib import debug_data, debug_service_pb2_grpc, debug_utils, grpc_debug_server

DEBUG_OPS = ["DebugIdentity", "DebugNanCount", "DebugNumericSummary(lower_bound=-2;upper_bound=5)"]
FEEDS = {"x:0": [[0.0, -1.0, 2.0], [3.0, 8.0, -0.5]]}
FETCHES = ["out:0", "words:0", "half:0", "empty:0", "unset:0", "big:0", "train"]


def build_graph():
    x = tf.placeholder(tf.float32, [2, 3], name="x")
    weights = tf.Variable([1.0, 2.0, 4.0], name="layer/weights", use_resource=False)
    steps = tf.Variable(7, dtype=tf.int64, name="steps", use_resource=True)
    scaled = tf.multiply(tf.log(x, name="layer/log"), weights, name="layer/scaled")
    _, second = tf.split(scaled, 2, name="split")
    _, grown = tf.while_loop(lambda i, v: i < 3, lambda i, v: (i + 1, v * 2), [0, second], parallel_iterations=1)
    out = tf.identity(tf.cond(tf.reduce_sum(x) > 0, lambda: grown + 1, lambda: grown - 1), name="out")
    tf.identity(tf.constant([b"caf\xc3\xa9", b"", b"\xff\x00a"]), name="words")
    tf.cast(x, tf.float16, name="half")
    tf.identity(tf.zeros([0, 2]), name="empty")
    tf.identity(tf.is_variable_initialized(tf.Variable([1.0], name="never", use_resource=False)), name="unset")
    tf.range(tf.shape(x)[0] * 600000, name="big")
    with tf.control_dependencies([out]):
        tf.group(steps.assign_add(1, read_value=False), name="train")
    tf.variables_initializer([weights, steps], name="init")


def dump_with_tensorflow(folder):
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    options = tf.RunOptions()
    with tf.Session(config=config) as session:
        session.run("init")
        debug_utils.watch_graph(
            options, session.graph, DEBUG_OPS, "file://" + folder, ".*", tolerate_debug_op_creation_failures=True
        )
        session.run(FETCHES, FEEDS, options)


def values_in(dump):
    values = collections.defaultdict(list)
    for datum in dump.dumped_tensor_data:
        values[datum.watch_key].append(datum.get_tensor())
    return values


def are_equal(ours, theirs):
    if not isinstance(theirs, np.ndarray):
        return not isinstance(ours, np.ndarray) and ours.initialized == theirs.initialized
    if not isinstance(ours, np.ndarray) or (ours.dtype, ours.shape) != (theirs.dtype, theirs.shape):
        return False
    if ours.dtype.kind == "f":
        return np.allclose(ours, theirs, rtol=1e-6, atol=0, equal_nan=True)
    return np.array_equal(ours, theirs)


def differences(ours, theirs):
    return {
        key: "{} but TensorFlow has {}".format(ours.get(key), values)
        for key, values in theirs.items()
        if len(ours.get(key, [])) != len(values) or not all(map(are_equal, ours[key], values))
    }


class Listener(grpc_debug_server.EventListenerBaseServicer):
    def __init__(self):
        super().__init__(0, lambda: self)
        self.values = collections.defaultdict(list)
        self.metadata = []
        self.graph_nodes = set()

    def on_core_metadata_event(self, event):
        self.metadata.append(json.loads(event.log_message.message))
        if self.metadata[-1]["grpc_path"] == "/gated":
            self.request_watch("layer/log", 0, "DebugIdentity")
            self.request_watch("out", 0, "DebugIdentity", breakpoint=True)
            self.values = collections.defaultdict(list)

    def on_graph_def(self, graph_def, device_name, wall_time):
        self.graph_nodes.update(node.name for node in graph_def.node)

    def on_value_event(self, event):
        key = event.summary.value[0].node_name
        self.values[key].append(debug_data.load_tensor_from_event(event))
        node, slot, debug_op = key.split(":")
        return debug_service_pb2.EventReply() if (node, int(slot), debug_op) in self.breakpoints else None


def report(value):
    print(json.dumps(value), flush=True)


def main(folder):
    tf.disable_v2_behavior()
    build_graph()
    tf.train.write_graph(tf.get_default_graph(), folder, "graph.pb", as_text=False)
    dump_with_tensorflow(os.path.join(folder, "theirs"))
    theirs = values_in(debug_data.DebugDumpDir(os.path.join(folder, "theirs")))

    listener = Listener()
    server = grpc.server(futures.ThreadPoolExecutor(2))
    debug_service_pb2_grpc.add_EventListenerServicer_to_server(listener, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    report({"port": port, "debugOps": DEBUG_OPS, "feeds": FEEDS, "fetches": FETCHES})

    same_graph, *others = [debug_data.DebugDumpDir(path, validate=True) for path in json.loads(input())]
    report(
        {
            "compared": sorted(theirs),
            "dumpDifferences": differences(values_in(same_graph), theirs),
            "streamDifferences": differences(listener.values, theirs),
            "metadata": [same_graph.core_metadata._asdict(), listener.metadata[0]],
            "inputsOfScaled": same_graph.node_inputs("layer/scaled"),
            "streamedGraph": "layer/log" in listener.graph_nodes,
            "others": [sorted(values_in(dump)) for dump in others],
        }
    )
    input()
    report({"received": sorted(listener.values), "gatedWatches": len(listener.gated_grpc_debug_watches())})
    server.stop(0)


main(sys.argv[1])
