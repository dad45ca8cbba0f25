"""Floats of 8 bits or fewer, inside a model whose inputs and outputs are wider."""

from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.models import (
    assert_outputs,
    compile_model,
    onnx_model,
    onnxruntime_outputs,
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
    model, feeds = onnx_model(text, weights, opset=21), {"x": random(3, 256)}
    expected = onnxruntime_outputs(model, feeds)
    assert_outputs(compile_model(model).run(feeds), expected, atol=1e-4)
    assert Path("model.om").stat().st_size < 2.5 * weights["stored"].size


def test_an_output_of_8_bits_is_refused():
    text = "(float[2] x) => (float8e5m2[2] y) { y = Cast<to = 19>(x) }"
    path = save(onnx_model(text, opset=21))
    assert "float8e5m2" in atc(f"--model={path}", "--output=m", status=255)
