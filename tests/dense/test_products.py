"""Matrix products, softmax and norms against NumPy in float64, at sizes that fill no tile."""

import numpy as np
import pytest
from support.models import random

# Rows, depth and columns: each height and width of tile, and several blocks along every axis.
SIZES = [
    *((rows, 5 + rows, 7 * rows + 1) for rows in range(1, 14)),
    (1, 5000, 150), (1, 1, 1), (2, 3, 64), (450, 37, 24), (31, 700, 300), (230, 300, 9),
    (0, 4, 5), (4, 0, 5), (4, 0, 40), (4, 5, 0),
]  # fmt: skip


def weights_for(depth, columns):
    return random(depth, columns, seed=1) / np.float32(max(depth, 1) ** 0.5)


@pytest.mark.parametrize("constant", [True, False])
def test_products_with_bias_residual_and_relu(check, constant):
    body, weights, feeds, expected = [], {}, {}, []
    for i, (rows, depth, columns) in enumerate(SIZES):
        x, w = random(rows, depth), weights_for(depth, columns)
        bias, skip = random(columns), random(rows, columns, seed=2)
        feeds |= {f"x{i}": x, f"skip{i}": skip}
        (weights if constant else feeds)[f"w{i}"] = w
        weights[f"b{i}"] = bias
        body.append(f"p{i} = Gemm(x{i}, w{i}, b{i}) s{i} = Add(p{i}, skip{i}) y{i} = Relu(s{i})")
        expected.append(np.maximum(x.astype(float) @ w + bias + skip, 0).astype(np.float32))
    inputs = ", ".join(f"float{list(x.shape)} {name}" for name, x in feeds.items())
    outputs = ", ".join(f"y{i}" for i in range(len(SIZES)))
    kernels = check(f"({inputs}) => ({outputs}) {{ {' '.join(body)} }}", weights, feeds, expected)
    assert set(kernels) == {"MatMul"}


def test_batches_broadcast_and_operands_may_be_transposed(check):
    text = """(float[A,1,21,9] a, float[B,35,21] b, float[9,21] c) => (y, z) {
        at = Transpose<perm=[0,1,3,2]>(a)
        bt = Transpose<perm=[0,2,1]>(b)
        y = MatMul(at, bt)
        z = Gemm<transA=1, transB=1>(c, w)
    }"""
    feeds = {"a": random(2, 1, 21, 9), "b": random(3, 35, 21), "c": random(9, 21)}
    assert check(text, {"w": random(19, 9)}, feeds) == ["MatMul", "MatMul"]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("double", np.float64), ("int32", np.int32), ("int64", np.int64), ("uint64", np.uint64)],
)
def test_other_types_keep_their_precision(check, name, dtype):
    a, b = ((abs(random(*dims)) * 3000).astype(dtype) for dims in [(2, 5, 11), (11, 7)])
    text = f"({name}[2,5,11] a, {name}[11,7] b) => (y) {{ y = MatMul(a, b) }}"
    check(text, {}, {"a": a, "b": b}, [a @ b], tolerance=1e-13)


@pytest.mark.parametrize("constant", [True, False])
@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1, 200), (7, 33, 21), (50, 1800, 70)])
def test_quantised_products_are_exact(check, constant, rows, depth, columns):
    generator = np.random.default_rng(depth)
    a = generator.integers(0, 256, (2, rows, depth), np.uint8)
    b = generator.integers(-128, 128, (depth, columns), np.int8)
    zeros = {"a_zero": np.uint8(3), "b_zero": b[0]}
    inputs = "uint8[N,M,K] a" if constant else f"uint8[N,M,K] a, int8[L,{columns}] b"
    text = f"({inputs}) => (y) {{ y = MatMulInteger(a, b, a_zero, b_zero) }}"
    weights, feeds = (zeros | {"b": b}, {"a": a}) if constant else (zeros, {"a": a, "b": b})
    expected = (a.astype(np.int32) - 3) @ (b.astype(np.int32) - b[0])
    kernel = "QuantizedMatMul" if constant and depth % 2 == 0 else "MatMulInt16"
    assert kernel in check(text, weights, feeds, [expected])


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("name", "dtype", "tolerance"), [("float", np.float32, 2e-5), ("double", np.float64, 1e-12)]
)
@pytest.mark.parametrize("width", [1, 7, 16, 77, 9001])
def test_softmax_and_layer_norm(check, name, dtype, tolerance, width):
    stash = 11 if name == "double" else 1
    text = f"""({name}[R,W] x, {name}[W] gain) => (p, n) {{
        p = Softmax(x)
        n = LayerNormalization<epsilon=0.5, stash_type={stash}>(x, gain, gain)
    }}"""
    x, gain = (10 + 3 * random(5, width)).astype(dtype), random(width).astype(dtype)
    x[1, -1], x[2, 0] = np.nan, -np.inf
    with np.errstate(all="ignore"):
        wide = x.astype(float)
        centred = wide - wide.mean(-1, keepdims=True)
        normed = centred / np.sqrt((centred**2).mean(-1, keepdims=True) + 0.5) * gain + gain
        expected = [softmax(wide).astype(dtype), normed.astype(dtype)]
    check(text, {}, {"x": x, "gain": gain}, expected, tolerance)
