"""A script to stop in, by line and by name. Each part is reached by a breakpoint on its lines."""

import os
import time

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

settings = {"rate": 0.5, "title": "demo", "sizes": [2, 3]}
table = np.arange(6).reshape(3, 2)
people = pd.DataFrame({"age": [31, 47]}, index=[1, 0])
for turn in range(3):
    print("turn", turn)

offset = tf.Variable(100.0, name="offset")
scale = 2.0


@tf.function
def twice(x):
    y = x * scale
    return y


@tf.function
def traced(x, batch):
    parts = []
    for count in range(2):
        parts.append(x + float(count))
    unused = x - 7.0  # noqa: F841
    y = twice(batch["image"])
    y = twice(y)
    for i in tf.range(2):
        y = y + tf.cast(i, tf.float32)
    if y > 0:
        out = tf.add(
            y,
            offset,
        )
    else:
        out = -y
    offset.assign_add(1.0)
    return out + parts[0] + parts[1]


for step in range(2):
    result = traced(tf.constant(10.0 * step), {"image": tf.constant(3.0)})
    scale = 99.0


class Gate(keras.layers.Layer):
    def build(self, shape):
        self.w = self.add_weight(name="w", shape=(2,), initializer="ones")

    @property
    def guarded(self):
        raise SystemExit("the debugger ran a property")

    def call(self, inputs):
        q = inputs * self.w
        return q + 1.0


def relative_error(actual, predicted):
    error = tf.abs(predicted - actual)
    return tf.reduce_mean(error / actual, axis=-1)


model = keras.Sequential(
    [
        keras.Input((2,)),
        Gate(name="gate"),
        keras.layers.Dense(2, kernel_initializer="identity", name="head"),
    ],
    name="net",
)
model.compile(keras.optimizers.SGD(0.0), relative_error)
targets = np.array([[1, 1], [1, 1], [1, 0]], "float32")
model.fit(table.astype("float32"), targets, batch_size=1, shuffle=False, verbose=0)
print("real weights", model.layers[0].w.numpy())


def eager_step(w, counts):
    with tf.GradientTape() as tape:
        share = counts / 4.0
        loss = tf.reduce_sum(w * tf.math.log(share))
    w.assign_sub(tape.gradient(loss, w))


weights = tf.Variable([1.0, 1.0])
for row in ([4.0, 8.0], [4.0, 0.0]):
    eager_step(weights, tf.constant(row))

point = tf.Variable([3.0, 0.0])
with tf.GradientTape() as tape:
    squares = point * point
    length = tf.reduce_sum(tf.sqrt(squares))
point.assign_sub(tape.gradient(length, point))


def batches():
    for size in (1, 2):
        yield np.ones(size)


sizes = tf.data.Dataset.from_generator(batches, output_signature=tf.TensorSpec([None], tf.float64))
total = sum(batch.shape[0] for batch in sizes)
print("loading", flush=True)
while not os.path.exists(os.environ["GO_ON"]):
    time.sleep(0.05)
