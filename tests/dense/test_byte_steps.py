"""What lies between the products of a quantised network stays in bytes, on every vector target.

Scales are powers of two unless a test says otherwise, so a model has one right answer.
"""

import numpy as np
import pytest
from support.models import onnx_model, random
from support.quantized import NAMES, S8, U8, channels, convolve, integers, qdq, quantize, trained

SCALES = {name: np.float32(1 / n) for name, n in [("s4", 4), ("s16", 16), ("s256", 256)]}


def constants(dtype, **more):
    least = np.iinfo(dtype).min
    return SCALES | {"mid": dtype(least + 131), "low": dtype(least + 5)} | more


def steps_of(kernels):
    """An int8 input or output is shifted by an element-wise step."""
    return [name.replace("Winograd", "") for name in kernels if name not in ("Copy", "Elementwise")]


def rounded(value, scale, zero):
    return (quantize(value / scale, zero) - float(zero)) * scale


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def silu(value, zero):
    return f"""{value}_s = Sigmoid({value}_d)
        {qdq(f"{value}_s", "s256", "low")}
        {value}_m = Mul({value}_d, {value}_s_d)
        {qdq(f"{value}_m", "s16", zero)}"""


def rounded_silu(x, known, zero):
    return rounded(x * rounded(sigmoid(x), 1 / 256, known["low"]), 1 / 16, known[zero])


FUNCTIONS = {
    "rescaled": ("f = Identity(d)", lambda d: d),
    "tanh": ("t = Tanh(d)  f = Mul(t, seven)", lambda d: 7 * np.tanh(d)),
    "leaky": ("f = LeakyRelu<alpha=0.25>(d)", lambda d: np.where(d < 0, d / 4, d)),
    "moved": ("t = Transpose(d)  f = Abs(t)", lambda d: abs(d.T)),
    "infinite": ("f = Div(seven, d)", lambda d: 7 / np.where(d == 0, 1e-9, d)),
}


@pytest.mark.parametrize(
    ("name", "dtype", "shape"),
    [
        ("rescaled", U8, (300, 257)),
        ("tanh", S8, (9, 100)),
        ("leaky", U8, (1, 1)),
        ("moved", S8, (70, 33)),
        ("infinite", U8, (60, 50)),
        ("tanh", U8, (0, 3)),
    ],
)
def test_a_function_of_one_byte_is_a_table(check, name, dtype, shape):
    formula, function = FUNCTIONS[name]
    text = f"""({NAMES[dtype]}[M,K] x) => (y) {{
        d = DequantizeLinear(x, s16, mid)  {formula}  y = QuantizeLinear(f, s4, mid)
    }}"""
    known, x = constants(dtype, seven=np.float32(7)), integers(dtype, *shape)
    expected = quantize(4 * function((x - float(known["mid"])) / 16), known["mid"])
    assert steps_of(check(text, known, {"x": x}, [expected])) == ["MapBytes"]


@pytest.mark.parametrize(
    ("op", "dtype", "first", "second"),
    [
        ("Add", U8, (3, 150, 101), (3, 150, 101)),
        ("Sub", S8, (7, 1), (5, 7, 13)),
        ("Mul", U8, (2, 9, 9, 24), (2, 1, 1, 24)),
        ("Mul", S8, (2, 24, 9, 9), (2, 24, 1, 1)),
    ],
)
def test_sums_and_products_broadcast(check, op, dtype, first, second):
    a, b, known = integers(dtype, *first), integers(dtype, *second)[::-1], constants(dtype)
    text = f"""({NAMES[dtype]}{list(first)} a, {NAMES[dtype]}{list(second)} b) => (y) {{
        a_d = DequantizeLinear(a, s16, mid)
        b_d = DequantizeLinear(b, s256, low)
        c = {op}(a_d, b_d)
        y = QuantizeLinear(c, s16, mid)
    }}"""
    function = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}[op]
    steps = function((a - float(known["mid"])) / 16, (b - float(known["low"])) / 256) * 16
    kernels = check(text, known, {"a": a, "b": b}, [quantize(steps, known["mid"])])
    assert steps_of(kernels) == ["QuantizedMul" if op == "Mul" else "QuantizedAdd"]


def test_a_quantiser_takes_its_gain_and_shift_and_saturates(check):
    text = """(float[M,70] x) => (y) {
        g = Mul(gain, x)  s = Add(g, shift)  y = QuantizeLinear(s, scale, mid)
    }"""
    known = constants(U8, gain=1 + abs(random(70)), shift=random(70), scale=np.float32(0.037))
    x = random(300, 70)
    x[0, :5] = [np.inf, -np.inf, 3e30, -3e30, np.nan]
    steps = (x * known["gain"] + known["shift"]) / known["scale"]
    expected = quantize(np.nan_to_num(steps, nan=-1e9), known["mid"])
    assert check(text, known, {"x": x}, [expected]) == ["Quantize"]


@pytest.mark.parametrize(
    ("shape", "axes"), [((2, 75, 5, 7), [2, 3]), ((1, 40, 33, 35), [3, 2]), ((1, 300, 200), [1])]
)
def test_means_sum_the_bytes(check, shape, axes):
    text = f"""(uint8[{",".join("NCHW"[: len(shape)])}] x) => (y) {{
        d = DequantizeLinear(x, s16, mid)  y = ReduceMean(d, axes)
    }}"""
    x = integers(U8, *shape)
    expected = np.float32(((x - 131.0) / 16).mean(tuple(axes), keepdims=True))
    kernels = check(text, constants(U8, axes=np.int64(axes)), {"x": x}, [expected], tolerance=2e-7)
    assert steps_of(kernels) == ["QuantizedMean"]


@pytest.mark.parametrize("counts_padding", [0, 1])
def test_average_pool_is_in_bytes_where_all_windows_count_alike(check, counts_padding):
    text = f"""(uint8[N,20,9,11] x) => (y) {{
        d = DequantizeLinear(x, s16, mid)
        p = AveragePool<kernel_shape=[2,2], pads=[1,1,1,1], count_include_pad={counts_padding}>(d)
        y = QuantizeLinear(p, s16, mid)
    }}"""
    x, ones = integers(U8, 2, 20, 9, 11), np.ones((20, 1, 2, 2))
    cells = 4 if counts_padding else convolve(np.ones(x.shape), ones, group=20, pad=1)
    expected = quantize(convolve(x - 131.0, ones, group=20, pad=1) / cells, U8(131))
    kernels = check(text, constants(U8), {"x": x}, [expected])
    assert ("QuantizedDepthwiseConv" in kernels) == bool(counts_padding)


def conv(name, x, attributes=""):
    return f"""{name}_w = DequantizeLinear(w_{name}, s256)
        {name} = Conv{attributes}({x}, {name}_w)
        {qdq(name, "s16", "mid")}"""


def rounded_conv(x, known, name, scale=1 / 16, **window):
    sums = convolve(x / scale, known[f"w_{name}"], **window)
    return rounded(sums * scale / 256, 1 / 16, known["mid"])


@pytest.mark.parametrize(("dtype", "width", "size"), [(U8, 24, 30), (S8, 16, 7)])
def test_an_inverted_residual_block_with_squeeze_and_excite(check, dtype, width, size):
    wide = 6 * width
    text = f"""(float[N,{width},{size},{size + 2}] x) => (y) {{
        {qdq("x", "s16", "mid")}
        {conv("e", "x_d")}  {silu("e", "low")}
        {conv("d", "e_m_d", f"<group={wide}, pads=[1,1,1,1]>")}  {silu("d", "low")}
        mean = GlobalAveragePool(d_m_d)  {qdq("mean", "s16", "low")}
        {conv("g", "mean_d")}  gate = Sigmoid(g_d)  {qdq("gate", "s256", "low")}
        gated = Mul(gate_d, d_m_d)  {qdq("gated", "s16", "low")}
        {conv("p", "gated_d")}
        sum = Add(p_d, x_d)
        y = QuantizeLinear(sum, s4, mid)
    }}"""
    known = constants(dtype, w_e=4 * trained(wide, width, 1, 1, spread=6))
    known |= {"w_d": integers(S8, wide, 1, 3, 3), "w_g": trained(wide, wide, 1, 1)}
    known |= {"w_p": trained(width, wide, 1, 1, spread=60)}
    x = 3 * random(2, width, size, size + 2)
    x_d = rounded(x, 1 / 16, known["mid"])
    e = rounded_silu(rounded_conv(x_d, known, "e"), known, "low")
    d = rounded_silu(rounded_conv(e, known, "d", group=wide, pad=1), known, "low")
    mean = rounded(d.mean((2, 3), keepdims=True), 1 / 16, known["low"])
    gate = rounded(sigmoid(rounded_conv(mean, known, "g")), 1 / 256, known["low"])
    p = rounded_conv(rounded(gate * d, 1 / 16, known["low"]), known, "p")
    expected = quantize(4 * (p + x_d), known["mid"])
    assert len(np.unique(p)) > 30
    kernels = check(text, known, {"x": x}, [expected])
    assert kernels.count("Elementwise") == (dtype is S8)
    assert steps_of(kernels) == [
        *["Quantize", "QuantizedConv", "QuantizedDepthwiseConv", "QuantizedMean", "Quantize"],
        *["QuantizedConv", "QuantizedMul", "QuantizedConv"],
    ]


def test_a_detectors_block_splits_adds_enlarges_and_joins_bytes(check):
    text = f"""(uint8[1,8,12,10] x, uint8[1,5,6,5] coarse) => (y) {{
        x_d = DequantizeLinear(x, s16, mid)
        {conv("c", "x_d")}  {silu("c", "low")}
        a, b = Split<axis=1, num_outputs=2>(c_m_d)
        {qdq("a", "s16", "low")}  {qdq("b", "s16", "low")}
        {conv("r", "b_d", "<pads=[1,1,1,1]>")}  {silu("r", "mid")}
        sum = Add(b_d, r_m_d)  {qdq("sum", "s16", "low")}
        coarse_d = DequantizeLinear(coarse, s16, mid)
        large = Resize(coarse_d, , twice)  {qdq("large", "s16", "mid")}
        all = Concat<axis=1>(a_d, b_d, sum_d, large_d)
        y = QuantizeLinear(all, s4, mid)
    }}"""
    known = constants(U8, twice=np.float32([1, 1, 2, 2]))
    known |= {"w_c": trained(32, 8, 1, 1, spread=50), "w_r": trained(16, 16, 3, 3)}
    x, coarse = integers(U8, 1, 8, 12, 10), integers(U8, 1, 5, 6, 5)
    c = rounded_silu(rounded_conv((x - 131.0) / 16, known, "c"), known, "low")
    r = rounded_silu(rounded_conv(c[:, 16:], known, "r", pad=1), known, "mid")
    large = ((coarse - 131.0) / 16).repeat(2, 2).repeat(2, 3)
    parts = [c, rounded(c[:, 16:] + r, 1 / 16, known["low"]), large]
    expected = quantize(4 * np.concatenate(parts, 1), known["mid"])
    kernels = check(text, known, {"x": x, "coarse": coarse}, [expected])
    assert not {"Elementwise", "Quantize", "QuantizedAdd"} & set(kernels)


@pytest.mark.parametrize(("outputs", "group"), [(80, 1), (21, 1), (48, 48)])
def test_an_epilogue_of_floats_ends_in_bytes(check, outputs, group):
    text = f"""(uint8[N,48,9,9] x, float[N,{outputs},9,9] skip) => (y) {{
        x_d = DequantizeLinear(x, s16, mid)
        w_d = DequantizeLinear(w, s256)
        c = Conv<group={group}>(x_d, w_d, bias)
        sum = Add(c, skip)
        f = LeakyRelu<alpha=0.25>(sum)
        y = QuantizeLinear(f, s16, mid)
    }}"""
    known = constants(U8, w=trained(outputs, 48 // group, 1, 1))
    known["bias"] = np.float32(trained(outputs) / 8192)
    x, skip = integers(U8, 2, 48, 9, 9), np.float32(trained(2, outputs, 9, 9) / 16)
    sums = convolve(x - 131.0, known["w"], group=group) / 4096 + channels(known["bias"]) + skip
    expected = quantize(16 * np.where(sums < 0, sums / 4, sums), U8(131))
    kernels = check(text, known, {"x": x, "skip": skip}, [expected])
    assert len([name for name in kernels if name != "Copy"]) == 1


def test_every_target_rounds_alike_at_any_scales(each_target):
    """The terms are so large that rounding each product of a multiply-add would often show."""
    text = f"""(uint8[1,64,40,40] x) => (c_q, y) {{
        x_d = DequantizeLinear(x, tenth, zero)
        w_d = DequantizeLinear(w, large)
        c = Conv(x_d, w_d, bias)  {qdq("c", "tenth", "mid")}
        sum = Add(c_d, x_d)
        y = QuantizeLinear(sum, fifth, mid)
    }}"""
    x = 250 + integers(U8, 1, 64, 40, 40) % 2
    known = {
        "tenth": 0.1,
        "fifth": 0.2,
        "large": 0.03,
        "bias": -0.003 * 127 * 64 * 250.5 + random(64),
    }
    known = {name: np.float32(value) for name, value in known.items()}
    known |= {"zero": U8(0), "mid": U8(131), "w": np.full((64, 64, 1, 1), 127, S8)}
    first, *others = each_target(onnx_model(text, known, opset=20), {"x": x})
    assert len(np.unique(first[0])) > 30
    for outputs in others:
        np.testing.assert_array_equal(outputs, first)


@pytest.mark.parametrize(("dtype", "outputs", "group"), [(U8, 75, 1), (S8, 24, 1), (U8, 40, 40)])
def test_a_residual_of_bytes_joins_the_sums_before_they_are_rounded(check, dtype, outputs, group):
    text = f"""({NAMES[dtype]}[2,40,9,9] x, {NAMES[dtype]}[2,{outputs},9,9] skip) => (y) {{
        x_d = DequantizeLinear(x, s16, mid)
        skip_d = DequantizeLinear(skip, s256, mid)
        w_d = DequantizeLinear(w, s256)
        c = Conv<group={group}, pads=[1,1,1,1]>(x_d, w_d)
        sum = Add(skip_d, c)
        r = Relu(sum)  {qdq("r", "s16", "mid")}
        n = Neg(r_d)
        y = QuantizeLinear(n, s16, mid)
    }}"""
    known = constants(dtype, w=trained(outputs, 40 // group, 3, 3, spread=8))
    x, skip = integers(dtype, 2, 40, 9, 9), integers(dtype, 2, outputs, 9, 9)[::-1]
    mid = float(known["mid"])
    sums = convolve(x - mid, known["w"], group=group, pad=1) / 4096 + (skip - mid) / 256
    expected = quantize(-16 * rounded(np.maximum(sums, 0), 1 / 16, known["mid"]), known["mid"])
    kernels = check(text, known, {"x": x, "skip": skip}, [expected])
    assert len(steps_of(kernels)) == 1
    assert dtype is S8 or "Elementwise" not in kernels


def test_a_bias_that_is_quantised_by_itself_joins_the_product(check):
    text = f"""(uint8[N,M,50] x) => (y) {{
        x_d = DequantizeLinear(x, s16, mid)
        w_d = DequantizeLinear(w, s256)
        p = MatMul(x_d, w_d)  {qdq("p", "s16", "mid")}
        bias_d = DequantizeLinear(bias, s256, low)
        sum = Add(bias_d, p_d)
        y = QuantizeLinear(sum, s16, mid)
    }}"""
    x, known = integers(U8, 2, 9, 50), constants(U8, w=trained(50, 70), bias=integers(U8, 70))
    product = rounded((x - 131.0) @ known["w"] / 4096, 1 / 16, U8(131))
    expected = quantize(16 * (product + (known["bias"] - 5.0) / 256), U8(131))
    assert check(text, known, {"x": x}, [expected]) == ["QuantizedMatMul"]


@pytest.mark.parametrize(("dtype", "axis", "zeros"), [(U8, 1, True), (S8, 2, True), (S8, 0, False)])
def test_a_quantiser_with_a_scale_for_each_channel(check, dtype, axis, zeros):
    x = np.rint(random(3, 21, 130) * 200) / 32  # Many are ties.
    x[0, 0, :4] = [np.inf, -np.inf, 3e30, -3e30]
    size = x.shape[axis]
    scale = np.float32(2.0 ** -(np.arange(size) % 6))
    zero = integers(dtype, size) * dtype(zeros)
    text = f"(float[3,21,130] x) => (y) {{ y = QuantizeLinear<axis={axis}>(x, scale, zero) }}"
    expected = quantize(x / channels(scale, 4 - axis), channels(zero, 4 - axis))
    check(text, {"scale": scale, "zero": zero}, {"x": x}, [expected])
