"""Writes the programs of bench/suites/memory.ts into a folder."""

import sys
from pathlib import Path

import tensorflow as tf
from tensorflow.core.config import flags

v1 = tf.compat.v1
WIDTH = 4096
LAYERS = 16


class Tower(tf.Module):
    """1 GiB of weights."""

    def __init__(self) -> None:
        self.weights = [tf.Variable(tf.random.normal([WIDTH, WIDTH], stddev=0.02, seed=0)) for _ in range(LAYERS)]

    @tf.function(input_signature=[tf.TensorSpec([None, WIDTH], name="x")])
    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        for weights in self.weights:
            x = tf.tanh(x @ weights)
        return x


def write_loop(path: Path) -> None:
    """Each iteration makes a NaN that does no harm, but for the last, whose NaN reaches the fetch."""
    with tf.Graph().as_default() as graph:
        count = v1.placeholder(tf.int32, [], name="count")

        def advance(step: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return step + 1, total + tf.where(step + 1 < count, 1.0, tf.sqrt(-total))

        tf.identity(tf.while_loop(lambda step, _: step < count, advance, (0, tf.ones([16])))[1], name="total")
    path.write_bytes(graph.as_graph_def().SerializeToString())


folder = Path(sys.argv[1])
# Some builds of TensorFlow crash while they write the fingerprint.
flags.config().saved_model_fingerprinting.reset(False)
tf.saved_model.save(Tower(), str(folder / "tower"))
write_loop(folder / "while.pb")
v1.disable_control_flow_v2()
write_loop(folder / "switch-merge.pb")
