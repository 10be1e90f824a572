"""
Ways in which Inf and NaN do harm or none, for every TensorFlow 2. A comment marks each line at which the debugger must
stop, in order. What has no such comment must be passed over.
"""

import math
import sys
import threading

import numpy as np
import tensorflow as tf

keras = tf.keras
keras.utils.set_random_seed(0)
VALUES = tf.constant([4.0, -1.0, 9.0])


def in_both_modes(case):
    for wrap in (tf.function, lambda function: function):
        case(wrap)


def deciding():
    tf.function(lambda x: tf.argmax(tf.sqrt(x)))(VALUES).numpy()  # stop: Sqrt
    tf.argmax(tf.math.log(VALUES)).numpy()  # stop: Log
    tf.function(lambda x: tf.cast(tf.math.rsqrt(x), tf.int32))(VALUES).numpy()  # stop: Rsqrt
    bool(tf.math.acos(2.0) < 1)  # stop: Acos

    @tf.function
    def show(x):
        tf.print(tf.math.asin(x))  # stop: Asin

    show(VALUES)


def deciding_in_control_flow():
    @tf.function
    def count(x):
        total = 0
        for i in tf.range(3):
            if x[i] < 5:
                total += tf.cast(tf.math.acosh(x[i]) > 1, tf.int32)  # stop: Acosh
        return total

    count(VALUES).numpy()

    @tf.function
    def count_batches(batches):
        total = 0
        for x in batches:
            total += tf.cast(tf.math.log1p(2 * x) > 1, tf.int32)  # stop: Log1p
        return total

    count_batches(tf.data.Dataset.from_tensor_slices(VALUES)).numpy()


def under_xla():
    @tf.function(jit_compile=True)
    def checked(x):
        tf.debugging.check_numerics(tf.math.atanh(x), "score")  # stop: Atanh
        return x

    checked(VALUES)

    @tf.function(jit_compile=True)
    def loss(labels):
        entropy = tf.nn.sparse_softmax_cross_entropy_with_logits
        return entropy(labels, tf.ones([2, 3]))  # stop: SparseSoftmaxCrossEntropyWithLogits

    loss(tf.constant([1, 3])).numpy()

    large = tf.Variable(tf.fill([20_000], 2.0), name="large")

    @tf.function(jit_compile=True)
    def lower():
        large.assign_sub(tf.ones([20_000]))
        large.assign(large * large / large)  # stop: RealDiv

    lower()
    lower()


def beside_a_mask():
    @tf.function
    def scores(x):
        logs = tf.math.log(x)  # stop: Log
        return tf.where([True, True, False], logs, -np.inf)

    for x in (*[[2.0, 3.0, 4.0]] * 3, [2.0, 0.0, 4.0]):
        scores(tf.constant(x)).numpy()


def overflow_in_eager_sums():
    w = tf.Variable([1e30, 1.0])
    with tf.GradientTape() as tape:
        squares = w * w  # stop: Mul
        loss = tf.reduce_sum(squares * squares)
    w.assign_sub(tape.gradient(loss, w))


def overflow_before_a_write():
    total = tf.Variable([1e30, 2.0], name="total")
    total.assign_add(total * total)  # stop: Mul
    rows = tf.Variable([1e30, 3.0], name="rows")
    rows.scatter_nd_add([[0], [1]], rows * rows)  # stop: Mul


def overflow_beside_a_thread():
    call, is_done = tf.function(lambda: VALUES + 1), threading.Event()

    def keep_calling():
        while not is_done.is_set():
            call()

    call()
    sys.setswitchinterval(1e-5)
    thread = threading.Thread(target=keep_calling)
    thread.start()
    huge = tf.constant([1e30, 1.0])
    for _ in range(100):
        huge + 1
    total = huge * huge + 1  # stop: Mul
    is_done.set()
    thread.join()
    sys.setswitchinterval(0.005)
    total.numpy()


def loss_that_nobody_reads(wrap):
    w = tf.Variable(1.0)

    @wrap
    def step(offset):
        with tf.GradientTape() as tape:
            loss = w * w + tf.math.lgamma(offset)  # stop: Lgamma # stop: Lgamma
        w.assign_sub(0.1 * tape.gradient(loss, w))
        return loss

    step(tf.constant(0.0))


def late_in_a_long_loop():
    @tf.function
    def drain(level):
        total = 0.0
        for _ in tf.range(30_000):
            level -= 1.0
            total += tf.sqrt(level)  # stop: Sqrt
        return total

    float(drain(tf.constant(20_000.0)))


def late_in_loops_that_cannot_be_repeated():
    total = tf.Variable(0.0)

    @tf.function
    def epoch(data):
        for x in data:
            total.assign_add(tf.math.log(x - total))  # stop: Log

    # The total stays 0 until a batch makes it log(3).
    epoch(tf.data.Dataset.from_tensor_slices([1.0] * 1500 + [3.0] + [math.log(3) + 1] * 1000 + [0.5] + [9.0] * 600))

    @tf.function
    def draw():
        drawn = tf.TensorArray(tf.float32, 5150)
        for index in tf.range(5150):
            drawn = drawn.write(index, tf.random.uniform([], 1, 2) / float(index - 5130))  # stop: RealDiv
        return drawn.stack()

    draw().numpy()


def skipping(wrap, is_broken):
    w, scale = tf.Variable([0.0, 1.0]), tf.Variable(2.0**20, trainable=False)

    @wrap
    def step():
        with tf.GradientTape() as tape:
            if is_broken:
                loss = tf.reduce_sum(tf.sqrt(w)) * scale  # stop: SqrtGrad # stop: SqrtGrad
            else:
                loss = tf.reduce_sum(tf.cast(tf.cast(w, tf.float16), tf.float32)) * scale
        gradient = tape.gradient(loss, w) / scale
        norm = tf.norm(gradient)
        if tf.math.is_finite(norm):
            w.assign_sub(gradient)
        else:
            scale.assign(scale / 2)
        return norm

    for _ in range(30):
        float(step())


def guarded(wrap):
    @wrap
    def positive_mean(x):
        roots = tf.sqrt(x)
        is_usable = roots > 0
        count = tf.reduce_sum(tf.cast(is_usable, tf.float32))
        return tf.reduce_sum(tf.where(is_usable, roots, 0.0)) / count, roots

    mean, _ = positive_mean(VALUES)
    assert float(mean) == 2.5
    gaps = tf.constant([[2.0, np.nan]])
    assert float(wrap(lambda x: tf.reduce_sum(tf.boolean_mask(x, x > 0)))(gaps)) == 2
    roots = wrap(lambda x: tf.sqrt(x))
    assert np.nanmax(roots(VALUES).numpy()) == 3
    second = float(roots(VALUES)[1])
    assert math.isnan(second)


def metric_only():
    def ratio(wanted, _):
        return tf.reduce_sum(wanted) / tf.reduce_sum(wanted)

    def loss(wanted, predicted):
        return tf.square(predicted - tf.sqrt(wanted))  # stop: Sqrt

    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", loss, metrics=[ratio])
    model.fit(np.ones((4, 1)), np.array([[0.0], [1], [1], [-1]]), batch_size=1, shuffle=False, verbose=0)


def error_in_a_layer():
    layer = keras.layers.Reshape((2, 2), name="square")  # stop: ValueError
    inputs = keras.Input((None,))
    tf.function(keras.Model(inputs, layer(inputs)))(tf.ones([1, 5]))


deciding()
deciding_in_control_flow()
under_xla()
beside_a_mask()
overflow_in_eager_sums()
overflow_before_a_write()
overflow_beside_a_thread()
in_both_modes(loss_that_nobody_reads)
late_in_a_long_loop()
late_in_loops_that_cannot_be_repeated()
in_both_modes(lambda wrap: skipping(wrap, is_broken=False))
in_both_modes(lambda wrap: skipping(wrap, is_broken=True))
in_both_modes(guarded)
metric_only()
error_in_a_layer()
