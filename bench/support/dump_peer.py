"""Writes the dumps of the `dumps` suite, and times TensorFlow's own readers on them. Imports are not timed."""

import json
import sys
import time
from collections.abc import Callable

import tensorflow as tf
from tensorflow.python.debug.lib import debug_data, debug_events_monitors, debug_events_reader, debug_utils

LAYERS, CALLS, ITERATIONS = 48, 5100, 560


def write_v2(folder: str) -> None:
    writer = tf.debugging.experimental.enable_dump_debug_info(folder, "FULL_HEALTH", circular_buffer_size=-1)

    @tf.function
    def step(x: tf.Tensor, left: tf.Tensor) -> tf.Tensor:
        for _ in range(LAYERS):
            x = tf.tanh(x + x)
        return tf.reduce_sum(x) * tf.math.log(left, name="culprit")

    for left in reversed(range(CALLS)):
        step(tf.constant([0.5, 1.0]), tf.constant(float(left)))
    writer.FlushNonExecutionFiles()
    writer.FlushExecutionFiles()
    tf.debugging.experimental.disable_dump_debug_info()


def write_v1(folder: str) -> None:
    v1 = tf.compat.v1
    v1.disable_control_flow_v2()
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as graph, v1.Session(config=config) as session:

        def body(left: tf.Tensor, x: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            return left - 1.0, tf.tanh(x) + tf.math.log(left, name="culprit")

        result = v1.while_loop(lambda left, _: left >= 0.0, body, [float(ITERATIONS), tf.ones([256])])
        options = v1.RunOptions()
        debug_utils.watch_graph(options, graph, debug_urls=f"file://{folder}")
        session.run(result, options=options)


def find_v2(folder: str) -> tuple[int, str]:
    with debug_events_reader.DebugDataReader(folder) as reader:
        monitor = debug_events_monitors.InfNanMonitor(reader, limit=1)
        reader.update()
        return reader.num_graph_execution_traces(), monitor.alerts()[0].op_type


def find_v1(folder: str) -> tuple[int, str]:
    dump = debug_data.DebugDumpDir(folder, validate=False)
    return dump.size, dump.node_op_type(dump.find(debug_data.has_inf_or_nan, first_n=1)[0].node_name)


def timed(find: Callable[[str], tuple[int, str]], folder: str) -> dict[str, object]:
    start = time.process_time()
    tensors, op = find(folder)
    return {"tensors": tensors, "op": op, "ms": 1000 * (time.process_time() - start)}


def main(v1_folder: str, v2_folder: str) -> None:
    write_v2(v2_folder)
    write_v1(v1_folder)
    print(json.dumps([timed(find_v1, v1_folder), timed(find_v2, v2_folder)]))


main(*sys.argv[1:])
