"""Convolution and pooling against loops over the taps, in float64."""

import numpy as np
import pytest
from dense.windows import SAME, Window, filter_for, per_channel
from support.models import onnx_model, onnxruntime_outputs, random

# The input's shape, the outputs, the groups, the window, and the kernel that should take it.
CONVOLUTIONS = [
    ((2, 5, 40), 7, 1, Window((4,), stride=3, pads=(2, 1)), "Conv"),
    ((1, 1, 300), 20, 1, Window((10,), stride=5), "Conv"),
    ((1, 24, 301), 400, 1, Window((3,), stride=2), "Conv"),
    ((1, 3, 33, 29), 35, 1, Window((7, 7), stride=2, pads=(3, 3)), "Conv"),
    ((2, 71, 9, 11), 19, 1, SAME, "Conv"),
    ((2, 70, 9, 11), 19, 1, SAME, "WinogradConv"),
    ((2, 40, 21, 22), 35, 1, Window((3, 3), dilation=3, pads=(3, 4)), "WinogradConv"),
    ((1, 12, 8, 9), 18, 3, Window((2, 3), dilation=2, pads=(3, 0)), "Conv"),
    ((1, 4, 2, 1), 8, 4, Window((5, 5), pads=(6, 6)), "Conv"),
    ((2, 24, 17, 15), 40, 1, Window((1, 1)), "Conv"),
    ((1, 24, 9, 9), 16, 2, Window((1, 1), stride=2), "Conv"),
    ((2, 4, 5, 6, 7), 9, 1, Window((2, 3, 2), pads=(1, 0)), "Conv"),
    ((1, 5, 4, 4, 4), 5, 5, Window((3, 3, 3), pads=(1, 1)), "NarrowGroupsConv"),
    ((2, 70, 5, 3, 19), 70, 35, Window((2, 3, 3), 2, 2, pads=(4, 1)), "NarrowGroupsConv"),
    ((2, 84, 30, 29), 84, 21, SAME, "NarrowGroupsConv"),
    ((1, 24, 41), 24, 3, Window((5,), stride=2, pads=(2, 2)), "NarrowGroupsConv"),
    ((1, 64, 31, 30), 128, 4, Window((3, 3), stride=2, pads=(1, 1)), "Conv"),
    ((2, 80, 15, 30), 80, 5, Window((3, 3), stride=2, pads=(1, 1)), "Conv"),
    ((1, 80, 7, 7), 112, 1, SAME, "WinogradConv"),
    ((1, 144, 14, 13), 48, 1, SAME, "WinogradConv"),
    ((3, 48, 30, 33), 80, 1, Window((3, 3), pads=(0, 2)), "WinogradConv"),
    ((2, 48, 20, 24), 48, 3, SAME, "WinogradConv"),
    ((1, 64, 40, 36), 160, 2, SAME, "WinogradConv"),
    ((2, 37, 14, 14), 37, 37, SAME, "DepthwiseConv"),
    ((1, 16, 90, 67), 16, 16, Window((5, 5), stride=2, pads=(2, 2)), "DepthwiseConv"),
    ((1, 3, 3, 9), 3, 3, Window((3, 2), dilation=4, pads=(5, 4)), "DepthwiseConv"),
    ((1, 20, 11, 11), 20, 20, Window((2, 2), stride=3), "DepthwiseConv"),
    ((2, 18, 50), 18, 18, Window((7,), pads=(6, 0)), "DepthwiseConv"),
]


@pytest.mark.parametrize(("shape", "outputs", "groups", "window", "kernel"), CONVOLUTIONS)
def test_convolution(check, shape, outputs, groups, window, kernel):
    """With constant weights and an epilogue, and with weights that are an input."""
    x, bias = random(*shape), random(outputs)
    w = filter_for(outputs, shape[1] // groups, window.kernel)
    plain = window.convolve(x, w, groups)
    skip = random(*plain.shape, seed=2)
    biased = plain + per_channel(bias, x.ndim)
    attributes = f"<group={groups}, {window.attributes()}>"
    text = f"""(float{list(shape)} x, float{list(w.shape)} given,
                float{list(skip.shape)} skip) => (y, z) {{
        a = Conv{attributes}(x, w, bias)
        b = Add(a, skip)
        y = Relu(b)
        c = Conv{attributes}(x, given)
        d = Tanh(c)
        z = Mul(d, skip)
    }}"""
    expected = [np.maximum(biased + skip, 0), np.tanh(plain) * skip]
    feeds = {"x": x, "given": w, "skip": skip}
    kernels = check(text, {"w": w, "bias": bias}, feeds, [y.astype(np.float32) for y in expected])
    # Groups of 16 channels are narrow only with AVX-512.
    narrow = kernels.count("NarrowGroupsConv") if outputs == shape[1] == 16 * groups else 0
    assert kernels.count(kernel) + narrow == 2


@pytest.mark.parametrize(
    ("depth", "attributes"),
    [
        (3, "pads=[1,1,1,1,1,1]"),
        (1, "pads=[0,1,1,0,1,1]"),
        (2, "pads=[3,0,1,0,2,1], strides=[2,1,1], dilations=[2,1,1]"),
        (3, 'auto_pad="SAME_LOWER", strides=[2,1,1]'),
    ],
)
def test_volumes_take_winograd_plane_by_plane(check, depth, attributes):
    text = f"""(float[N,32,4,12,W] x) => (y) {{
        a = Conv<{attributes}>(x, w, bias)  r = Relu(a)
        b = Conv<pads=[1,1,1,1,1,1]>(r, v)  y = Add(b, r)
    }}"""
    weights = {
        "w": filter_for(48, 32, (depth, 3, 3)),
        "v": filter_for(48, 48, (3, 3, 3)),
        "bias": random(48),
    }
    feeds = {"x": random(2, 32, 4, 12, 16)}
    expected = onnxruntime_outputs(onnx_model(text, weights), feeds)
    kernels = check(text, weights, feeds, expected, 5e-5)
    assert [name for name in kernels if name != "Copy"] == ["WinogradConv"] * 2


@pytest.mark.parametrize("special", [np.nan, np.inf, 3e38])
def test_winograd_keeps_an_extreme_value_to_the_windows_that_hold_it(check, special):
    x, w = random(1, 64, 12, 12), filter_for(64, 64, (3, 3))
    x[0, 5, 6, 7] = special
    with np.errstate(all="ignore"):
        expected = SAME.convolve(x, w).astype(np.float32)
    text = f"(float[1,64,12,12] x) => (y) {{ y = Conv<{SAME.attributes()}>(x, w) }}"
    assert "WinogradConv" in check(text, {"w": w}, {"x": x}, [expected])


@pytest.mark.parametrize(
    ("size", "window"), [(7, SAME), (45, Window((5, 5), stride=2, pads=(2, 2)))]
)
def test_expansion_feeds_depthwise_without_a_step_between(check, size, window):
    x, shift = random(2, 10, size, size), 1 + random(44)
    weights = {
        "wide": filter_for(44, 10, (1, 1)),
        "shift": shift,
        "w": filter_for(44, 1, window.kernel),
    }
    text = f"""(float[N,10,H,W] x) => (y) {{
        a = Conv(x, wide, shift)
        b = Sigmoid(a)
        c = Conv<group=44, {window.attributes()}>(b, w, shift)
        y = Relu(c)
    }}"""
    expanded = Window((1, 1)).convolve(x, weights["wide"]) + per_channel(shift, 4)
    mixed = window.convolve(1 / (1 + np.exp(-expanded)), weights["w"], 44) + per_channel(shift, 4)
    kernels = check(text, weights, {"x": x}, [np.maximum(mixed, 0).astype(np.float32)])
    assert [name for name in kernels if name != "Copy"] == ["ExpandDepthwise"]


def test_float64_convolution(check):
    x, w, bias = (
        array.astype(float) for array in (random(2, 4, 5, 6), random(6, 2, 3, 3), random(6))
    )
    text = f"(double[2,4,5,6] x) => (y) {{ y = Conv<group=2, {SAME.attributes()}>(x, w, bias) }}"
    check(
        text,
        {"w": w, "bias": bias},
        {"x": x},
        [SAME.convolve(x, w, 2) + per_channel(bias, 4)],
        1e-13,
    )


@pytest.mark.parametrize(("name", "dtype"), [("float", np.float32), ("double", np.float64)])
@pytest.mark.parametrize(
    ("shape", "window"),
    [
        ((2, 3, 20), Window((3,), stride=2, dilation=2, pads=(2, 1))),
        ((1, 75, 31, 30), Window((3, 3), stride=2, pads=(1, 1))),
        ((1, 200, 60, 60), Window((60, 60))),
        ((2, 9, 4, 5, 6), Window((2, 3, 2), pads=(1, 0))),
        ((2, 75, 31, 13), Window((3, 3), stride=2, pads=(1, 1))),
        ((2, 3, 5, 6, 37), Window((2, 3, 4), pads=(1, 1))),
        ((1, 5, 70, 200), Window((3, 4), stride=3, dilation=2, pads=(2, 1))),
        ((1, 1, 9000), Window((5,), stride=2, pads=(2, 2))),
    ],
)
def test_pooling(check, name, dtype, shape, window):
    """Long rows of float32 are pooled as they lie, and all else with the channels last."""
    x = (random(*shape) - 3).astype(dtype)
    x.flat[5] = np.nan
    text = f"""({name}{list(shape)} x) => (largest, inside, padded) {{
        largest = MaxPool<{window.attributes()}>(x)
        inside = AveragePool<{window.attributes()}>(x)
        padded = AveragePool<count_include_pad=1, {window.attributes()}>(x)
    }}"""
    total, count = (sum(cells for _, cells in window.taps(of, 0)) for of in (x, np.ones_like(x)))
    largest = np.max([cells for _, cells in window.taps(x, -np.inf)], axis=0)
    expected = [largest, total / count, total / np.prod(window.kernel)]
    check(text, {}, {"x": x}, [y.astype(dtype) for y in expected])


@pytest.mark.parametrize("size", [(0, 3), (3, 0)])
def test_an_empty_image_is_all_padding(check, size):
    text = """(float[2,32,H,W] x) => (grouped, depthwise, pooled) {
        grouped = Conv<group=2, pads=[1,1,1,1]>(x, w, b)
        depthwise = Conv<group=32, pads=[1,1,1,1]>(x, d, b)
        pooled = AveragePool<kernel_shape=[2,2], pads=[1,1,1,1], count_include_pad=1>(x)
    }"""
    weights = {"w": random(32, 16, 2, 2), "d": random(32, 1, 2, 2), "b": random(32)}
    zeros = np.zeros((2, 32, size[0] + 1, size[1] + 1), np.float32)
    bias = zeros + weights["b"][:, None, None]
    check(text, weights, {"x": random(2, 32, *size)}, [bias, bias, zeros])
