"""Causes that need TensorFlow's own kernels, or what the script wrote. Each spoils a weight of its own."""

import gc
import os
import tempfile

import h5py
import numpy as np
import tensorflow as tf


def descend(loss_of, start):
    weight = tf.Variable(start)
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(loss_of(weight))
    weight.assign_sub(tape.gradient(loss, weight))


def store(result):
    tf.Variable(tf.zeros_like(result)).assign_add(result)


labels = np.array([1.0, np.nan], "float32")
descend(lambda w: tf.where(tf.math.is_nan(labels), 0.0, tf.square(w - labels)), [0.5, 0.5])
descend(lambda w: tf.math.log(tf.nn.softmax(w)), [0.0, 200.0])


def inverse(weight):
    doubled = weight * 2
    return 1 / tf.abs(doubled)


descend(inverse, [1.0, 0.0])


def angle(item):
    return tf.acos(item * 2)


store(tf.vectorized_map(angle, tf.constant([0.25, 1.0])))
layers = tf.keras.Sequential([tf.keras.layers.Activation("tanh") for _ in range(2)])
squashed = layers(tf.constant([[-1.0]]))
store(tf.sqrt(squashed))
store(tf.function(lambda p: tf.math.log(1 - tf.clip_by_value(p, 1e-8, 1 - 1e-8)))(tf.constant([0.5, 1.0])))
store(tf.function(lambda pad: pad * -1e9)(tf.constant([0, 1], tf.float16)))
repeats = tf.sparse.from_dense([[1, 2, 3], [2, 2, 2]])
store(tf.compat.v1.nn.ctc_loss(repeats, tf.zeros([4, 2, 5]), [4, 4]))

with tempfile.TemporaryDirectory() as folder:
    path = os.path.join(folder, "spoiled")
    tf.raw_ops.SaveV2(prefix=path, tensor_names=["w"], shape_and_slices=[""], tensors=[np.float32([np.nan])])
    tf.compat.v1.train.Saver({"w": tf.Variable([0.0])}).restore(None, path)

    model = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Dense(1)])
    model.save_weights(path + ".weights.h5")
    with h5py.File(path + ".weights.h5", "r+") as file:
        file["layers/dense/vars/0"][0, 0] = np.nan
    model.load_weights(path + ".weights.h5")

saved = np.float32([3.0, np.nan])
tf.Variable([0.0, 0.0]).assign(saved)

unseen = tf.Variable([1.0, 1.0], name="unseen")


# TensorFlow's own function of this name is not observed.
@tf.function
def _traced_restore(variable):
    variable.assign([2.0, np.nan])


_traced_restore(unseen)
product = tf.ones(2) * unseen
del unseen, _traced_restore
gc.collect()
print(product)
