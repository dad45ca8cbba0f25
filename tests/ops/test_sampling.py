"""The ops that read images between their pixels, at sizes that fill batches and threads."""

import numpy as np
import pytest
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
@pytest.mark.parametrize("ratio", [0, 1, 3, 5])
def test_roi_align(mode, ratio):
    inputs = [IMAGES, Open(boxes(40), 0), Open(np.arange(40) % 2, 0)]
    sizes = {"output_height": 3, "output_width": 5, "spatial_scale": 0.9}
    check_node("RoiAlign", inputs, opset=21, mode=mode, sampling_ratio=ratio, **sizes)


def test_max_roi_pool():
    rois = np.concatenate([np.float32(np.arange(40)[:, None] % 2), boxes(40)], 1)
    check_node("MaxRoiPool", [IMAGES, Open(rois, 0)], opset=21, pooled_shape=[3, 5])


def test_a_box_of_an_image_that_is_not_there_fails_the_run():
    with pytest.raises(Exception, match="out of range"):
        run_node("RoiAlign", [IMAGES, boxes(2), np.array([0, 2])], sampling_ratio=2)
