"""The ops that read images between their pixels, at sizes that fill batches and threads."""

import numpy as np
import pytest
from ge.rt2 import Model
from onnx.reference import ReferenceEvaluator
from ops.against_onnxruntime import Fixed, Open, check_node, node_model, run_node
from support.devices import traced_kernels
from support.models import assert_outputs, compile_model, onnx_model, onnxruntime_outputs, random

IMAGES = Open(random(2, 22, 19, 23), 0, 2, 3)


@pytest.mark.parametrize(
    ("mode", "border", "corners"),
    [
        ("linear", "zeros", 0),
        ("linear", "reflection", 1),
        ("nearest", "zeros", 1),
        ("nearest", "border", 0),
        ("cubic", "zeros", 0),
    ],
)
def test_grid_sample(mode, border, corners):
    grid = Open(random(2, 17, 31, 2) * np.float32(0.7), 0, 1, 2)
    check_node("GridSample", [IMAGES, grid], mode=mode, padding_mode=border, align_corners=corners)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_grid_sample_of_a_volume(dtype):
    inputs = [random(1, 5, 4, 6, 7), random(1, 3, 9, 8, 3) / 2]
    expected = onnxruntime_outputs(*node_model("GridSample", inputs))[0].astype(dtype)
    assert_outputs(run_node("GridSample", [x.astype(dtype) for x in inputs]), [expected])


def test_results_do_not_depend_on_the_layout():
    text = """(float[2,22,19,23] x, float[2,19,23,22] pixels, float[2,9,31,2] grid) => (y, z) {
        y = GridSample<mode="cubic">(x, grid)
        turned = Transpose<perm=[0,3,1,2]>(pixels) z = GridSample<mode="cubic">(turned, grid)
    }"""
    x = IMAGES.array
    feeds = {"x": x, "pixels": x.transpose(0, 2, 3, 1).copy(), "grid": random(2, 9, 31, 2)}
    np.testing.assert_array_equal(*compile_model(onnx_model(text, opset=20)).run(feeds))
    assert traced_kernels(feeds).count("WeightedGather") == 2


@pytest.mark.parametrize("antialias", [0, 1])
@pytest.mark.parametrize(("mode", "excludes"), [("linear", 0), ("cubic", 1)])
def test_a_photo_is_shrunk(mode, excludes, antialias):
    inputs = [Open(random(1, 3, 150, 400), 2, 3), None, None, Fixed([1, 3, 31, 140])]
    check_node("Resize", inputs, mode=mode, antialias=antialias, exclude_outside=excludes)


@pytest.mark.parametrize(("group", "offset_group"), [(1, 1), (2, 1), (1, 2), (2, 11)])
def test_deform_conv(group, offset_group):
    offsets, mask = (random(2, offset_group * n, 10, 22) for n in (12, 6))
    inputs = [IMAGES, Fixed(random(6, 22 // group, 3, 2)), offsets * 3, Fixed(random(6)), mask]
    window = {"strides": [2, 1], "pads": [1, 0, 1, 0]}
    check_node("DeformConv", inputs, group=group, offset_group=offset_group, **window)


def boxes(count):
    corners = abs(random(count, 2)) * 9 - 3
    return np.concatenate([corners, corners + abs(random(count, 2, seed=1)) * 12], 1)


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("ratio", "axes"), [(0, [0]), (1, [0]), (3, []), (5, [0])])
def test_roi_align(mode, ratio, axes):
    inputs = [IMAGES, Open(boxes(40), *axes), Open(np.arange(40) % 2, *axes)]
    sizes = {"output_height": 3, "output_width": 5, "spatial_scale": 0.9}
    check_node("RoiAlign", inputs, opset=21, mode=mode, sampling_ratio=ratio, **sizes)


def test_many_boxes_of_few_channels_take_little_memory():
    inputs = [random(1, 2, 30, 30), Open(boxes(300), 0), Open(np.zeros(300, np.int64), 0)]
    sizes = {"output_height": 14, "output_width": 14}
    model, feeds = node_model("RoiAlign", inputs, opset=21, sampling_ratio=4, **sizes)
    compile_model(model)
    y = Model("model.om", memory_limit=4 << 20).run(feeds)
    assert_outputs(y, onnxruntime_outputs(model, feeds))


def test_max_roi_pool():
    rois = np.concatenate([np.float32(np.arange(40)[:, None] % 2), boxes(40)], 1)
    check_node("MaxRoiPool", [IMAGES, Open(rois, 0)], opset=21, pooled_shape=[3, 5])


def test_a_box_of_an_image_that_is_not_there_fails_the_run():
    with pytest.raises(Exception, match="out of range"):
        run_node("RoiAlign", [IMAGES, boxes(2), np.array([0, 2])], sampling_ratio=2)


def with_holes(x):
    """As a depth map may have them, at the edges."""
    x = x.copy()
    x[..., -1, :], x[..., -1] = np.inf, np.nan
    return x


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_grid_points_outside_do_not_read_the_edge(mode, dtype):
    inputs = [with_holes(random(1, 7, 9, 8)), random(1, 20, 31, 2) * 2]
    expected = onnxruntime_outputs(*node_model("GridSample", inputs, mode=mode))[0].astype(dtype)
    actual = run_node("GridSample", [x.astype(dtype) for x in inputs], mode=mode)
    assert_outputs(actual, [expected])


def test_offsets_and_boxes_outside_do_not_read_the_edge():
    x = with_holes(random(1, 20, 9, 8))
    offsets = random(1, 2, 9, 8) * 6
    check_node("DeformConv", [x, Fixed(1 + abs(random(3, 20, 1, 1))), offsets])
    rois = np.float32([[-9, -9, -3, -3], [20, 2, 30, 5]])
    y = run_node("RoiAlign", [x, rois, np.array([0, 0])], sampling_ratio=2)
    assert_outputs(y, [np.zeros((2, 20, 1, 1), np.float32)])


@pytest.mark.parametrize("mode", ["linear", "nearest", "cubic"])
def test_an_infinite_point_reads_the_border(mode):
    x = random(1, 2, 4, 5)
    grid = np.float32([[[[-np.inf, -np.inf], [np.inf, -1e30], [1e30, np.inf]]]])
    y = run_node("GridSample", [x, grid], mode=mode, padding_mode="border")
    assert_outputs(y, [x[:, :, None, [0, 0, -1], [0, -1, -1]]])


@pytest.mark.parametrize(
    ("image", "block", "strides", "dilations", "pads"),
    [
        ([7, 37], [3, 3], [1, 1], [1, 1], [1, 1, 1, 1]),
        ([19, 23], [2, 5], [3, 2], [1, 3], [0, 2, 1, 0]),
        ([9, 150], [2, 6], [1, 1], [1, 2], [0, 4, 1, 3]),
        ([40], [30], [1], [1], [0, 0]),
        ([5, 9, 11], [2, 3, 2], [2, 1, 4], [2, 2, 2], [1, 0, 0, 0, 1, 3]),
    ],
)
def test_col2im(image, block, strides, dilations, pads):
    padded = np.add(image, np.reshape(pads, (2, -1)).sum(0))
    windows = (padded - (np.array(block) - 1) * dilations - 1) // strides + 1
    x = random(2, 3 * np.prod(block), np.prod(windows))
    x[0, 0, 0] = np.nan
    inputs = [Open(x, 0, 2), np.array(image), Fixed(block)]
    model, feeds = node_model("Col2Im", inputs, strides=strides, dilations=dilations, pads=pads)
    # ONNX Runtime gets the volume wrong.
    assert_outputs(compile_model(model).run(feeds), ReferenceEvaluator(model).run(None, feeds))
