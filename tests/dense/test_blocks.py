"""Depthwise convolutions, inverted residual blocks and group norms, against float64."""

import numpy as np
import pytest
from dense.windows import SAME, Window, filter_for, per_channel
from support.devices import kernels_in_trace
from support.models import compile_model, onnx_model, random

POINT = Window((1, 1))


@pytest.mark.parametrize("size", [(3, 2), (6, 5), (7, 7), (9, 16), (5, 29)])
def test_depthwise_filters_at_every_edge(check, size):
    """Rows that take no whole tile, one, or several that overlap. NaN does not spread."""
    windows = [
        Window((kernel, kernel), stride, pads=pads)
        for kernel in (3, 5, 7)
        for stride in (1, 2)
        for pads in [(kernel // 2, kernel // 2), (kernel - 1, 1), (0, kernel + 1)]
    ]
    x = random(2, 85, *size)
    x[0, 3, 0, 0], x[1, 84, -1, -1] = np.nan, np.inf
    weights = {f"w{kernel}": filter_for(85, 1, (kernel, kernel)) for kernel in (3, 5, 7)}
    nodes = [
        f"y{i} = Conv<group=85, {window.attributes()}>(x, w{window.kernel[0]})"
        for i, window in enumerate(windows)
    ]
    outputs = ", ".join(f"y{i}" for i in range(len(windows)))
    text = f"(float{list(x.shape)} x) => ({outputs}) {{ {' '.join(nodes)} }}"
    with np.errstate(all="ignore"):
        expected = [each.convolve(x, weights[f"w{each.kernel[0]}"], 85) for each in windows]
    kernels = check(text, weights, {"x": x}, [y.astype(np.float32) for y in expected])
    assert kernels.count("DepthwiseConv") == len(windows)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


class Block:
    """An inverted residual block on the first columns of an image, which leaves gaps between rows.

    It has ReLU6, or else SiLU and squeeze-and-excite.
    """

    def __init__(self, inputs, wide, window, excites, columns=10**6):
        self.wide, self.window, self.excites, self.columns = wide, window, excites, columns
        self.weights = {
            "same": np.ones((inputs, 1, 1, 1), np.float32),
            "expand": filter_for(wide, inputs, (1, 1)),
            "each": filter_for(wide, 1, window.kernel),
            "project": filter_for(24, wide, (1, 1)),
            "bias": random(wide) / 4,
            "low": np.float32(0),
            "high": np.float32(6),
            "start": [0],
            "end": [columns],
            "axis": [3],
        }
        if excites:
            self.weights["excite"] = filter_for(wide, wide, (1, 1))
        self.model = onnx_model(
            f"""(float[N,{inputs},H,W] x) => (y) {{
                p = Conv<group={inputs}>(x, same)  s = Slice(p, start, end, axis)
                e = Conv(s, expand, bias)  {self.activation("e", "a")}
                d = Conv<group={wide}, {window.attributes()}>(a, each, bias)
                {self.activation("d", "b")}  {self.gate()}  y = Conv(c, project)
            }}""",
            self.weights,
            opset=20,
        )

    def activation(self, x, y):
        if self.excites:
            return f"{x}s = Sigmoid({x})  {y} = Mul({x}, {x}s)"
        return f"{y} = Clip({x}, low, high)"

    def gate(self):
        if self.excites:
            return "m = GlobalAveragePool(b)  f = Conv(m, excite)  g = Sigmoid(f)  c = Mul(b, g)"
        return "c = Identity(b)"

    def expected(self, x):
        def activate(x):
            x = x + per_channel(self.weights["bias"], 4)
            return x * sigmoid(x) if self.excites else x.clip(0, 6)

        wide = activate(POINT.convolve(x[..., : self.columns], self.weights["expand"]))
        wide = activate(self.window.convolve(wide, self.weights["each"], self.wide))
        if self.excites:
            means = wide.mean((2, 3), keepdims=True)
            wide = wide * sigmoid(POINT.convolve(means, self.weights["excite"]))
        return POINT.convolve(wide, self.weights["project"])


def error_of(y, expected):
    return np.abs(y - expected).max() / np.ptp(expected)


# The flags, the kernel on x86-64, and the greatest error as a share of the range.
MODES = {
    "origin": ("ExpandDepthwise", 1e-6),
    "mixed_float16": ("ExpandDepthwise16Bit", 1e-4),
    "mixed_bfloat16": ("ExpandDepthwiseBfloat16", 5e-3),
}
BLOCKS = [
    # Many bands, and a ring that wraps.
    (Block(17, 96, Window((3, 3), stride=2, pads=(0, 1)), False), (1, 17, 61, 180)),
    (Block(40, 150, Window((5, 5), pads=(2, 2)), True), (2, 40, 27, 30)),
    # Several blocks of depth, and one pass.
    (Block(131, 330, SAME, False), (3, 131, 7, 7)),
    (Block(48, 65, Window((3, 2), dilation=2, pads=(4, 3)), True, columns=9), (2, 48, 14, 12)),
]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("block", "shape"), BLOCKS)
def test_inverted_residual(each_target, mode, block, shape):
    kernel, bound = MODES[mode]
    x = random(*shape)
    expected = block.expected(x)
    for (y,) in each_target(block.model, {"x": x}, [f"--precision_mode_v2={mode}"]):
        assert error_of(y, expected) < bound
    assert kernel in kernels_in_trace()


@pytest.mark.parametrize("mode", MODES)
def test_a_block_keeps_nothing_from_its_last_run_and_ignores_the_threads(mode):
    from ge.rt2 import Model

    block = Block(64, 400, SAME, False)
    compile_model(block.model, f"--precision_mode_v2={mode}")
    models = [Model("model.om", threads=threads, device="cpu") for threads in (1, 2, 5)]
    for seed, size in enumerate([7, 7, 30, 30, 7]):
        x = random(1, 64, size, size, seed=seed)
        first, *others = (model.run({"x": x})[0] for model in models)
        assert error_of(first, block.expected(x)) < MODES[mode][1]
        assert all((first == other).all() for other in others)


def test_nan_in_a_16_bit_block_reaches_only_the_windows_that_hold_it(each_target):
    block = Block(64, 130, SAME, False)
    x = random(1, 64, 9, 9)
    x[0, 7, 4, 0] = np.nan
    for (y,) in each_target(block.model, {"x": x}, ["--precision_mode_v2=mixed_float16"]):
        assert (np.isnan(y) == np.isnan(block.expected(x))).all()


def group_norm(x, groups):
    rows = x.reshape(len(x), groups, -1)
    deviation = np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    return ((rows - rows.mean(2, keepdims=True)) / deviation).reshape(x.shape)


@pytest.mark.parametrize(
    ("shape", "groups", "offset"),
    [
        ((2, 42, 33, 37), 6, 0),
        ((3, 6, 700), 1, 0),
        ((1, 200, 3, 4, 5), 100, 0),
        ((1, 32, 40, 40), 2, 50),
    ],
)
def test_group_norms_between_convolutions(check, shape, groups, offset):
    """As one op, as an instance norm, and as PyTorch exports it. The mean may be far from 0."""
    x, channels, ones = random(*shape) + offset, shape[1], [1] * (len(shape) - 2)
    gain, shift = random(channels, seed=1), random(channels, seed=2)
    weights = {
        "same": np.eye(channels, dtype=np.float32).reshape(channels, channels, *ones),
        "gain": gain,
        "shift": shift,
        "gains": gain.reshape(-1, *ones),
        "shifts": shift.reshape(-1, *ones),
        "by_group": 1 + random(groups) / 4,
        "rows": [0, groups, -1],
    }
    sizes = ",".join(f"S{axis}" for axis in range(len(ones)))
    text = f"""(float[N,{channels},{sizes}] x) => (silu, instance, exported) {{
        p = Conv(x, same)
        g = GroupNormalization<num_groups={groups}>(p, gain, shift)
        s = Sigmoid(g)  silu = Mul(g, s)
        instance = InstanceNormalization(p, shift, gain)
        r = Reshape(p, rows)  n = InstanceNormalization(r, by_group, by_group)
        dims = Shape(p)  i = Reshape(n, dims)  m = Mul(i, gains)  exported = Add(m, shifts)
    }}"""
    normal = group_norm(x.astype(float), groups)
    gain, shift, by_group = (
        per_channel(vector, x.ndim)
        for vector in (gain, shift, weights["by_group"].repeat(channels // groups))
    )
    expected = [
        (normal * gain + shift) * sigmoid(normal * gain + shift),
        group_norm(x.astype(float), channels) * shift + gain,
        (normal + 1) * by_group * gain + shift,
    ]
    kernels = check(text, weights, {"x": x}, [y.astype(np.float32) for y in expected])
    assert kernels.count("GroupNorm") == 3


def test_the_norm_of_a_flat_image_is_its_shift(check):
    text = """(float[1,8,H,W] x) => (y) {
        p = Conv(x, same)  y = InstanceNormalization(p, gain, shift)
    }"""
    shift = random(8, seed=1)
    same = np.eye(8, dtype=np.float32).reshape(8, 8, 1, 1)
    x = np.full((1, 8, 50, 50), 100.1, np.float32)
    expected = np.broadcast_to(shift[:, None, None], x.shape)
    weights = {"same": same, "gain": random(8), "shift": shift}
    assert "GroupNorm" in check(text, weights, {"x": x}, [expected])


@pytest.mark.parametrize("groups", [2, 3])
def test_a_channel_shuffle_keeps_the_channels_last(check, groups):
    """It takes one copy, and so does DepthToSpace. The others are of the input and the output."""
    text = """(float[N,8,9,11] x) => (y) {
        a = Conv(x, wide)  r = Reshape(a, split)  t = Transpose<perm=[0,2,1,3,4]>(r)
        s = Reshape(t, joined)  b = Conv(s, mix)  d = DepthToSpace<blocksize=2, mode="CRD">(b)
        y = Conv(d, narrow)
    }"""
    weights = {
        "wide": filter_for(114, 8, (1, 1)),
        "split": [0, groups, 114 // groups, 9, 11],
        "joined": [0, 114, 9, 11],
        "mix": filter_for(40, 114, (1, 1)),
        "narrow": filter_for(5, 10, (1, 1)),
    }
    kernels = check(text, weights, {"x": random(2, 8, 9, 11)})
    assert kernels == ["Copy", "Conv"] * 3 + ["Copy"]


def test_a_batch_norm_before_its_convolution_takes_one_pass(check):
    """It reads the first channels of a Concat that goes on."""
    text = """(float[N,5,9,W] x) => (y) {
        a = Conv(x, first)  b = Conv(x, second)  c = Concat<axis=1>(a, b)
        n = BatchNormalization(c, gain, shift, gain, variance)  r = Relu(n)  d = Conv(r, third)
        e = Concat<axis=1>(a, b, d)  y = GlobalMaxPool(e)
    }"""
    weights = {
        "first": filter_for(64, 5, (1, 1)),
        "second": filter_for(21, 5, (1, 1)),
        "third": filter_for(16, 85, (1, 1)),
        "gain": random(85),
        "shift": random(85, seed=1),
        "variance": 1 + random(85, seed=2) ** 2,
    }
    kernels = check(text, weights, {"x": random(2, 5, 9, 17)})
    assert "DepthwiseConv" in kernels
    assert "Elementwise" not in kernels
