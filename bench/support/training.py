"""Times Keras training steps on request. Each line of input is a model's name and a count of steps."""

from __future__ import annotations

import json
import resource
import sys
import time
from typing import Any, Callable

import keras
import numpy as np
import tensorflow as tf
from keras import layers

BATCH = 64
random = np.random.RandomState(0)


def mlp() -> tuple[Any, Any]:
    hidden = [layers.Dense(256, activation="relu"), layers.Dropout(0.2), layers.Dense(256, activation="relu")]
    return keras.Sequential([keras.Input((784,)), *hidden, layers.Dense(10)]), random.rand(BATCH, 784)


def cnn() -> tuple[Any, Any]:
    model = keras.Sequential([keras.Input((28, 28, 1))])
    for filters in (16, 32):
        model.add(layers.Conv2D(filters, 3, activation="relu"))
        model.add(layers.MaxPooling2D())
    model.add(layers.Flatten())
    model.add(layers.Dense(10))
    return model, random.rand(BATCH, 28, 28, 1)


def transformer() -> tuple[Any, Any]:
    tokens = keras.Input((32, 64))
    x = layers.LayerNormalization()(tokens + layers.MultiHeadAttention(4, 16)(tokens, tokens, use_causal_mask=True))
    x = layers.LayerNormalization()(x + layers.Dense(64)(layers.Dense(256, activation="gelu")(x)))
    return keras.Model(tokens, layers.Dense(10)(layers.GlobalAveragePooling1D()(x))), random.rand(BATCH, 32, 64)


def embedding() -> tuple[Any, Any]:
    stack = [layers.Embedding(100_000, 64), layers.GlobalAveragePooling1D(), layers.Dense(10)]
    return keras.Sequential([keras.Input((20,), dtype="int32"), *stack]), random.randint(0, 100_000, (BATCH, 20))


def stepper(name: str) -> Callable[[], Any]:
    model, x = {"MLP": mlp, "CNN": cnn, "transformer": transformer, "embedding": embedding}[name]()
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile("sgd" if name == "embedding" else keras.optimizers.Adam(1e-5), loss)
    batch = (x.astype(model.inputs[0].dtype), random.randint(0, 10, BATCH))
    batches = iter(tf.data.Dataset.from_tensors(batch).repeat())
    model.make_train_function()
    return lambda: float(model.train_function(batches)["loss"])


if "check_numerics" in sys.argv:
    tf.debugging.enable_check_numerics()
steppers: dict[str, Callable[[], Any]] = {}
for line in sys.stdin:
    name, count = line.split()
    if name not in steppers:
        steppers[name] = stepper(name)
    wall, cpu = time.perf_counter(), time.process_time()
    for _ in range(int(count)):
        steppers[name]()
    lap = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(json.dumps({**{clock: 1000 * total / int(count) for clock, total in lap.items()}, "peak": peak}), flush=True)
