"""It prints how many calls were replayed."""

import sys

import tensorflow as tf

replays = []


@tf.function
def double(x):
    doubled = x * 2.0
    return doubled


@tf.function
def step(x):
    total = tf.reduce_sum(double(x) + double(-10 * x))
    return total


sys.setprofile(lambda frame, event, _: event == "call" and frame.f_code.co_name == "reconcile" and replays.append(1))
for count in range(12):
    step(tf.constant([1.0, count]))
sys.setprofile(None)
print(len(replays))


@tf.function
def count_down(start):
    left, early = start, tf.math.log(-start)
    while left > 0:
        left -= 1.0
    return early + left


# Half a million ops would take a minute.
sys.modules["tensorstep_live.wire.trace"].PAGE_EVENTS = 1000
float(count_down(tf.constant(700.0)))
