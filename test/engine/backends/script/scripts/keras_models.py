"""Keras models with bugs. A comment marks each line at which the debugger must stop, in order."""

import keras
import numpy as np
import tensorflow as tf

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
keras.utils.set_random_seed(0)
x = np.random.RandomState(0).uniform(1, 2, (32, 3)).astype("float32")
y = np.ones((32, 1), "float32")
QUIETLY = {"batch_size": 8, "verbose": 0}


def with_value(array, index, value):
    array = array.copy()
    array[index] = value
    return array


def small_model(*layers, loss="mse", **options):
    model = keras.Sequential([keras.Input((3,)), *layers, keras.layers.Dense(1, name="head")])
    model.compile(keras.optimizers.SGD(0.01), loss, **options)
    return model


def mirrored():
    def loss(y_true, y_pred):
        return tf.square(y_pred / y_true)  # stop: RealDiv

    # With its default collectives on two CPU devices, TensorFlow itself often hangs on this model.
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice()).scope():
        model = small_model(loss=loss)
    model.fit(x, with_value(y, 30, 0), shuffle=False, **QUIETLY)


def compiled_with_several_steps():
    def loss(y_true, y_pred):
        return tf.square(y_pred - tf.math.log(y_true))  # stop: Log

    model = small_model(keras.layers.Dropout(0.3), loss=loss, jit_compile=True, steps_per_execution=2)
    model.fit(x, with_value(y, 26, 0), shuffle=False, **QUIETLY)


def bad_data():
    # TensorFlow fuses this layer into a kernel that turns NaN into 0.
    model = small_model(keras.layers.Dense(4, activation="relu"))
    model.evaluate(with_value(x, (18, 1), np.nan), y, **QUIETLY)  # stop: IteratorGetNext
    small_model().evaluate(x, with_value(y, 5, np.nan), **QUIETLY)  # stop: IteratorGetNext
    small_model().fit(x, y, class_weight={0: 1.0, 1: np.nan}, **QUIETLY)  # stop: IteratorGetNext


def built_in_layer():
    layer = keras.layers.Activation("exponential", name="grow")  # stop: Exp
    small_model(layer).predict(with_value(x, (9, 0), 500), **QUIETLY)


def own_layer():
    class Normalize(keras.layers.Layer):
        def call(self, inputs):
            return inputs / tf.norm(inputs, axis=-1, keepdims=True)  # stop: RealDiv

    small_model(Normalize()).predict(with_value(x, 3, 0), **QUIETLY)


def eagerly():
    def loss(y_true, y_pred):
        return y_pred * tf.sqrt(y_true)  # stop: Sqrt

    small_model(loss=loss, run_eagerly=True).fit(x, with_value(y, 9, -1), shuffle=False, **QUIETLY)


def built_in_loss():
    model = small_model(loss="mean_squared_error")
    model.fit(x, with_value(y, -1, 1e30), shuffle=False, **QUIETLY)  # stop: Square


def bad_label():
    def loss(y_true, y_pred):
        return tf.gather(y_pred[:, 0], tf.cast(y_true[:, 0], "int32"))  # stop: GatherV2

    small_model(loss=loss).fit(x, with_value(y, 20, 99), shuffle=False, **QUIETLY)


mirrored()
compiled_with_several_steps()
bad_data()
built_in_layer()
own_layer()
eagerly()
built_in_loss()
bad_label()
