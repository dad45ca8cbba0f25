"""Weights of 16 or 8 bits stay so in the file, and give the results of their float32 values."""

import numpy as np
import pytest
from dense.narrow_weights import FORMS, assert_as_small_as_its_source, check_stored
from ml_dtypes import bfloat16
from support.models import compile_model, onnx_model, random

NARROW = [form for form in FORMS if form != "float32"]
USUAL = ["float16", "uint8"]


@pytest.mark.parametrize("form", NARROW)
def test_products_of_one_row_a_few_and_many(check, form):
    text = """(float[1,403] a, float[5,403] b, float[M,403] c) => (x, y, z) {
        x = Gemm<transB=1>(a, w, bias)
        t = Transpose(w) p = MatMul(b, t) y = Relu(p)
        z = MatMul(c, t)
    }"""
    feeds = {"a": random(1, 403), "b": random(5, 403), "c": random(50, 403)}
    weights = {"w": FORMS[form]("w", (149, 403), 0)}
    kernels = check_stored(check, text, weights, feeds, {"bias": random(149)})
    assert len(kernels) == 3


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
@pytest.mark.parametrize("rows", [1, 8])
def test_every_short_float_is_widened_exactly(check, dtype, rows):
    codes = np.arange(1 << 16, dtype=np.uint16).view(dtype).reshape(1, -1)
    text = "(float[M,1] x) => (y) { w = Cast<to=1>(codes) y = MatMul(x, w) }"
    expected = np.repeat(codes.astype(np.float32), rows, 0)
    check(text, {"codes": codes}, {"x": np.ones((rows, 1), np.float32)}, [expected], 0)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16])
def test_dequantised_weights_round_to_the_type_of_their_scale(check, dtype):
    """Two equal rows are averaged, since a row of zeros would turn an infinite weight into NaN."""
    scales = np.arange(1 << 16, dtype=np.uint16).view(dtype)[::3]
    codes = np.random.default_rng(0).integers(0, 256, len(scales), np.uint8)
    with np.errstate(all="ignore"):
        values = ((codes - np.float32(99)) * scales.astype(np.float32)).astype(dtype)
    text = """(float[1,2] x) => (y) {
        own = DequantizeLinear(codes, scales, zeros) w = Cast<to=1>(own) y = MatMul(x, w)
    }"""
    stored = {"codes": np.stack([codes] * 2), "scales": scales, "zeros": np.full_like(codes, 99)}
    check(text, stored, {"x": np.full((1, 2), 0.5, np.float32)}, [values[None].astype("f")], 0)


def test_a_model_in_float16_throughout(check):
    text = "(float16[N,200] x) => (y) { p = MatMul(x, w) y = Relu(p) }"
    x, w = random(3, 200).astype("f2"), random(200, 150).astype("f2")
    expected = np.maximum(x.astype("f") @ w.astype("f"), 0).astype("f2")
    check(text, {"w": w}, {"x": x}, [expected], 1e-3)
    assert_as_small_as_its_source()


def batch_norm(channels):
    names = ["gain", "shift", "mean", "variance"]
    return {name: abs(random(channels, seed=i)) + 0.5 for i, name in enumerate(names)}


@pytest.mark.parametrize("form", [*USUAL, "int8 to float16"])
@pytest.mark.parametrize(
    ("shape", "attributes", "kernel"),
    [
        ((80, 96, 3, 3), "pads=[1,1,1,1]", "Winograd"),
        ((94, 48, 3, 2), "group=2, strides=[2,1]", "Conv"),
        ((96, 1, 13, 13), "group=96, pads=[6,6,6,6]", "DepthwiseConv"),
    ],
)
def test_convolutions_take_in_a_batch_norm(check, form, shape, attributes, kernel):
    text = f"""(float[1,96,14,15] x) => (y) {{
        c = Conv<{attributes}>(x, w) n = BatchNormalization(c, gain, shift, mean, variance)
        y = Relu(n)
    }}"""
    x = random(1, 96, 14, 15)
    x[:, :, :3, :6] = 0  # Winograd leaves such tiles to direct sums.
    weights = {"w": FORMS[form]("w", shape, 0)}
    if form == "int8 to float16":
        # Scales that span few bits would pass for small integers, which are never fused.
        stored = weights["w"].stored
        stored["w_s"][0], stored["w_codes"][0], weights["w"].values[0] = 1, stored["w_z"][0], 0
    kernels = check_stored(check, text, weights, {"x": x}, batch_norm(shape[0]), 2e-4)
    [only] = [name for name in kernels if name != "Copy"]
    assert only.startswith(kernel)


@pytest.mark.parametrize("form", USUAL)
@pytest.mark.parametrize("width", [7, 70])
def test_an_expansion_inside_a_depthwise_convolution(check, form, width):
    text = f"""(float[1,120,5,{width}] x) => (y) {{
        e = Conv(x, v) r = Relu(e) y = Conv<group=250, pads=[1,1,1,1]>(r, w)
    }}"""
    weights = {"v": FORMS[form]("v", (250, 120, 1, 1), 0), "w": FORMS[form]("w", (250, 1, 3, 3), 0)}
    assert "ExpandDepthwise" in check_stored(check, text, weights, {"x": random(1, 120, 5, width)})


def test_siblings_are_joined_only_with_their_like(check):
    forms = {"a": "float16", "b": "float16", "c": "uint8", "d": "uint8 per tensor", "e": "int8"}
    products = " ".join(f"{name}x = MatMul(x, {name})" for name in forms)
    text = f"(float[N,200] x) => (ax, bx, cx, dx, ex) {{ {products} }}"
    weights = {name: FORMS[form](name, (200, 104), 1) for name, form in forms.items()}
    kernels = check_stored(check, text, weights, {"x": random(9, 200)})
    assert sum(name.startswith("MatMul") for name in kernels) == 3


# For each: the nodes, the shape of x, and the shape and the channel axis of w.
READERS = {
    "scaled": ("p = MatMul(x, w) y = Div(p, gains)", (3, 200), (200, 128), 1),
    "channels along the depth": ("p = MatMul(x, w) y = Mul(p, gains)", (3, 403), (403, 128), 0),
    "reshaped": ("r = Reshape(w, flat) y = Gemm<transB=1>(x, r)", (3, 200), (64, 2, 200), 0),
    "sliced": (
        "a, b = Split<num_outputs=2, axis=1>(w) p = MatMul(x, a) t = Tanh(x) q = MatMul(t, b)"
        "y = Sub(p, q)",
        (3, 200),
        (200, 160),
        1,
    ),
    "on the left": ("y = MatMul(w, x)", (200, 3), (128, 200), 0),
    "batched": ("y = MatMul(x, w)", (2, 3, 100), (2, 100, 128), 2),
    "element-wise": ("y = Add(x, w)", (200,), (128, 200), 0),
    "input channels": ("y = Conv(x, w)", (1, 64, 5, 5), (48, 64, 3, 3), 1),
    "transposed convolution": (
        "y = ConvTranspose<strides=[2,2]>(x, w)",
        (1, 48, 5, 5),
        (48, 32, 4, 4),
        1,
    ),
}


@pytest.mark.parametrize("form", USUAL)
@pytest.mark.parametrize("reader", READERS)
def test_whatever_reads_them(check, form, reader):
    nodes, x, shape, axis = READERS[reader]
    text = f"(float{list(x)} x) => (y) {{ {nodes} }}"
    others = {"gains": abs(random(128)) + 0.5, "flat": np.array([128, 200])}
    check_stored(check, text, {"w": FORMS[form]("w", shape, axis)}, {"x": random(*x)}, others)


@pytest.mark.parametrize("form", USUAL)
@pytest.mark.parametrize(("op", "gates"), [("LSTM", 4), ("GRU", 3)])
def test_recurrent_layers(check, form, op, gates):
    text = f"""(float[T,2,80] x) => (y) {{
        y = {op}<hidden_size=128, direction="bidirectional">(x, w, r)
    }}"""
    shapes = {"w": (2, gates * 128, 80), "r": (2, gates * 128, 128)}
    weights = {name: FORMS[form](name, shape, 1) for name, shape in shapes.items()}
    check_stored(check, text, weights, {"x": random(3, 2, 80)})


@pytest.mark.parametrize("form", [*USUAL, "int8 to float16"])
@pytest.mark.parametrize("axis", [0, 1])
def test_embeddings_and_slices_of_a_table(check, form, axis):
    text = """(int64[B,N] ids) => (rows, columns, first) {
        rows = Gather(w, ids)
        columns = Gather<axis=1>(w, ids)
        count = Shape<start=1>(ids) first = Slice(w, start, count)
    }"""
    weights, ids = {"w": FORMS[form]("w", (300, 200), axis)}, np.array([[0, 199, -1], [5, 5, -200]])
    check_stored(check, text, weights, {"ids": ids}, {"start": np.array([0])}, tolerance=0)


@pytest.mark.parametrize("scaling", ["w = Div(c, a)", "d = Mul(c, b) w = Mul(d, a)"])
def test_a_table_has_the_very_numbers_that_the_model_computes(check, scaling):
    """41 times the reciprocal of 41 is less than 1."""
    text = f"(int64[N] ids) => (y) {{ c = Cast<to=1>(codes) {scaling} y = Gather(w, ids) }}"
    codes = np.arange(80 * 256).astype(np.uint8).reshape(80, 256)
    stored = {"codes": codes, "a": np.float32(41), "b": np.float32(1 / 41)}
    check(text, stored, {"ids": np.array([3, -1])}, tolerance=0)


def test_many_small_weights():
    weights = [FORMS["float16"](f"w{i}", (40 + i, 41 + i)) for i in range(7, 23)]
    nodes = " ".join(f"{w.nodes} x{i + 1} = MatMul(x{i}, w{i})" for i, w in enumerate(weights, 7))
    stored = {name: array for w in weights for name, array in w.stored.items()}
    compile_model(onnx_model(f"(float[1,47] x7) => (x23) {{ {nodes} }}", stored))
    # Panels are padded, but float32 would be twice the source.
    assert_as_small_as_its_source(1.3)
