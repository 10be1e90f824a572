"""Session code, for TensorFlow 1 and 2. A comment marks each line at which the debugger must stop, in order."""

import numpy as np
import tensorflow.compat.v1 as tf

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


def dropout():
    x = tf.placeholder(tf.float32, [2])
    w = tf.Variable([1.0, 2.0], name="w")
    logs = tf.log(x * w)  # stop: Log
    train(tf.reduce_sum(logs + tf.nn.dropout(w, rate=0.5)), [{x: [1, 1]}, {x: [1, 0]}, {x: [1, 1]}])


def gradient_of_loop():
    x = tf.placeholder(tf.float32, [3])
    w = tf.Variable(1.0)

    def root(item):
        return tf.cond(item < 5, lambda: tf.sqrt(item * w), lambda: item)  # stop: SqrtGrad

    train(tf.reduce_sum(tf.map_fn(root, x)), [{x: [1, 9, 3]}, {x: [1, 9, 0]}])


def dataset():
    batch = tf.data.make_one_shot_iterator(tf.data.Dataset.from_tensor_slices([2.0, 1.0, 0.0])).get_next()
    train(tf.Variable(1.0, use_resource=True) / batch, [{}] * 3)  # stop: RealDiv


def failure():
    x = tf.placeholder(tf.float32, [None])
    train(tf.reduce_sum(x * tf.Variable([1.0, 2.0])), [{x: [1, 2, 3]}])  # stop: Mul


for case in (healthy_mask, dropout, gradient_of_loop, dataset, failure):
    with tf.Graph().as_default():
        case()
