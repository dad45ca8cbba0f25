"""Floats of 8 bits or fewer, inside a model whose inputs and outputs are wider."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from lowering.checking import build
from support.models import (
    assert_outputs,
    compile_model,
    onnx_model,
    random,
    save,
)
from support.programs import atc

FLOAT8 = [
    ml_dtypes.float8_e4m3fn,
    ml_dtypes.float8_e4m3fnuz,
    ml_dtypes.float8_e5m2,
    ml_dtypes.float8_e5m2fnuz,
]


def number_of(dtype):
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def all_values(dtype):
    return np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)


@pytest.mark.parametrize("dtype", [*FLOAT8, ml_dtypes.float4_e2m1fn, ml_dtypes.float8_e8m0fnu])
def test_every_code_is_read(dtype):
    text = "(int64[N] at) => (y) { picked = Gather(table, at)  y = Cast<to = 1>(picked) }"
    table = all_values(dtype)
    model = compile_model(onnx_model(text, {"table": table}, opset=24))
    outputs = model.run({"at": np.arange(len(table))})
    assert_outputs(outputs, [table.astype(np.float32)], rtol=0, atol=0)


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("dtype", FLOAT8)
def test_a_cast_rounds_to_the_nearest_even(dtype, saturate):
    values = np.unique(all_values(dtype).astype(np.float32))
    values = values[np.isfinite(values)]
    ties = (values[1:] + values[:-1]) / 2
    beyond = values[-1] * np.float32([1.01, 1.2, -1.2, 100, np.inf, np.nan])
    x = np.concatenate([values, ties, ties * 1.001, ties * 0.999, beyond])
    text = f"""(float[N] x) => (y) {{
        small = Cast<to = {number_of(dtype)}, saturate = {saturate}>(x)
        y = Cast<to = 1>(small) }}"""
    expected = (x.clip(values[0], values[-1]) if saturate else x).astype(dtype).astype(np.float32)
    outputs = compile_model(onnx_model(text, opset=24)).run({"x": x})
    assert_outputs(outputs, [expected], rtol=0, atol=0)


@pytest.mark.parametrize("dtype", FLOAT8)
def test_quantised_weights_and_activations(dtype):
    text = """(float[N, 256] x) => (y) {
        q = QuantizeLinear(x, scale, zero)  a = DequantizeLinear(q, scale, zero)
        w = DequantizeLinear<axis = 1>(stored, scales, zeros)  y = MatMul(a, w) }"""
    weights = {
        "scale": np.float32(0.01),
        "zero": np.zeros((), dtype),
        "stored": (random(256, 128) * 9).astype(dtype),
        "scales": random(128) / 99,
        "zeros": np.zeros(128, dtype),
    }
    built = build(onnx_model(text, weights, opset=21), {"x": random(3, 256)}, atol=1e-4)
    assert built.weight_bytes < 1.15 * weights["stored"].size


def finite_weights(dtype, *shape):
    values = all_values(dtype)
    values = values[np.isfinite(values.astype(np.float32))]
    return np.random.default_rng(0).choice(values, shape)


# Each has the weights [256, 256] and x [N, 256], with what NumPy makes of them.
READERS = {
    "product": ("y = MatMul(x, w)", lambda x, w: x @ w),
    "transposed product": ("y = Gemm<transB = 1>(x, w)", lambda x, w: x @ w.T),
    "embedding": (
        "at = ArgMax<axis = 1>(x)  y = Gather(w, at)",
        lambda x, w: w[x.argmax(1)[:, None]],
    ),
    "tied embedding": (
        """at = ArgMax<axis = 1, keepdims = 0>(x)  e = Gather(w, at)
        p = Gemm<transB = 1>(x, w)  y = Max(e, p)""",
        lambda x, w: np.maximum(w[x.argmax(1)], x @ w.T),
    ),
    "factor": ("most = ReduceMax(x)  y = Mul(w, most)", lambda x, w: w),
}


@pytest.mark.parametrize("reader", READERS)
@pytest.mark.parametrize(
    ("dtype", "scale_type"),
    [
        *((dtype, np.float32) for dtype in [*FLOAT8, ml_dtypes.float4_e2m1fn]),
        (FLOAT8[0], np.float16),
        (FLOAT8[3], ml_dtypes.bfloat16),
    ],
)
def test_a_weight_takes_one_byte_and_keeps_its_value(dtype, scale_type, reader):
    nodes, reference = READERS[reader]
    text = f"""(float[N, 256] x) => (y) {{
        scaled = DequantizeLinear<axis = 0>(stored, scales)  w = Cast<to = 1>(scaled)  {nodes} }}"""
    stored = finite_weights(dtype, 256, 256)
    scales = np.linspace(0.1, 0.9, 256).astype(scale_type)
    model, _, weight_bytes = build(onnx_model(text, {"stored": stored, "scales": scales}, opset=24))
    assert weight_bytes < 1.15 * stored.size
    w = (stored.astype(np.float32) * scales.astype(np.float32)[:, None]).astype(scale_type)
    # With a single 1 in each row, no sum rounds.
    for x in (np.eye(256, dtype=np.float32), np.eye(1, 256, 7, np.float32)):
        assert_outputs(model.run({"x": x}), [reference(x, w.astype(np.float32))], rtol=0, atol=0)


def test_filters_and_joined_products_take_one_byte():
    text = """(float[1, 64, 8, 8] x) => (y, z) {
        filter = DequantizeLinear(f, scale)  u = DequantizeLinear(a, scale)
        v = DequantizeLinear(b, scale)  w = DequantizeLinear(c, scale)
        y = Conv<pads = [1, 1, 1, 1]>(x, filter)  rows = Flatten<axis = 2>(x)
        p = MatMul(rows, u)  q = MatMul(rows, v)  r = MatMul(rows, w)  z = Sum(p, q, r) }"""
    weights = {
        "f": random(64, 64, 3, 3).astype(FLOAT8[0]),
        "a": random(64, 512).astype(FLOAT8[0]),
        "b": random(64, 512, seed=1).astype(FLOAT8[0]),
        "c": random(64, 512, seed=2).astype(FLOAT8[2]),
        "scale": np.float32(0.03),
    }
    built = build(onnx_model(text, weights, opset=21), {"x": random(1, 64, 8, 8)}, atol=1e-4)
    assert built.weight_bytes < 1.15 * sum(weight.size for weight in weights.values())


def test_an_output_of_8_bits_is_refused():
    text = "(float[2] x) => (float8e5m2[2] y) { y = Cast<to = 19>(x) }"
    path = save(onnx_model(text, opset=21))
    assert "float8e5m2" in atc(f"--model={path}", "--output=m", status=255)
