"""On every path, the error of a convolution's output is bounded by its own window.

The bound is a multiple of the product of two Euclidean norms: the window's and the filter's. So a
window of zeros gives zero, and an output is finite exactly if its window is.
"""

import numpy as np
import pytest
from dense.windows import SAME, Window, filter_for, per_channel
from support.devices import kernels_in_trace
from support.models import onnx_model, onnxruntime_outputs, random

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOAT32_BOUND = 64 * 2.0**-24
BFLOAT16_BOUND = 2 * 2.0**-8  # One rounding of each factor.


def harsh_images(seed, channels, *size, extremes=True):
    """A batch with two images of each kind."""
    generator = np.random.default_rng(seed)
    shape = (channels, *size)

    def normal():
        return generator.standard_normal(shape)

    def spots(share, depth=1):
        return generator.random((depth, *size)) < share

    def box():
        inside = np.zeros(size, bool)
        inside[tuple(slice(*sorted(generator.choice(n + 1, 2, replace=False))) for n in size)] = 1
        return inside

    def outliers(*values):
        x = normal()
        x.flat[generator.choice(x.size, len(values), replace=False)] = values
        return x

    kinds = [
        normal,
        lambda: np.zeros(shape),
        lambda: np.maximum(normal(), 0) * box(),
        lambda: np.ones(shape) * spots(0.03),
        lambda: normal() * spots(0.002, channels),
        lambda: generator.integers(0, 256, shape) * spots(0.2),
        lambda: normal() * 10 ** generator.uniform(-3, 3, size),
        lambda: normal() * np.where(box(), 10 ** generator.uniform(0.5, 2), 1),
        lambda: normal() * box() * 1e-25,
        lambda: normal() * np.where(box(), 1e22, 1e30),
        lambda: outliers(*10 ** generator.uniform(1, 5, 4)),
        lambda: outliers(1e9, -1e19),
    ]
    if extremes:
        kinds += [lambda: outliers(3e38), lambda: outliers(np.nan, np.inf, -np.inf)]
    return np.float32([kind() for kind in kinds * 2])


def reference(convolve, x, w, groups):
    """The exact result, and the product of the norms."""
    windows = np.sqrt(convolve(x.astype(float) ** 2, np.ones_like(w), groups))
    filters = np.linalg.norm(w.reshape(len(w), -1).astype(float), axis=1)
    return convolve(x, w, groups), windows * per_channel(filters, x.ndim)


def assert_within(actual, exact, bound):
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(actual[~finite], exact[~finite])
    beyond = finite & ~(abs(actual - exact) <= bound)
    assert not beyond.any(), (
        f"{beyond.sum()} outputs, in images {set(beyond.nonzero()[0].tolist())}"
    )


def check_path(each_target, nodes, weights, x, exact, bound, kernel, flags=(), feeds=None):
    feeds = {"x": x} | (feeds or {})
    inputs = ", ".join(f"float{list(value.shape)} {name}" for name, value in feeds.items())
    model = onnx_model(f"({inputs}) => (y) {{ {nodes} }}", weights)
    for (actual,) in each_target(model, feeds, flags):
        assert_within(actual, exact, bound)
        assert kernel in kernels_in_trace()


# An image's shape, the outputs, the groups, the window, and the kernel that must take it.
PATHS = {
    "direct": ((5, 11, 13), 19, 1, SAME, "Conv"),
    "strided": ((16, 15, 14), 16, 1, Window((3, 3), stride=2, pads=(1, 0)), "Conv"),
    "dilated": ((6, 12, 13), 9, 1, Window((2, 3), dilation=2, pads=(3, 1)), "Conv"),
    "pointwise": ((40, 7, 9), 21, 1, Window((1, 1)), "Conv"),
    "line": ((7, 90), 18, 1, Window((5,), stride=2), "Conv"),
    "volume": ((3, 5, 6, 7), 5, 1, Window((2, 3, 2), pads=(1, 0)), "Conv"),
    "grouped": ((12, 9, 10), 18, 3, SAME, "Conv"),
    "narrow groups": ((20, 9, 10), 20, 5, SAME, "NarrowGroupsConv"),
    "depthwise": ((21, 14, 15), 21, 21, SAME, "DepthwiseConv"),
    "wide depthwise": (
        (16, 13, 17),
        16,
        16,
        Window((5, 4), stride=2, pads=(2, 2)),
        "DepthwiseConv",
    ),
    "winograd": ((16, 19, 22), 32, 1, SAME, "WinogradConv"),
    "deep winograd": ((80, 7, 11), 48, 1, SAME, "WinogradConv"),
    "unpadded winograd": ((32, 14, 17), 16, 1, Window((3, 3)), "WinogradConv"),
    "overpadded winograd": ((32, 6, 7), 32, 1, Window((3, 3), pads=(7, 3)), "WinogradConv"),
    "ragged winograd": ((42, 13, 14), 21, 1, SAME, "WinogradConv"),
    "dilated winograd": (
        (48, 17, 23),
        40,
        1,
        Window((3, 3), dilation=2, pads=(2, 2)),
        "WinogradConv",
    ),
    "grouped winograd": ((32, 12, 16), 64, 2, SAME, "WinogradConv"),
}


@pytest.mark.parametrize(
    ("path", "extremes"),
    [(path, True) for path in PATHS] + [(path, False) for path in PATHS if "winograd" in path],
)
def test_convolution(each_target, path, extremes):
    """Winograd also runs without extremes, which might send the whole batch another way."""
    shape, outputs, groups, window, kernel = PATHS[path]
    x = harsh_images([extremes, *shape], *shape, extremes=extremes)
    w = filter_for(outputs, shape[0] // groups, window.kernel)
    exact, norms = reference(window.convolve, x, w, groups)
    nodes = f"y = Conv<group={groups}, {window.attributes()}>(x, w)"
    check_path(each_target, nodes, {"w": w}, x, exact, FLOAT32_BOUND * norms, kernel)


@pytest.mark.parametrize(
    ("channels", "groups", "window", "kernel"),
    [
        (6, 1, Window((4, 4), stride=2, pads=(1, 1)), "Conv"),
        (6, 2, Window((3, 3), stride=2, pads=(1, 0)), "Conv"),
        (4, 1, Window((2, 1), stride=3), "Conv"),
        (4, 2, Window((5, 3), stride=3, dilation=2), "NarrowGroupsConv"),
        (4, 1, Window((3, 4), stride=4, dilation=6, pads=(0, 1)), "Conv"),
        (4, 2, Window((9, 9), stride=18, dilation=2), "MatMul"),
        (32, 1, Window((5, 5), stride=2, pads=(2, 1)), "WinogradConv"),
    ],
)
def test_transposed(each_target, channels, groups, window, kernel):
    x = harsh_images(channels, channels, 6, 10)
    w = filter_for(channels, channels // groups, window.kernel)
    exact, norms = reference(window.spread, x, w, groups)
    stored = w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2).reshape(w.shape)
    nodes = f"y = ConvTranspose<group={groups}, {window.attributes()}>(x, w)"
    check_path(each_target, nodes, {"w": stored}, x, exact, FLOAT32_BOUND * norms, kernel)


def test_a_transposed_convolution_with_thousands_of_phases(check):
    x, w = random(2, 4, 2, 3), random(4, 3, 50, 40)
    text = """(float[N,4,H,3] x) => (y) {
        y = ConvTranspose<group=2, strides=[100,90], dilations=[2,2], pads=[1,0,2,3]>(x, w)
    }"""
    expected = onnxruntime_outputs(onnx_model(text, {"w": w}), {"x": x})
    check(text, {"w": w}, {"x": x}, expected)


def test_winograd_with_a_given_filter_and_an_epilogue(each_target):
    x, w, bias = harsh_images(0, 32, 10, 15), filter_for(32, 32, (3, 3)), random(32)
    sums, norms = reference(SAME.convolve, x, w, 1)
    skip, gate = (random(*sums.shape, seed=seed) for seed in (1, 2))
    nodes = f"""a = Conv<{SAME.attributes()}>(x, w, bias)
                b = Add(a, skip)
                c = LeakyRelu<alpha=0.5>(b)
                y = Mul(c, gate)"""
    total = sums + per_channel(bias, 4) + skip
    exact = np.where(total < 0, total / 2, total) * gate
    bound = FLOAT32_BOUND * (norms + per_channel(abs(bias), 4) + abs(skip)) * abs(gate)
    feeds = {"w": w, "skip": skip, "gate": gate}
    check_path(each_target, nodes, {"bias": bias}, x, exact, bound, "WinogradConv", feeds=feeds)


def test_expansion_and_depthwise(each_target):
    x, wide, w = harsh_images(0, 10, 13, 14), filter_for(36, 10, (1, 1)), filter_for(36, 1, (3, 3))
    expanded, norms = reference(Window((1, 1)).convolve, x, wide, 1)
    exact = SAME.convolve(expanded, w, 36)
    bound = 2 * FLOAT32_BOUND * SAME.convolve(norms, abs(w), 36)
    nodes = f"a = Conv(x, wide) y = Conv<group=36, {SAME.attributes()}>(a, w)"
    check_path(each_target, nodes, {"wide": wide, "w": w}, x, exact, bound, "ExpandDepthwise")


def test_gated_projection(each_target):
    x, w = harsh_images(0, 24, 7, 9), filter_for(10, 24, (1, 1))
    gate = random(len(x), 24, 1, 1)
    exact, norms = reference(Window((1, 1)).convolve, x.astype(float) * gate, w, 1)
    nodes, bound = "a = Mul(x, gate) y = Conv(a, w)", FLOAT32_BOUND * norms
    check_path(each_target, nodes, {"w": w}, x, exact, bound, "Conv", feeds={"gate": gate})
    assert "Elementwise" not in kernels_in_trace()


def test_bfloat16(each_target):
    x, w = harsh_images(0, 5, 11, 13), filter_for(19, 5, (3, 3))
    exact, norms = reference(SAME.convolve, x, w, 1)
    nodes, flags = f"y = Conv<{SAME.attributes()}>(x, w)", ["--precision_mode_v2=mixed_bfloat16"]
    check_path(
        each_target, nodes, {"w": w}, x, exact, BFLOAT16_BOUND * norms, "ConvBfloat16", flags
    )
