"""Quantised networks run on bytes, and give exactly what integer arithmetic gives."""

import platform

import numpy as np
import pytest
from support.models import random
from support.quantized import (
    NAMES,
    S8,
    U8,
    attributes,
    channels,
    convolve,
    integers,
    qdq,
    quantize,
    trained,
)


@pytest.mark.parametrize(
    ("rows", "depth", "columns", "spread"),
    [(1, 2, 200, 20), (3, 70, 21, 20), (9, 34, 1, 8), (230, 600, 150, 20), (61, 4100, 33, 45)],
)
def test_products_are_exact(check, rows, depth, columns, spread):
    a, b = integers(U8, rows, depth), trained(depth, columns, spread=spread)
    a[0] = 255
    text = "(uint8[M,K] a, uint8 zero) => (y) { y = MatMulInteger(a, b, zero) }"
    expected = ((a - 7.0) @ b).astype(np.int32)
    assert check(text, {"b": b}, {"a": a, "zero": U8(7)}, [expected]) == ["QuantizedMatMul"]


def test_no_sum_of_16_bits_overflows(check):
    """Each panel has weights just within, or just past, what a run of some length allows."""
    sizes = [10, 11, 12, 13, 16, 17, 21, 22, 32, 33, 64, 65, 127]
    b = np.repeat([*sizes, *(-size for size in sizes), -128], 16).astype(S8) * np.ones((96, 1), S8)
    a = np.full((8, 96), 255, U8)
    a[1, ::2] = 0
    text = "(uint8[8,96] a) => (y) { y = MatMulInteger(a, b) }"
    assert check(text, {"b": b}, {"a": a}, [a.astype(np.int32) @ b]) == ["QuantizedMatMul"]


CONVOLUTIONS = {
    "pointwise": ((2, 40, 9, 7), (70, 40, 1, 1), {}, "QuantizedConv"),
    "stem": ((1, 3, 37, 41), (24, 3, 7, 7), {"stride": 2, "pad": 3}, "QuantizedConv"),
    "dilated": ((2, 5, 11, 12), (17, 5, 3, 2), {"dilation": 2, "pad": 4}, "QuantizedConv"),
    "grouped": ((2, 18, 8, 8), (60, 6, 3, 3), {"group": 3, "pad": 1}, "QuantizedConv"),
    "line": ((3, 6, 50), (8, 6, 5), {"stride": 3}, "QuantizedConv"),
    "volume": ((1, 4, 5, 6, 7), (9, 4, 3, 3, 3), {"pad": 1}, "QuantizedConv"),
    "depthwise": ((2, 75, 13, 9), (75, 1, 3, 3), {"group": 75, "pad": 1}, "QuantizedDepthwiseConv"),
    "one axis": ((2, 20, 150), (20, 1, 9), {"group": 20, "pad": 12}, "QuantizedDepthwiseConv"),
    "halving": (
        (2, 130, 15, 8),
        (130, 1, 3, 3),
        {"group": 130, "stride": 2, "pad": 3},
        "QuantizedDepthwiseConv",
    ),
    "five": ((1, 112, 30, 23), (112, 1, 5, 5), {"group": 112, "pad": 2}, "QuantizedDepthwiseConv"),
    "sparse": (
        (2, 24, 17, 31),
        (24, 1, 3, 7),
        {"group": 24, "stride": 3, "dilation": 2, "pad": 5},
        "QuantizedDepthwiseConv",
    ),
    "thin": ((1, 3, 9, 9), (3, 1, 5, 5), {"group": 3, "stride": 2}, "QuantizedDepthwiseConv"),
}


@pytest.mark.parametrize(("x_type", "w_type"), [(U8, S8), (S8, U8)])
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_qlinear_conv_is_exact(check, name, x_type, w_type):
    x_shape, w_shape, window, kernel = CONVOLUTIONS[name]
    rank, outputs = len(x_shape), w_shape[0]
    x, w = integers(x_type, *x_shape), integers(w_type, *w_shape)
    w_zero = integers(U8, outputs) if w_type is U8 else np.zeros(outputs, S8)
    w_scale = np.linspace(1e-3, 2e-3, outputs, dtype=np.float32)
    bias = integers(np.int16, outputs).astype(np.int32)
    weights = {"w": w, "ws": w_scale, "wz": w_zero, "b": bias, "xz": x_type(100), "yz": x_type(61)}
    weights |= {"xs": np.float32(0.3), "ys": np.float32(1.7)}
    text = f"""({NAMES[x_type]}[N,{",".join(map(str, x_shape[1:]))}] x) => (y) {{
        y = QLinearConv{attributes(rank, **window)}(x, xs, xz, w, ws, wz, ys, yz, b)
    }}"""
    sums = convolve(x - 100.0, w - channels(w_zero.astype(float), rank + 1), **window)
    factors = channels(weights["xs"] * w_scale / weights["ys"], rank)
    expected = quantize((sums + channels(bias, rank)).astype(np.float32) * factors, weights["yz"])
    assert len(np.unique(expected)) > 10
    assert kernel in check(text, weights, {"x": x}, [expected])


def test_int8_is_shifted_only_at_the_ends_of_a_network(check):
    text = """(int8[1,8,4,4] x) => (y) {
        a = QLinearConv(x, one, zero, w, small, zero, one, zero)
        p = MaxPool<kernel_shape=[4,4]>(a)
        y = QLinearConv(p, one, zero, w, small, zero, one, zero)
    }"""
    x, w, zero = integers(S8, 1, 8, 4, 4), trained(8, 8, 1, 1), S8(0)
    weights = {"w": w, "zero": zero, "one": np.float32(1), "small": np.float32(1 / 128)}
    pooled = quantize(convolve(x, w) / 128, zero).max((2, 3), keepdims=True)
    kernels = check(text, weights, {"x": x}, [quantize(convolve(pooled, w) / 128, zero)])
    assert kernels.count("Elementwise") == 2


def integer_conv(check, x, w, pad):
    text = f"""(uint8[N,{x.shape[1]},H,W] x) => (y) {{
        y = ConvInteger{attributes(4, pad=pad)}(x, w, zero)
    }}"""
    return check(text, {"w": w, "zero": U8(200)}, {"x": x}, [convolve(x - 200.0, w, pad=pad)])


@pytest.mark.parametrize(
    ("x_shape", "outputs", "pad"), [((2, 64, 23, 27), 90, 1), ((1, 192, 18, 130), 64, 0)]
)
def test_winograd_is_exact(check, x_shape, outputs, pad):
    x, w = integers(U8, *x_shape), integers(S8, outputs, x_shape[1], 3, 3)
    # These make the transformed values as large as they can be.
    x[0, :, :6, :6] = 255 * (np.outer([1, 0, -1, 0, 1, 0], [1, 0, -1, 0, 1, 0]) > 0)
    w[0, :64] = -128
    kernels = integer_conv(check, x, w, pad)
    assert "QuantizedWinogradConv" in kernels or platform.machine() != "x86_64"


@pytest.mark.parametrize("weight", [114, 115, -114, -115])
def test_sums_at_the_limit_of_winograd_are_exact(check, weight):
    """128 * 9 * 114 * 255 is just below 2^25."""
    x, w = np.full((1, 128, 16, 16), 255, U8), np.full((64, 128, 3, 3), weight, S8)
    integer_conv(check, x, w, pad=1)


@pytest.mark.parametrize("dtype", [U8, S8])
@pytest.mark.parametrize("width", [24, 64])
def test_a_residual_block_stays_in_bytes(check, dtype, width):
    """Scales are powers of two, so that floats are exact and the model has one right answer."""
    text = f"""(float[N,{width},14,18] x) => (y) {{
        {qdq("x", "sixteenth", "middle")}
        w1_d = DequantizeLinear<axis=0>(w1, w_scales)
        b1_d = DequantizeLinear<axis=0>(b1, b_scales)
        c1 = Conv<pads=[1,1,1,1]>(x_d, w1_d, b1_d)
        r1 = Clip(c1, nothing, six)
        {qdq("r1", "sixteenth", "low")}
        w2_d = DequantizeLinear(w2, small)
        c2 = Conv(r1_d, w2_d, b2)
        {qdq("c2", "eighth", "middle")}
        sum = Add(x_d, c2_d)
        r2 = Relu(sum)
        {qdq("r2", "eighth", "low")}
        p = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(r2_d)
        {qdq("p", "eighth", "low")}
        f = Flatten(p_d)
        {qdq("f", "eighth", "low")}
        w3_d = DequantizeLinear<axis=0>(w3, w3_scales)
        y = Gemm<transB=1>(f_d, w3_d, b3)
    }}"""
    least = np.iinfo(dtype).min
    scales = 2.0 ** -(9 + np.arange(width) % 2)
    floats = {"sixteenth": 1 / 16, "eighth": 1 / 8, "small": 1 / 256, "nothing": 0, "six": 6}
    floats |= {"w_scales": scales, "b_scales": scales / 16, "w3_scales": scales[:10]}
    floats |= {"b2": trained(width) / 8192, "b3": trained(10) / 8}
    weights = {name: np.float32(value) for name, value in floats.items()}
    weights |= {"middle": dtype(least + 131), "low": dtype(least + 5)}
    weights |= {"w1": trained(width, width, 3, 3), "w2": trained(width, width, 1, 1)}
    weights |= {"w3": trained(10, width * 63), "b1": 99 * trained(width).astype(np.int32)}
    x = 2 * random(2, width, 14, 18)

    def rounded(value, scale, zero):
        return quantize(value / scale, weights[zero]) - float(weights[zero])

    x_steps = rounded(x, 1 / 16, "middle")
    c1 = (convolve(x_steps, weights["w1"], pad=1) + channels(weights["b1"])) * channels(scales / 16)
    r1_steps = rounded(np.clip(c1, 0, 6), 1 / 16, "low")
    c2 = convolve(r1_steps, weights["w2"]) / 4096 + channels(weights["b2"])
    r2_steps = rounded(np.maximum(x_steps / 16 + rounded(c2, 1 / 8, "middle") / 8, 0), 1 / 8, "low")
    padded = np.pad(r2_steps, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::2, ::2]
    flat = windows.max((4, 5)).reshape(2, -1) / 8
    expected = flat @ weights["w3"].T * scales[:10] + weights["b3"]

    kernels = check(text, weights, {"x": x}, [expected.astype(np.float32)], tolerance=0)
    steps = [name.replace("Winograd", "") for name in kernels if name != "Copy"]
    assert steps == ["Quantize", "QuantizedConv", "QuantizedConv", "MaxPool", "QuantizedMatMul"]


def test_a_result_that_is_also_returned_is_not_fused_away(check):
    text = f"""(uint8[1,8,5,5] x) => (c, c_d, sum_q) {{
        x_d = DequantizeLinear(x, half, zero)
        w_d = DequantizeLinear(w, small)
        c = Conv(x_d, w_d)
        {qdq("c", "half", "zero")}
        sum = Add(c_d, x_d)
        sum_q = QuantizeLinear(sum, half, zero)
    }}"""
    x, w, zero = integers(U8, 1, 8, 5, 5), trained(8, 8, 1, 1), U8(120)
    weights = {"w": w, "zero": zero, "half": np.float32(0.5), "small": np.float32(1 / 64)}
    c = convolve(x - 120.0, w) / 128
    c_d = (quantize(2 * c, zero) - 120.0) / 2
    expected = [np.float32(c), np.float32(c_d), quantize(2 * c_d + x - 120.0, zero)]
    assert "QuantizedConv" in check(text, weights, {"x": x}, expected, tolerance=0)


@pytest.mark.parametrize("dtype", [U8, S8])
@pytest.mark.parametrize("width", [1, 11, 100])
def test_max_pool_of_bytes(check, dtype, width):
    text = f"""({NAMES[dtype]}[N,C,6,8] x) => (y) {{
        y = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
    }}"""
    x = integers(dtype, 2, width, 6, 8)
    check(text, {}, {"x": x}, [x.reshape(2, width, 3, 2, 4, 2).max((3, 5))])


def quantize_dynamically(x):
    least, greatest = x.min(initial=0), x.max(initial=0)
    scale = (greatest - least) / np.float32(255) if greatest > least else np.float32(1)
    zero = U8(np.rint(-least / scale))
    return quantize(x / scale, zero), scale, zero


@pytest.mark.parametrize(
    "x",
    [
        random(301, 257),
        np.abs(random(1, 5)),
        -np.abs(random(3, 33)),
        0 * random(2, 2),
        random(0, 4),
    ],
    ids=["large", "positive", "negative", "zeros", "empty"],
)
def test_dynamic_quantization(check, x):
    text = "(float[M,K] x) => (y, scale, zero) { y, scale, zero = DynamicQuantizeLinear(x) }"
    assert check(text, {}, {"x": x}, quantize_dynamically(x), tolerance=0) == ["DynamicQuantize"]


def test_dynamic_quantization_does_not_hide_nan(check):
    text = "(float[M,K] x) => (scale) { y, scale, zero = DynamicQuantizeLinear(x) }"
    x = random(301, 257)
    x[200, 7] = np.nan
    check(text, {}, {"x": x}, [np.float32(np.nan)])


def test_a_dynamically_quantised_layer_is_two_steps(check):
    text = """(float[N,M,50] x, float[N,M,70] skip) => (y) {
        q, scale, zero = DynamicQuantizeLinear(x)
        sums = MatMulInteger(q, w, zero, w_zero)
        floats = Cast<to=1>(sums)
        scales = Mul(scale, w_scales)
        scaled = Mul(floats, scales)
        biased = Add(scaled, bias)
        active = Tanh(biased)
        y = Add(active, skip)
    }"""
    x, skip, w = random(2, 9, 50), random(2, 9, 70), integers(U8, 50, 70)
    weights = {"w": w, "w_zero": w[0], "w_scales": random(70) / 900, "bias": random(70, seed=1)}
    q, scale, zero = quantize_dynamically(x)
    sums = (q - float(zero)) @ (w - w[0].astype(float))
    expected = np.tanh(sums * scale * weights["w_scales"] + weights["bias"]) + skip
    kernels = check(text, weights, {"x": x, "skip": skip}, [np.float32(expected)])
    assert kernels == ["DynamicQuantize", "QuantizedMatMul"]


def test_scales_that_vary_along_the_depth_are_left_to_floats(check):
    text = """(uint8[4,6] x) => (y) {
        x_d = DequantizeLinear(x, scale)
        w_d = DequantizeLinear<axis=0>(w, scales)
        y = MatMul(x_d, w_d)
    }"""
    x, w, scales = integers(U8, 4, 6), trained(6, 6), random(6)
    expected = np.float32(x / 64 @ (w * scales[:, None]))
    weights = {"w": w, "scales": scales, "scale": np.float32(1 / 64)}
    assert "MatMul" in check(text, weights, {"x": x}, [expected])


def test_depthwise_sums_of_the_largest_bytes_do_not_saturate(check):
    text = """(uint8[1,40,6,6] x) => (y) {
        y = QLinearConv<group=40>(x, one, zero, w, small, w_zero, one, middle)
    }"""
    x = 255 * (integers(U8, 1, 40, 6, 6) > 64).astype(U8)
    x[0, :2], x[0, 2:4] = 255, 0
    w = np.resize(S8([-128, 127]), 40).reshape(40, 1, 1, 1) * np.ones((3, 3), S8)
    weights = {"w": w, "zero": U8(0), "w_zero": S8(0), "middle": U8(128)}
    weights |= {"one": np.float32(1), "small": np.float32(1 / 4096)}
    check(text, weights, {"x": x}, [quantize(convolve(x, w, group=40) / 4096, U8(128))])
