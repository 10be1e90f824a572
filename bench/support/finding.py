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


def tfdbg(graph_file: str, runs: int) -> dict[str, object]:
    """What `run -f has_inf_or_nan` does for each run: dump every tensor, load the dump, and search it."""
    feeds = {f"{name}:0": array for name, array in np.load(EXAMPLES / "batch.npz").items()}
    with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
        start = time.perf_counter()
        tf.import_graph_def(text_format.Parse(Path(graph_file).read_text(), tf.compat.v1.GraphDef()), name="")
        session.run("init")
        folder = tempfile.mkdtemp()
        options = tf.compat.v1.RunOptions()
        debug_utils.watch_graph(options, graph, debug_urls=[f"file://{folder}"])
        for run in range(runs):
            session.run(["loss:0", "train"], feeds, options=options)
            bad = debug_data.DebugDumpDir(folder).find(debug_data.has_inf_or_nan, first_n=1)
            shutil.rmtree(folder)
            if bad:
                return {"run": run, "seconds": time.perf_counter() - start}
    return {"run": None, "seconds": time.perf_counter() - start}


print(json.dumps(tfdbg(sys.argv[1], int(sys.argv[2])) if len(sys.argv) > 1 else check_numerics()))
