"""Float16 tensors stay float32 between nodes, as models that were converted to float16 need."""

from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest
from ops.against_onnxruntime import Fixed, run_node
from support.models import assert_outputs, compile_model, onnx_model, random

X = np.float16([[800, 0, 8, -8, 16, -16, 32, -32]])
WIDE = X.astype(np.float32)
CONSTANTS = {
    "two": np.float16(2),
    "eye": np.eye(8, dtype=np.float16),
    "order": np.arange(8),
    "flat": np.array([8]),
    "row": np.array([1, -1]),
    "zero": np.array([0]),
    "most": np.array([99]),
    "yes": np.array(True),
}


def run(nodes, *flags, x=X):
    model = onnx_model(f"(float16[N, 8] x) => (y) {{ {nodes} }}", CONSTANTS, opset=17)
    return compile_model(model, *flags).run({"x": x})


def test_a_layer_norm_whose_squares_overflow():
    nodes = """mean = ReduceMean<axes = [-1]>(x)  centred = Sub(x, mean)
        squares = Pow(centred, two)  variance = ReduceMean<axes = [-1]>(squares)
        root = Sqrt(variance)  y = Div(centred, root)"""
    assert_outputs(run(nodes), [np.float16((WIDE - WIDE.mean()) / WIDE.std())], rtol=1e-3)


@pytest.mark.parametrize(
    "between",
    [
        "a = Reshape(s, flat)  t = Reshape(a, row)",
        "a = Transpose(s)  t = Transpose(a)",
        "a = Concat<axis = 0>(s, x)  t = Gather(a, zero)",
        "a, b = Split<axis = 1>(s)  t = Concat<axis = 1>(a, b)",
        "t = Gather<axis = 1>(s, order)",
        "t = Slice(s, zero, most)",
        "t = Where(yes, s, x)",
        "t = MatMul(s, eye)",
        "t = Gemm<alpha = 1.0>(s, eye)",
        "t = LeakyRelu(s)",
        "t = Sum(s)",
        "t = Max(s, s)",
        "t = ReduceSum(s, zero)",
        "t = CumSum(s, zero)",
        "t = Cast<to = 10>(s)",
    ],
)
def test_a_large_value_passes_through(between):
    assert_outputs(run(f"s = Mul(x, x)  {between}  y = Sqrt(t)"), [np.abs(X)], rtol=0)


def test_a_cast_to_float32_sees_the_wide_value():
    assert_outputs(run("s = Mul(x, x)  y = Cast<to = 1>(s)"), [WIDE**2], rtol=0)


@pytest.mark.parametrize("cast", ["Cast<to = 10>(f)", "CastLike(f, x)"])
def test_a_cast_to_float16_rounds(cast):
    (y,) = run(f"s = Mul(x, x)  f = Cast<to = 1>(s)  h = {cast}  y = Sqrt(h)")
    assert y.tolist() == [[np.inf, *np.abs(X[0, 1:])]]


@pytest.mark.parametrize("length", [4, 3000])
def test_constants_stay_wide_too(length):
    """The angles of a rotary embedding, for a fixed length."""
    positions = np.linspace(1000, 2000, length).astype(np.float16)[:, None]
    rates = np.float16([0.73, 0.31])
    text = "(float16[2] x) => (y) { a = Mul(positions, rates)  c = Cos(a)  y = Mul(c, x) }"
    model = compile_model(onnx_model(text, {"positions": positions, "rates": rates}))
    expected = np.cos(positions.astype(np.float32) * rates).astype(np.float16)
    assert_outputs(model.run({"x": np.ones(2, np.float16)}), [expected], atol=1e-3)


@pytest.mark.parametrize("reader", ["MatMul(x, w)", "Add(x, w)"])
def test_arithmetic_on_a_large_weight_stays_wide(reader):
    """Weight normalisation, whose squares are too small for float16."""
    v, x = np.float16(random(64, 64) / 9000), np.float16(random(64, 64, seed=1))
    text = f"""(float16[64, 64] x) => (y) {{
        s = Mul(v, v)  n = ReduceSum(s, zero)  r = Sqrt(n)  w = Div(v, r)  y = {reader} }}"""
    model = onnx_model(text, {"v": v, "zero": np.array([0])})
    w = v / np.linalg.norm(v.astype(np.float32), axis=0)
    expected = np.float16(x @ w if "MatMul" in reader else x + w)
    assert_outputs(compile_model(model).run({"x": x}), [expected], rtol=1e-3)


def test_is_inf_finds_what_would_overflow():
    text = "(float16[N] x, float16[N] more) => (y) { s = Add(x, more)  y = IsInf(s) }"
    x, more = np.float16([65504, 65504, -65504, np.inf, np.nan]), np.float16([15, 16, -16, 0, 0])
    (y,) = compile_model(onnx_model(text, opset=20)).run({"x": x, "more": more})
    assert y.tolist() == [False, True, True, True, False]


def test_a_numpy_body_is_given_float16_numbers():
    Path("less.py").write_text(
        dedent("""
            from ge.custom_op import register_op, register_op_body
            from ge.runtime import TensorDesc

            @register_op(op_type="LessOne")
            def shapes(x: TensorDesc) -> TensorDesc:
                return TensorDesc(x.shape, x.data_type)

            @register_op_body(op_type="LessOne")
            def body(x):
                return x - 1
        """)
    )
    x = np.float16(1 + random(4, 8) / 99)
    outputs = run("s = Mul(x, x)  y = example.LessOne(s)", "--py_op_path=less.py", x=x)
    assert_outputs(outputs, [x * x - 1], rtol=0, atol=0)


def test_a_subgraph_keeps_its_own_tensors_wide():
    nodes = """n = Size(x)  some = Cast<to = 9>(n)
        y = If(some) <then_branch = t () => (a) {
            s = Mul(x, x)  m = ReduceMax<axes = [0]>(s)  a = Sqrt(m) },
        else_branch = e () => (b) { b = Neg(x) }>"""
    assert_outputs(run(nodes), [np.abs(X)], rtol=0)


ROWS = np.float16([[[1, 3, 1, 3.002], [0, 8, 0, 8]]])
GAIN = Fixed(np.ones(4), np.float16)
EXACT = ROWS.astype(np.float32)
MEAN = EXACT.mean(-1, keepdims=True)
INVERSE = 1 / EXACT.std(-1, keepdims=True)
INVERSE_RMS = (EXACT**2).mean(-1, keepdims=True) ** -0.5


@pytest.mark.parametrize(
    ("op", "inputs", "expected"),
    [
        ("LayerNormalization", [ROWS, GAIN], [MEAN, INVERSE]),
        ("SimplifiedLayerNormalization", [ROWS, GAIN], [INVERSE_RMS]),
        ("com.microsoft:SkipLayerNormalization", [ROWS, 0 * ROWS, GAIN], [MEAN, INVERSE]),
        ("com.microsoft:SkipLayerNormalization", [ROWS, 0 * ROWS, GAIN.array], [MEAN, INVERSE]),
        ("com.microsoft:SkipSimplifiedLayerNormalization", [ROWS, 0 * ROWS, GAIN],
         [0 * MEAN, INVERSE_RMS]),
    ],
)  # fmt: skip
def test_statistics_are_float32(op, inputs, expected):
    outputs = run_node(op, inputs, outputs=1 + len(expected), epsilon=0.0)
    assert_outputs(outputs[1:], expected, rtol=1e-6, atol=0)
