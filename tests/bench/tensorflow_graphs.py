"""Compiles frozen TensorFlow graphs from GE's command lines, and compares with TensorFlow.

Needs `pip install tensorflow-cpu tf2onnx` beside atc. Weights are seeded, so nothing is downloaded.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

os.environ["TF_CPP_MIN_LOG_LEVEL"] = "2"

import keras
import numpy as np
import tensorflow as tf
from ge.rt2 import Model
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

v1 = tf.compat.v1
random = np.random.default_rng(0)
GE_FLAGS = ["--framework=3", "--model=graph.pb", "--output=graph", "--soc_version=Ascend310"]
TOLERANCE = 1e-4  # Of an output's largest magnitude.


def atc(graph, *flags):
    Path("graph.pb").write_bytes(graph.SerializeToString())
    command = [Path(sys.executable).with_name("atc"), *GE_FLAGS, *flags]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)


def check(title, graph, flags, feeds, outputs, om_feeds=None, reference=None):
    done = atc(graph, *flags)
    assert done.returncode == 0, done.stdout
    model = Model("graph.om")
    assert [tensor.name for tensor in model.inputs] == list(feeds), model.inputs
    assert [tensor.name for tensor in model.outputs] == outputs, model.outputs
    with tf.Graph().as_default(), v1.Session() as session:
        tf.import_graph_def(reference or graph, name="")
        expected = session.run(outputs, {f"{name}:0": x for name, x in feeds.items()})
    for name, got, wanted in zip(outputs, model.run(om_feeds or feeds), expected, strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        if wanted.dtype.kind != "f":
            np.testing.assert_array_equal(got, wanted, name)
            continue
        error = np.abs(got - wanted).max() / np.abs(wanted).max()
        spread = wanted.std(dtype=np.float64)
        print(f"{title}: {name} {got.shape} is off by {error:.1e}, spread {spread:.1e}")
        assert error < TOLERANCE


def refused(title, graph, flags, message):
    done = atc(graph, *flags)
    assert done.returncode == 255 and message in done.stdout, done.stdout
    print(f"{title}: {done.stdout.splitlines()[-1]}")


def frozen_mobilenet():
    keras.utils.set_random_seed(0)
    net = keras.applications.MobileNet(weights=None, classifier_activation=None)
    # With the initial statistics the signal dies out, and any model would agree.
    for layer in net.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    net(random.uniform(-1, 1, (2, 224, 224, 3)).astype(np.float32), training=True)

    def classify(x):
        return tf.nn.softmax(tf.identity(net(x), name="logits"), name="probabilities")

    image = tf.TensorSpec([None, 224, 224, 3], tf.float32, name="input")
    function = tf.function(classify).get_concrete_function(image)
    return convert_variables_to_constants_v2(function).graph.as_graph_def()


def check_mobilenet():
    graph = frozen_mobilenet()
    outputs = ["logits:0", "probabilities:0"]
    flags = ["--input_shape=input:1,224,224,3", f"--out_nodes={';'.join(outputs)}"]
    pixels = random.integers(0, 256, (2, 224, 224, 3), dtype=np.uint8)
    x = (pixels.astype(np.float32) - 128) / 128
    check("MobileNet", graph, flags, {"input": x[:1]}, outputs)
    first = Path("graph.om").read_bytes()
    assert atc(graph, *flags).returncode == 0 and Path("graph.om").read_bytes() == first
    print("A second build writes the same bytes")

    keys = " ".join(f"mean_chn_{i}: 128 var_reci_chn_{i}: {1 / 128}" for i in range(3))
    Path("aipp.cfg").write_text(f"aipp_op {{ aipp_mode: static input_format: RGB888_U8 {keys} }}")
    flags = ["--input_shape=input:-1,224,224,3", "--dynamic_batch_size=1,2"]
    flags += ["--insert_op_conf=aipp.cfg"]
    check("With AIPP and gears", graph, flags, {"input": x}, ["Identity:0"], {"input": pixels})


def graph_of(build):
    with tf.Graph().as_default() as graph:
        build()
    return graph.as_graph_def(add_shapes=True)


def check_small_graphs():
    def ports_and_defaults(batch):
        x = v1.placeholder(tf.float32, [batch, 4], name="x")
        y = v1.placeholder(tf.float32, None, name="y")
        scale = v1.placeholder_with_default(2.0, [], name="scale")
        tf.split(
            tf.reshape(x * scale + y, [tf.raw_ops.Shape(input=x)[0], -1]), 2, axis=1, name="halves"
        )

    graph, any_batch = (graph_of(partial(ports_and_defaults, batch)) for batch in (1, None))
    x = random.standard_normal((3, 4)).astype(np.float32)
    feeds, outputs = {"x": x, "y": x[0]}, ["halves:0", "halves:1"]
    check("Another batch", graph, ["--input_shape=x:3,4;y:4"], feeds, outputs, reference=any_batch)
    feeds["scale"] = np.array(5, np.float32)
    flags = ["--input_shape=x:-1,4;y:4;scale:"]
    check("A default that is fed", graph, flags, feeds, outputs, reference=any_batch)
    refused("No rank", graph, [], "how many dimensions input 'y' has")
    refused("A wrong input", graph, ["--input_shape=z:1"], "it has x, y, scale")
    refused("A wrong output", graph, ["--out_nodes=halfs:0"], "did you mean 'halves:0'?")

    def image():
        return v1.placeholder(tf.float32, [2, 2, 2, 2], name="x")

    refused("A variable", graph_of(lambda: image() * tf.Variable(1.0)), [], "is not frozen")
    refused("An unknown op", graph_of(lambda: tf.math.bessel_i0e(image())), [], "BesselI0e")
    training = graph_of(lambda: v1.nn.fused_batch_norm(image(), [1.0, 2.0], [0.0, 1.0]))
    feeds = {"x": random.standard_normal((2, 2, 2, 2)).astype(np.float32)}
    check("The batch's statistics", training, [], feeds, ["FusedBatchNormV3:0"])


def check_corrected_ops():
    """The converter alone gives other values for these."""

    def build():
        i = v1.placeholder(tf.int32, [None, 4], name="i")
        x = v1.placeholder(tf.float32, [1, 5, 5, 2], name="x")
        results = [i // 3, i // -3, i % 3, i % -3, x // 0.7, x % 0.7]
        results += [tf.one_hot(i, 4), tf.one_hot(i, 5, 7, -2, axis=1), tf.one_hot(i[1, 1], 3)]
        results += [
            tf.raw_ops.ResizeBicubic(images=x, size=[10, 20]),
            tf.raw_ops.ResizeBicubic(images=x, size=[9, 17], align_corners=True),
            tf.raw_ops.ResizeBicubic(images=x, size=[10, 20], half_pixel_centers=True),
        ]
        rows = tf.reshape(x, [-1])[:48]
        results.append(tf.scatter_nd([[1], [1], [0]], tf.reshape(rows, [3, 16]), [4, 16]))
        for kind in ("sum", "prod", "max", "min"):
            reduce = getattr(tf.math, f"unsorted_segment_{kind}")
            # Without the clip, an empty segment's huge value would hide the others' errors.
            y = reduce(tf.reshape(rows, [2, 4, 6]), i // 2, 6)
            results += [tf.clip_by_value(y, -9, 9), y]
        with v1.colocate_with(tf.constant(0, name="unneeded")):
            outputs.extend(tf.identity(y, name="y").name for y in results)

    outputs = []
    graph = graph_of(build)
    feeds = {"i": np.int32([[-7, -3, -1, 0], [1, 2, 3, 8]])}
    feeds["x"] = random.standard_normal((1, 5, 5, 2)).astype(np.float32)
    check("Corrected ops", graph, [f"--out_nodes={';'.join(outputs)}"], feeds, outputs)


def corrected_forms(x, i, holes):
    """The converter alone gives other values, shapes or types for each."""

    def filters(*shape):
        return random.standard_normal(shape).astype(np.float32)

    rows, large, three = x[0, :4, :, 0], i + 2**25, i[6]
    yield from (tf.where(holes > 0, holes, 2.0), v1.where(holes > 0, rows * holes[:, None], rows))
    unranked = tf.squeeze(tf.reshape(holes > 0, [three - 2, three + 1]))
    yield v1.where(unranked, rows[:, :4], -rows[:, :4])
    yield tf.linalg.band_part(rows, three - 2, three - 4)
    yield tf.linalg.band_part(tf.stack([holes, holes]), 0, 0)[:1]
    yield from (large > large[3], large < large[3], *tf.math.top_k(large, three))
    yield from (tf.truncatediv(x, 0.3), tf.math.invert_permutation(i[3:7]))
    yield tf.slice(x, [0, three, 0, 0], [-1, -1, three, -1])
    yield tf.dynamic_stitch([[0, 1], [1, 2]], [rows[:2], rows[2:]])
    for reduce in (tf.math.segment_max, tf.math.segment_min, tf.math.segment_mean):
        yield reduce(rows, [0, 0, 2, 2])
    yield tf.sparse.segment_sqrt_n(rows, i[3:7], [0, 0, 2, 2], num_segments=5)
    pixels = tf.cast(abs(x) * 50, tf.uint8)
    yield from (tf.image.resize(pixels, [9, 7]), v1.image.resize_bicubic(pixels, [10, 20]))
    pads = [[0, 0], [1, 2], [0, 1], [0, 0]]
    yield tf.nn.conv2d(tf.pad(x, pads), filters(3, 3, 2, 4), 1, pads)
    for size, stride, padding in ((10, 2, "SAME"), (20, 4, "SAME"), (12, 2, "VALID")):
        yield tf.nn.conv2d_transpose(x, filters(3, 3, 4, 2), [1, size, size, 4], stride, padding)
    yield tf.nn.conv2d_transpose(x, filters(3, 3, 4, 2), [1, 8, 10, 4], 2, pads)
    yield v1.nn.conv2d_backprop_input([10, 9], filters(3, 3, 4, 2), x, [1, 2, 2, 1], "SAME")


def check_corrected_forms(side):
    def build():
        x = v1.placeholder(tf.float32, [1, side, side, 2], name="x")
        i = v1.placeholder(tf.int32, [8], name="i")
        holes = v1.placeholder(tf.float32, [4], name="holes")
        outputs.extend(tf.identity(y, name="y").name for y in corrected_forms(x, i, holes))

    outputs = []
    graph = graph_of(build)
    feeds = {
        "x": random.standard_normal((1, 5, 5, 2)).astype(np.float32),
        "i": np.int32([-7, -3, -1, 0, 1, 2, 3, 8]),
        "holes": np.float32([1, -np.inf, np.nan, 3]),
    }
    check(
        f"Corrected forms, side {side}", graph, [f"--out_nodes={';'.join(outputs)}"], feeds, outputs
    )


def check_refused_forms():
    def build():
        x = v1.placeholder(tf.float32, [1, 4, 4, 3], name="x")
        tf.image.resize(x, [2, 2], "area")
        tf.image.adjust_saturation(x, 2)
        tf.image.crop_and_resize(x, [[0.0, 0.0, 1.0, 1.0]], [0], [3, 3], "nearest")
        tf.nn.max_pool(x, [1, 1, 1, 3], [1, 1, 1, 3], "VALID")
        tf.image.non_max_suppression_with_scores(x[0, ..., 0], x[0, 0, :, 1], 2, soft_nms_sigma=0.5)

    done = atc(graph_of(build))
    assert done.stdout.count("tf2onnx gives wrong values") == 5, done.stdout
    print(done.stdout)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        check_mobilenet()
        check_small_graphs()
        check_corrected_ops()
        check_corrected_forms(5)
        check_corrected_forms(None)
        check_refused_forms()
