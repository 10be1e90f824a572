"""Inf and NaN that do no harm. It prints a digest of all that it trained, and ends with the status that it is given."""

import concurrent.futures
import gc
import hashlib
import os
import sys
import tempfile
import tracemalloc
import weakref

import keras
import numpy as np
import tensorflow as tf

keras.utils.set_random_seed(1)
digest = hashlib.sha256()
x = np.random.RandomState(1).normal(size=(16, 4)).astype("float32")
mask = tf.constant(np.triu(np.full((4, 4), -np.inf, "float32"), 1))
w = tf.Variable(x[:4])
best = tf.Variable(np.inf)


def loss_of(batch):
    scores = tf.nn.dropout(batch @ w, 0.1)
    attention = tf.nn.softmax(scores + mask) + tf.nn.softmax(scores + tf.math.log(tf.eye(4)))
    return tf.reduce_mean(attention * scores + tf.where(batch > 0, tf.sqrt(batch), 0.0))


def update(loss_function, batch):
    with tf.GradientTape() as tape:
        loss = loss_function(batch)
    w.assign_sub(0.1 * tape.gradient(loss, w))
    best.assign(tf.minimum(best, loss))
    return loss


traced_loss = tf.function(loss_of)
for step, loss_function in ((update, loss_of), (update, traced_loss), (tf.function(update), loss_of)):
    for start in range(0, 16, 4):
        digest.update(step(loss_function, tf.constant(x[start : start + 4])).numpy())

# A variable may start at Inf, be printed, and go through a checkpoint.
lowest = tf.Variable(-np.inf)
with tempfile.TemporaryDirectory() as folder:
    checkpoint = tf.train.Checkpoint(lowest=lowest)
    checkpoint.restore(checkpoint.save(os.path.join(folder, "saved")))
digest.update(lowest.numpy())


def doubled(variable):
    return tf.data.Dataset.range(2).map(lambda row: variable[row] * 2)


def free_what_is_deleted():
    table, array = tf.Variable(x), np.ones(8)
    references = [weakref.ref(table), weakref.ref(array)]
    doubled(table)
    # Lines are followed only for a while after a graph was built.
    list(map(os.path.basename, ["name"] * 30_000))
    del table, array
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def keep_locals(size):
    settings = locals()
    free_what_is_deleted()
    assert settings["size"] == size


def free_a_large_input(use):
    large = tf.constant(np.ones(2**19, "float32"))
    reference = weakref.ref(large)
    use(large)
    del large
    assert reference() is None


for use in (tf.reduce_sum, tf.reduce_max, lambda it: it[:1], lambda it: tf.split(it, [1, -1])):
    free_a_large_input(use)


def trace_beside(sentences):
    tracemalloc.start()
    tf.function(lambda: tf.ones(len(sentences)) * 2, autograph=False).get_concrete_function()
    assert tracemalloc.get_traced_memory()[1] < 2**24, "the data set was copied"
    tracemalloc.stop()


keep_locals(1)
trace_beside([[np.ones(512) for _ in range(100)] for _ in range(100)])
# This is what a SavedModel stores of a dataset. A callback's token would mean nothing in another process.
assert b"pyfunc_" not in doubled(tf.ones(2))._as_serialized_graph().numpy()

# Large variables are updated by other ops than in a plain run.
for is_compiled in (False, True):
    wide = keras.Sequential([keras.Input((4,)), *map(keras.layers.Dense, (128, 128, 1))])
    wide.compile("adam", "mse", jit_compile=is_compiled)
    wide.fit(x, x[:, :1], batch_size=4, verbose=0)
    for variable in (*wide.weights, *wide.optimizer.variables):
        digest.update(variable.numpy())

# No thread's update may be lost, and a read after the compiled call must see it.
counts = tf.Variable(tf.zeros([200_000]))
count = tf.function(lambda: counts.assign_add(tf.ones([200_000]))[0], jit_compile=True)
digest.update(tf.function(lambda: (count(), counts[1]))()[1].numpy())
count()
with concurrent.futures.ThreadPoolExecutor(4) as pool:
    list(pool.map(lambda _: count(), range(200)))
digest.update(counts.numpy())

try:
    tf.ones([2]) + tf.ones([3])
except tf.errors.InvalidArgumentError:
    pass

keras.mixed_precision.set_global_policy("mixed_float16")
for is_eager in (False, True):
    model = keras.Sequential(
        [keras.Input((4,)), keras.layers.Dense(8), keras.layers.Dropout(0.2), keras.layers.Dense(1)]
    )
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.01), initial_scale=2.0**19)
    model.compile(optimizer, "mse", run_eagerly=is_eager)
    model.fit(x, x[:, :1], batch_size=4, epochs=2, verbose=0)
    assert optimizer.dynamic_scale.numpy() < 2.0**19, "the loss scale never overflowed"
    for weights in model.get_weights():
        digest.update(weights)


@tf.function
def scaled_gradients():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.cast(model(x), tf.float32) ** 2) * 2.0**30
    return tape.gradient(loss, model.trainable_weights)


# The optimizer that skips them may be outside the function that they overflow in.
scale = optimizer.dynamic_scale.numpy()
optimizer.apply(scaled_gradients(), model.trainable_weights)
assert optimizer.dynamic_scale.numpy() < scale

print(digest.hexdigest(), os.environ["GREETING"], __name__)
sys.exit(int(sys.argv[1]))
