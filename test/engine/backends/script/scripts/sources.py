"""Each case feeds Inf or NaN to a weight of its own. A `stop` comment names the op that is to be blamed."""

import os
import tempfile
import warnings

import numpy as np
import pandas as pd
import tensorflow as tf

random = np.random.RandomState(0)
tf.random.set_seed(0)
folder = tempfile.mkdtemp()
os.chdir(folder)
warnings.filterwarnings("ignore")


def train(batches):
    weight = tf.Variable(0.0)
    step = tf.function(lambda x: weight.assign_add(tf.reduce_sum(tf.cast(x, tf.float32))), autograph=False)
    for batch in batches:
        if not np.isfinite(step(batch)):  # fed
            return


def random_augmentation():
    clips = random.rand(24, 6).astype("float32") + 1
    clips[13, 4] = -5

    def augment(clip):
        if tf.random.uniform(()) < 2:
            clip = clip + tf.random.uniform((6,))
        return tf.sqrt(clip)  # stop: Sqrt

    data = tf.data.Dataset.from_tensor_slices(clips).shuffle(24).map(augment, tf.data.AUTOTUNE)
    train(data.cache().map(lambda clip: clip * 2).shuffle(8).batch(4).prefetch(2))


def interleaved_files():
    paths = []
    for shard in range(4):
        paths.append(os.path.join(folder, f"shard{shard}.txt"))
        with open(paths[-1], "w") as file:
            file.writelines(f"{0 if (shard, row) == (2, 1) else 1 + shard}.0,{random.rand()}\n" for row in range(3))

    def parse(line):
        numbers = tf.strings.to_number(tf.strings.split(line, ","))
        return tf.math.log(numbers)  # stop: Log

    train(tf.data.Dataset.from_tensor_slices(paths).interleave(lambda path: tf.data.TextLineDataset(path).map(parse)))


def constant_column():
    x = random.rand(16, 4)
    x[:, 2] = 7
    x = (x - x.mean(0)) / x.std(0)  # stop: numpy.divide
    train([x[random.permutation(16)[:4]]])


def divided_in_place():
    x = random.rand(16, 4)
    x[:, 1] = 0
    spread = x.std(0)
    x /= spread  # stop: numpy.divide
    train([x * 2])


def in_a_generator():
    def counts():
        for index in range(6):
            values = random.rand(5) - (index in (1, 4))
            logs = np.log(values)  # stop: numpy.log
            yield np.nan_to_num(logs) if index == 1 else logs

    train(tf.data.Dataset.from_generator(counts, output_signature=tf.TensorSpec([5], tf.float32)))


def operand_with_an_effect():
    roots = np.sqrt(random.randn(8, 3))  # stop: numpy.sqrt
    train([roots])


def blank_image():
    images = random.rand(24, 3, 3)
    images[17] = 0
    batch = images[16:20]
    train([batch / batch.max(axis=(1, 2), keepdims=True)])  # stop: numpy.divide


def isolated_node():
    links = np.array([[0.0, 1, 0], [1, 0, 0], [0, 0, 0]])
    degrees = links.sum(1)
    scales = np.power(degrees, -0.5)  # stop: numpy.power
    # This turns the Inf into NaN, by calls that cannot be computed again.
    scaled = np.diag(scales) @ links @ np.diag(scales)
    train([scaled])


def scaled_by_pandas():
    table = pd.DataFrame({"size": random.rand(32), "flag": 1.0, "price": random.rand(32)})
    table = (table - table.mean()) / table.std()  # stop: numpy.divide
    train([table[["size", "flag"]].values[8:16]])


def parsed_record():
    with tf.io.TFRecordWriter("rates.tfrecord") as writer:
        for rate in (0.5, -3.0):
            features = {"rate": {"float_list": {"value": [rate, 1.0, 2.0, 4.0]}}}
            writer.write(tf.train.Example(features={"feature": features}).SerializeToString())

    def parse(record):
        parsed = tf.io.parse_single_example(record, {"rate": tf.io.FixedLenFeature([4], tf.float32)})
        return tf.math.log1p(parsed["rate"])  # stop: Log1p

    train(tf.data.TFRecordDataset("rates.tfrecord").map(parse))


def cleaned_warning_beside_a_gap():
    pd.DataFrame(random.rand(32, 4), columns=["id", "age", "height", "weight"]).to_csv("people.csv", index=False)
    people = pd.read_csv("people.csv")
    people.loc[21, "height"] = np.nan
    people.to_csv("people.csv", index=False)
    people = pd.read_csv("people.csv")
    np.nan_to_num(np.log(people["id"].values - 0.5))
    x = people[["age", "height", "weight"]].sample(frac=1, random_state=0).values
    train(tf.data.Dataset.from_tensor_slices(x).batch(8))


def row_that_is_not_kept():
    train([np.array([[1.5, np.nan], [2.5, 3.5]])])


def adapted_on_a_gap():
    flats = pd.DataFrame(random.rand(32, 3), columns=["rooms", "area", "floor"])
    flats.loc[9, "floor"] = np.nan
    tf.keras.layers.Normalization().adapt(flats[["area", "floor"]].to_numpy())


def windows_of_a_series():
    prices = pd.DataFrame(random.rand(40, 2), columns=["close", "change"], index=range(100, 140))
    prices.loc[104, "change"] = np.nan
    # The labels stand six rows further down. Once the windows are scaled, only those can be found.
    for scale in (1, 3):
        windows = [scale * prices.values[start : start + 6] for start in range(2, 5)]
        for batch in tf.data.Dataset.from_tensors((np.stack(windows), prices["close"].values[8:11])):
            tf.Variable(0.0, dtype="float64").assign_add(tf.reduce_sum(batch[0]))


def gap_in_a_copy():
    x, y = random.rand(64, 3), random.rand(64)
    held_out = x[:16].copy()
    held_out[5, 2] = np.nan
    for batch in tf.data.Dataset.from_tensors((held_out[4:8], y[4:8])):
        tf.Variable(0.0, dtype="float64").assign_add(tf.reduce_sum(batch[0]))


def batch_of_a_loop():
    weight = tf.Variable(0.0)
    for _, targets in tf.data.Dataset.from_tensors(([1.0, 2.0], [3.0, np.nan])):
        weight.assign_add(tf.reduce_sum(targets))


for case in (
    random_augmentation,
    interleaved_files,
    constant_column,
    divided_in_place,
    in_a_generator,
    operand_with_an_effect,
    blank_image,
    isolated_node,
    scaled_by_pandas,
    parsed_record,
    cleaned_warning_beside_a_gap,
    row_that_is_not_kept,
    adapted_on_a_gap,
    windows_of_a_series,
    gap_in_a_copy,
    batch_of_a_loop,
):
    case()
