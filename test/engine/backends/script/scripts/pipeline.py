"""Prints what a healthy pipeline gives, and what NumPy's settings do."""

import hashlib
import os
import pickle
import statistics
import tempfile
import warnings

import numpy as np
import tensorflow as tf

tf.random.set_seed(3)


def augment(image):
    noisy = image + tf.random.normal((4, 4))
    return tf.math.log1p(tf.abs(noisy)) / 3  # each element


images = tf.data.Dataset.from_tensor_slices(np.arange(96, dtype="float32").reshape(6, 4, 4))
data = images.shuffle(6).map(augment).map(lambda image: tf.exp(image) * 0.1, 2).batch(3)
for _ in range(2):
    print(hashlib.sha1(b"".join(batch.numpy().tobytes() for batch in data)).hexdigest(), flush=True)  # epoch


def fingerprint(dataset):
    """It names a snapshot's folder."""
    with tempfile.TemporaryDirectory() as folder:
        list(dataset.snapshot(folder))
        return os.listdir(folder)[0]


# Now and then, TensorFlow gives one dataset another fingerprint, with no debugger too.
nested = images.map(tf.exp).interleave(lambda x: images.map(lambda image: image * x))
print(statistics.mode(fingerprint(nested) for _ in range(7)))

zero = np.zeros(2)
for action in ("default", "always", "ignore", "error"):
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter(action)
        try:
            for _ in range(3):
                zero / zero
        except RuntimeWarning as error:
            print("raised", error)
        print(action, [(str(warning.message), warning.lineno) for warning in shown])
with np.errstate(divide="raise"):
    try:
        1 / zero
    except FloatingPointError as error:
        print("raised", error)
print(np.geterr(), pickle.loads(pickle.dumps(np.load)) is np.load, bool(pickle.dumps(warnings.filters)))
