"""The general kernels against NumPy, at the edges of each type and at sizes that use threads."""

import numpy as np
import onnx
import pytest
from support.models import assert_outputs, compile_model, onnx_model, onnxruntime_outputs, random

INTEGERS = [f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]]
FLOATS = ["float16", "float32", "float64"]
ONNX_NAMES = {"float32": "float", "float64": "double"}

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def edge_values(dtype):
    if dtype in FLOATS:
        limits = np.finfo(dtype)
        return np.array(
            [0, 1, -1, 2, 0.5, -2.5, 7, limits.max, limits.tiny, np.inf, -np.inf, np.nan], dtype
        )
    if dtype == "bool":
        return np.array([False, True])
    limits = np.iinfo(dtype)
    return np.concatenate(
        [
            np.array([0, 1, -1, 2, -3, 7, 100]).astype(dtype),
            np.array([limits.min, limits.max], dtype),
        ]
    )


def type_text(array):
    """Sizes are left open, but for the small ones that count axes."""
    dims = ",".join(str(size) if size <= 2 else "?" for size in array.shape)
    return f"{ONNX_NAMES.get(array.dtype.name, array.dtype.name)}[{dims}]"


def check(feeds, expected, weights=None, **tolerances):
    """`expected` maps the text of a node, less its outputs, to its value or a tuple of values."""
    inputs = ", ".join(f"{type_text(x)} {name}" for name, x in feeds.items())
    nodes, wanted = [], {}
    for node, values in expected.items():
        named = {
            f"y{len(nodes)}_{i}": value
            for i, value in enumerate(values if isinstance(values, tuple) else [values])
        }
        nodes.append(f"{', '.join(named)} = {node}")
        wanted |= {name: (node, value) for name, value in named.items()}
    model = compile_model(
        onnx_model(
            f"({inputs}) => ({', '.join(wanted)}) {{ {' '.join(nodes)} }}", weights, opset=20
        )
    )
    for actual, (node, value) in zip(model.run(feeds), wanted.values(), strict=True):
        print(node)  # Shown if it fails.
        assert_outputs([actual], [value], **tolerances)


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_arithmetic_on_edge_values(dtype):
    a, b = edge_values(dtype)[:, None], edge_values(dtype)[None]
    expected = {
        "Add(a, b)": a + b,
        "Sub(a, b)": a - b,
        "Mul(a, b)": a * b,
        "Max(a, b)": np.maximum(a, b),
        "Min(a, b)": np.minimum(a, b),
        "Mod<fmod=1>(a, b)": np.fmod(a, b),
        "Less(a, b)": a < b,
        "GreaterOrEqual(a, b)": a >= b,
        "Equal(a, b)": a == b,
        "Abs(a)": np.abs(a),
        "Sign(a)": np.sign(a),
    }
    if dtype in FLOATS:
        expected |= {
            "Div(a, b)": a / b,
            "Pow(a, b)": a**b,
            "Relu(a)": np.maximum(a, 0),
            "Round(a)": np.rint(a),
        }
    else:
        expected |= {
            "Div(a, b)": (a - np.fmod(a, b)) // b,
            "Mod(a, b)": a % b,
            "BitwiseXor(a, b)": a ^ b,
            "BitwiseNot(a)": ~a,
        }
    if dtype.startswith("u"):
        expected |= {
            'BitShift<direction="LEFT">(a, b)': a << b,
            'BitShift<direction="RIGHT">(a, b)': a >> b,
        }
    check({"a": a, "b": b}, expected, rtol=1e-3 if dtype == "float16" else 1e-6, atol=0)


@pytest.mark.parametrize("source", ["bool", *INTEGERS, *FLOATS])
def test_casts(source):
    x = edge_values(source)
    in_range = np.array([0, 0.9, 1.5, 100.25, 127], source)
    expected = {}
    for target in ["bool", *INTEGERS, *FLOATS]:
        number = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(target))
        # ONNX leaves a float that is beyond an integer type undefined.
        name, values = (
            ("in_range", in_range) if source in FLOATS and target in INTEGERS else ("x", x)
        )
        expected[f"Cast<to={number}>({name})"] = values.astype(target)
    check({"x": x, "in_range": in_range}, expected, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", ["float32", "float64", "int32", "uint8"])
def test_reductions_and_sorting(dtype):
    x = np.random.default_rng(0).integers(0, 50, (70, 3, 333)).astype(dtype)
    order = np.argsort(-x.astype(int), axis=0, kind="stable")[:5]
    values, first, inverse, counts = np.unique(
        x, return_index=True, return_inverse=True, return_counts=True
    )
    expected = {
        "ReduceSum(x, outer)": x.sum((0, 2), dtype, keepdims=True),
        "ReduceMin(x, outer)": x.min((0, 2), keepdims=True),
        "ArgMax<axis=2, keepdims=0>(x)": x.argmax(2),
        "ArgMin<axis=0, keepdims=0, select_last_index=1>(x)": 69 - x[::-1].argmin(0),
        "CumSum(x, zero)": x.cumsum(0, dtype),
        "TopK<axis=0>(x, five)": (np.take_along_axis(x, order, 0), order),
        "Unique(x)": (values, first, inverse.ravel(), counts),
        "NonZero(x)": np.array(np.nonzero(x)),
    }
    check({"x": x}, expected, {"outer": [0, 2], "zero": 0, "five": [5]})


def test_nan_passes_through_reductions():
    x = random(40, 100)
    x[3, 5] = x[20, 99] = np.nan
    expected = {
        "ReduceMax<keepdims=0>(x, first)": x.max(0),
        "ReduceMin<keepdims=0>(x, second)": x.min(1),
        "ArgMin<axis=1, keepdims=0>(x)": x.argmin(1),
    }
    check({"x": x}, expected, {"first": [0], "second": [1]})


@pytest.mark.parametrize("axis", [0, 1])
def test_searches_among_ties_infinities_and_nan(axis):
    x = random(1100, 203).round(1)
    x[5, 7] = x[900, 7] = x[5, 100] = np.nan
    x[:, 9], x[11], x[40, 50] = -np.inf, 0, np.inf
    last = x.shape[axis] - 1
    # NaN is above all, and of equal values the first wins.
    keys = np.nan_to_num(x.astype(float), nan=1e300, posinf=1e200, neginf=-1e200)
    down, up = (np.argsort(k, axis, kind="stable").take(range(6), axis) for k in (-keys, keys))
    expected = {
        f"ArgMax<axis={axis}, keepdims=0>(x)": x.argmax(axis),
        f"ArgMin<axis={axis}, keepdims=0>(x)": x.argmin(axis),
        f"ArgMax<axis={axis}, keepdims=0, select_last_index=1>(x)": (
            last - np.flip(x, axis).argmax(axis)
        ),
        f"TopK<axis={axis}>(x, six)": (np.take_along_axis(x, down, axis), down),
        f"TopK<axis={axis}, largest=0>(x, six)": (np.take_along_axis(x, up, axis), up),
        "CumSum(x, along)": x.cumsum(axis, float).astype(np.float32),
    }
    check({"x": x}, expected, {"six": [6], "along": axis})


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
def test_transposes_of_matrices_and_colour_images(dtype):
    generator = np.random.default_rng(0)
    shapes = {"matrix": (83, 150), "pixels": (21, 37, 3), "planes": (3, 21, 37)}
    x = {name: generator.integers(0, 256, shape).astype(dtype) for name, shape in shapes.items()}
    expected = {
        "Transpose(matrix)": x["matrix"].T,
        "Transpose<perm=[2,0,1]>(pixels)": x["pixels"].transpose(2, 0, 1),
        "Transpose<perm=[1,2,0]>(planes)": x["planes"].transpose(1, 2, 0),
    }
    check(x, expected)


def test_long_sums_stay_accurate():
    x = np.full((500_000, 8), 0.1, np.float32)
    expected = {"ReduceMean<keepdims=0>(x)": x[0, 0], "ReduceMean<keepdims=0>(x, first)": x[0]}
    check({"x": x}, expected, {"first": [0]}, rtol=1e-6, atol=0)


def test_gather_and_scatter():
    x, updates = random(300, 200), random(300, 150)
    ids = np.random.default_rng(0).integers(-200, 200, updates.shape, np.int32)
    pairs = ids.reshape(-1, 2).astype(np.int64)
    added, largest = x.copy(), x.copy()
    np.add.at(added, (np.arange(300)[:, None], ids), updates)
    np.maximum.at(largest, ids[:, 0], x)
    expected = {
        "Gather(x, few)": x[ids[:3]],
        "Gather<axis=1>(x, few)": x[:, ids[:3]],
        "GatherElements<axis=1>(x, ids)": np.take_along_axis(x, ids, 1),
        "GatherND(x, pairs)": x[pairs[:, 0], pairs[:, 1]],
        'ScatterElements<axis=1, reduction="add">(x, ids, updates)': added,
        'ScatterND<reduction="max">(x, rows, x)': largest,
    }
    rows = ids[:, :1].astype(np.int64)
    check(
        {"x": x, "ids": ids, "few": ids[:3], "pairs": pairs, "rows": rows, "updates": updates},
        expected,
    )


@pytest.mark.parametrize("centered", [0, 1])
def test_non_maximum_suppression(centered):
    text = f"""(float[B,N,4] boxes, float[B,C,N] scores, int64[1] limit) => (y) {{
        y = NonMaxSuppression<center_point_box={centered}>(boxes, scores, limit, overlap, floor)
    }}"""
    source = onnx_model(text, {"overlap": np.float32([0.3]), "floor": np.float32([-1])})
    model = compile_model(source)
    for count, limit in [(200, 10), (200, 1 << 62), (5, 0)]:
        feeds = {
            "boxes": abs(random(2, count, 4)),
            "scores": random(2, 3, count).round(1),
            "limit": np.array([limit]),
        }
        reference = feeds | {"limit": np.array([min(limit, count)])}
        assert_outputs(model.run(feeds), onnxruntime_outputs(source, reference))
