"""Session code, for TensorFlow 1 and 2. A comment marks each line at which the debugger must stop, in order."""

import os
import sys

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf import config_pb2

tf.disable_v2_behavior()


def train(loss, feeds):
    step = tf.train.AdamOptimizer(0.1).minimize(loss)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for feed in feeds:
            session.run([loss, step], feed)


def healthy_mask():
    w = tf.Variable([1.0, 2.0])
    train(tf.reduce_sum(tf.square(tf.nn.softmax(w + [0.0, -np.inf]))), [{}] * 3)


def healthy_imported_branch():
    with tf.Graph().as_default() as graph:
        chosen = tf.cond(tf.placeholder(tf.bool, [], "flag"), lambda: tf.random_uniform([]), lambda: 1.0)
    (imported,) = tf.import_graph_def(graph.as_graph_def(), return_elements=[chosen.name], name="")
    with tf.Session() as session:
        assert session.run(imported, {"flag:0": False}) == 1


def dropout():
    x = tf.placeholder(tf.float32, [2])
    w = tf.Variable([1.0, 2.0], name="w")
    is_training = tf.placeholder_with_default(False, [])
    logs = tf.log(x * w)  # stop: Log
    # The replay would say so if it had to draw these again.
    noise = tf.cond(is_training, lambda: tf.random_uniform([2]), lambda: tf.random_normal([2])) * 0.0
    loss = tf.reduce_sum(logs + noise + tf.nn.dropout(w, rate=0.5))
    train(loss, [{x: [1, 1]}, {x: [1, 0], is_training: True}, {x: [1, 1], is_training: False}])


def gradient_of_loop():
    x = tf.placeholder(tf.float32, [3])
    w = tf.Variable(1.0)

    def root(item):
        return tf.cond(item < 5, lambda: tf.sqrt(item * w), lambda: item)  # stop: SqrtGrad

    train(tf.reduce_sum(tf.map_fn(root, x)), [{x: [1, 9, 3]}, {x: [1, 9, 0]}])


def dataset():
    batch = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensor_slices([2.0, 1.0, 0.0])).get_next()
    train(tf.Variable(1.0, use_resource=True) / batch, [{}] * 3)  # stop: RealDiv


def keras_in_graph_mode():
    def loss(y_true, y_pred):
        return tf.square(y_pred - tf.rsqrt(y_true))  # stop: Rsqrt

    labels = np.array([[1], [1], [0], [1]], "float32")
    if tf.__version__.startswith("1."):
        model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(1,))])
        model.compile("sgd", loss)
        model.fit(tf.data.Dataset.from_tensor_slices((labels, labels)).batch(1), verbose=0)
        return
    # Keras 3 has no graph mode, but TensorFlow 2 still has the callables that it ran on.
    given = tf.placeholder(tf.float32)
    options = config_pb2.CallableOptions(feed=[given.name], fetch=[loss(given, 0.0).name])
    with tf.Session() as session:
        assert session._make_callable_from_options(options)(labels)[0].shape == (4, 1)


def failure():
    x = tf.placeholder(tf.float32, [None])
    train(tf.reduce_sum(x * tf.Variable([1.0, 2.0])), [{x: [1, 2, 3]}])  # stop: Mul


# Lines are followed for a while after an op was made. Python before 3.10 must go on counting them afterwards.
tf.constant(1.0)
list(map(os.path.basename, ["name"] * 30_000))
line = sys._getframe().f_lineno
assert sys._getframe().f_lineno == line + 1

for case in (healthy_mask, healthy_imported_branch, dropout, gradient_of_loop, dataset, keras_in_graph_mode, failure):
    with tf.Graph().as_default():
        case()
