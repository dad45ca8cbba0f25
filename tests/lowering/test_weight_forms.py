"""No rewrite makes a file hold a weight twice, and the usual case keeps its fusions."""

import numpy as np
import pytest
from lowering.checking import build
from pass_engine.pass_files import counts
from support.models import onnx_model, random

SIZE = 64
WEIGHTS = {name: random(SIZE, SIZE, seed=seed) / 8 for seed, name in enumerate("abc")}
# Exporters' names say that `r` is as long as `x`; runs where it is not take the general block.
INPUTS = f"float[N,{SIZE}] x, float[N,{SIZE}] r, bool flag"
RUNS = [
    {"x": random(rows, SIZE), "r": random(other, SIZE, seed=1), "flag": np.array(flag)}
    for rows, other, flag in [(3, 3, True), (3, 3, False), (1, 3, True), (3, 1, False)]
]


def branches(then, otherwise):
    return f"""y = If(flag) <then_branch = t () => (o) {{ {then} }},
                             else_branch = e () => (o) {{ {otherwise} }}>"""


def siblings(first, second):
    return f"p = MatMul(x, {first})  q = MatMul(x, {second})  o = Sub(p, q)"


# The Expand is idle in the usual block alone.
WIDE = "shape = Shape(r)  wide = Expand({}, shape)"


@pytest.mark.parametrize(
    ("body", "joins", "scales"),
    [
        ("p = MatMul(x, a)  t = Add(p, r)  q = MatMul(x, b)  u = Add(q, r)  y = Sub(t, u)", 0, 0),
        (f"{WIDE.format('x')}  p = MatMul(x, a)  q = MatMul(wide, b)  t = Add(q, bias)  "
         "y = Sub(p, t)", 1, 0),
        (f"p = MatMul(x, a)  {WIDE.format('p')}  y = Mul(wide, gain)", 0, 1),
        (branches(siblings("a", "b"), siblings("a", "c")), 0, 0),
        (branches(siblings("a", "b"), siblings("b", "a")), 2, 0),
        (branches("p = MatMul(x, a)  o = Mul(p, gain)", "o = MatMul(x, a)"), 0, 0),
        (f"{siblings('a', 'b')}  y = MatMul(o, a)", 0, 0),
        (f"{siblings('a', 'b')}  t = MatMul(x, c)  u = Sub(o, t)  y = MatMul(u, c)", 1, 0),
        ("p = MatMul(x, a)  t = Mul(p, gain)  q = MatMul(t, a)  y = Mul(q, bias)", 0, 0),
        ("p = MatMul(x, a)  t = Mul(p, gain)  q = MatMul(t, a)  y = Mul(q, gain)", 0, 2),
    ],
)  # fmt: skip
def test_each_weight_is_stored_once(body, joins, scales):
    vectors = {"gain": random(SIZE), "bias": random(SIZE, seed=1)}
    model = onnx_model(f"({INPUTS}) => (y) {{ {body} }}", WEIGHTS | vectors)
    built = build(model, *RUNS, atol=1e-4)
    read = sum(weight.nbytes for name, weight in WEIGHTS.items() if f", {name})" in body)
    assert read <= built.weight_bytes < read + WEIGHTS["a"].nbytes / 4
    assert (counts()["JoinSiblings"][1], counts()["FoldScales"][1]) == (joins, scales)


@pytest.mark.parametrize(("size", "gain"), [(1e-30, 1e11), (1e33, 2e-12)])
def test_scales_that_are_extreme_together_do_not_all_reach_the_weights(size, gain):
    scales = "  ".join(f"p{i + 1} = Mul(p{i}, gain)" for i in range(4))
    text = f"(float[2,{SIZE}] x) => (p4) {{ p0 = MatMul(x, a)  {scales} }}"
    model = onnx_model(text, {"a": WEIGHTS["a"], "gain": np.float32(gain)})
    x = random(2, SIZE)
    (y,) = build(model).model.run({"x": x * np.float32(size)})
    np.testing.assert_allclose(y / (size * gain**4), x @ WEIGHTS["a"], atol=1e-4)


def test_both_blocks_multiply_the_same_bytes():
    body = f"""q = QuantizeLinear(x, scale, zero)  f = DequantizeLinear(q, scale, zero)
        {WIDE.format("f")}  w = DequantizeLinear(codes, scale)  y = MatMul(wide, w)"""
    codes = (WEIGHTS["a"] * 200).clip(-127, 127).astype(np.int8)
    weights = {"codes": codes, "scale": np.float32(1 / 32), "zero": np.uint8(128)}
    built = build(onnx_model(f"({INPUTS}) => (y) {{ {body} }}", weights), *RUNS)
    assert built.weight_bytes < 1.5 * codes.nbytes
    assert counts()["FuseQuantizedProducts"] == (1, 1)


@pytest.mark.parametrize(("gain", "folds"), [("gain", 2), ("variance", 0)])
def test_branches_fold_a_batch_norm_only_if_they_agree(gain, folds):
    layer = "c = Conv(x, w)  n = BatchNormalization(c, {}, gain, gain, variance)  o = {}(n)"
    body = branches(layer.format("gain", "Relu"), layer.format(gain, "Tanh"))
    filters = WEIGHTS["a"].reshape(SIZE, SIZE, 1, 1)
    weights = {"w": filters, "gain": random(SIZE), "variance": 1 + abs(random(SIZE))}
    model = onnx_model(f"(float[1,{SIZE},2,2] x, bool flag) => (y) {{ {body} }}", weights)
    runs = [{"x": random(1, SIZE, 2, 2), "flag": np.array(flag)} for flag in (True, False)]
    assert build(model, *runs).weight_bytes < 1.25 * filters.nbytes
    assert counts()["BatchNormFolding"][1] == folds
