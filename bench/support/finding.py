"""TensorFlow's own ways to find the first Inf or NaN in the example graphs. bench/suites/finding.ts runs them."""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tensorflow as tf
from google.protobuf import text_format
from tensorflow.python.debug.lib import debug_data, debug_utils

EXAMPLES = Path(__file__).parent.parent.parent / "examples"


def check_numerics() -> dict[str, object]:
    """The ops of normalize.pbtxt. They are built here, since the check does not see those of an imported graph."""
    tf.debugging.enable_check_numerics()
    masked = tf.constant([[1.0, 2.0, 3.0, 4.0]]) * tf.constant([[1.0], [0.0], [1.0]])
    try:
        tf.reduce_mean(masked / tf.reduce_sum(masked, axis=1, keepdims=True), axis=0)
    except tf.errors.InvalidArgumentError as error:
        return {"op": "RealDiv" if "RealDiv" in error.message else None}
    return {}


def write_classifier(graph_file: str, runs: int) -> dict[str, object]:
    """The example classifier, with a learning rate that decays as a square root, and is NaN in the last run."""
    example = text_format.Parse((EXAMPLES / "classifier.pbtxt").read_text(), tf.compat.v1.GraphDef())
    with tf.Graph().as_default() as graph:
        step = tf.compat.v1.Variable(0.0, name="step").assign_add(1.0)
        rate = 0.001 * tf.sqrt(1 - step / (runs - 1), name="decay")
        tf.import_graph_def(example, input_map={"train/learning_rate": rate}, name="")
    Path(graph_file).write_bytes(graph.as_graph_def().SerializeToString())
    return {}


def tfdbg(graph_file: str, runs: int) -> dict[str, object]:
    """What `run -f has_inf_or_nan` does for each run: dump every tensor, load the dump, and search it."""
    feeds = {f"{name}:0": array for name, array in np.load(EXAMPLES / "batch.npz").items()}
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        start = time.perf_counter()
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(Path(graph_file).read_bytes()), name="")
        session.run(["init", "step/Assign"])
        folder = tempfile.mkdtemp()
        options = tf.compat.v1.RunOptions()
        debug_utils.watch_graph(options, graph, debug_urls=[f"file://{folder}"])
        for run in range(runs):
            session.run(["loss:0", "train"], feeds, options=options)
            bad = debug_data.DebugDumpDir(folder).find(debug_data.has_inf_or_nan, first_n=1)
            shutil.rmtree(folder)
            if bad:
                return {"run": run, "node": bad[0].node_name, "seconds": time.perf_counter() - start}
    return {}


if len(sys.argv) == 1:
    print(json.dumps(check_numerics()))
else:
    print(json.dumps({"write": write_classifier, "tfdbg": tfdbg}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))))
