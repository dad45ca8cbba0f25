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


def check(feeds, expected, weights=None, before="", **tolerances):
    """`expected` maps the text of a node, less its outputs, to its value or a tuple of values.
    `before` has whole nodes, which those may read."""
    inputs = ", ".join(f"{type_text(x)} {name}" for name, x in feeds.items())
    nodes, wanted = [before], {}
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


@pytest.mark.parametrize("dtype", ["float64", "int64", "uint64"])
@pytest.mark.parametrize("length", [15, 16, 47, 1003])
def test_sums_of_64_bits_keep_them_all(dtype, length):
    # The floats' sums are exact, and the integers' wrap.
    x = np.random.default_rng(0).integers(0, 1 << (40 if dtype == "float64" else 63), (5, length))
    x = x.astype(dtype)
    check({"x": x}, {"ReduceSum<keepdims=0>(x, last)": x.sum(1)}, {"last": [1]}, rtol=0, atol=0)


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


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8"])
def test_indices_that_all_rows_share(dtype):
    """Runs of neighbours are moved whole, and updates that meet keep their order."""
    x = (abs(random(150, 700)) * 9).astype(dtype)
    runs = np.r_[3, 2, 1, 0:300, 250:600, -9:0]
    expected, feeds = {}, {"x": x, "updates": x[:, : len(runs)].copy(), "shape": np.array([150, 1])}
    for name, ids in {"runs": runs, "scattered": runs * 37 % 700}.items():
        added, assigned = x.copy(), x.copy()
        for column, place in enumerate(ids):
            added[:, place] += x[:, column]
            assigned[:, place] = x[:, column]
        feeds[name] = ids
        expected |= {
            f"Gather<axis=1>(x, {name})": x[:, ids],
            f"ScatterElements<axis=1>(x, {name}_in_rows, updates)": assigned,
            f'ScatterElements<axis=1, reduction="add">(x, {name}_in_rows, updates)': added,
        }
    before = "runs_in_rows = Expand(runs, shape) scattered_in_rows = Expand(scattered, shape)"
    check(feeds, expected, before=before, rtol=0, atol=0)


@pytest.mark.parametrize("shape", [(300, 3), (90, 40), (77, 96), (9, 1000), (3, 5008)], ids=str)
def test_operands_that_are_broadcast(shape):
    x, row, column = random(*shape), random(shape[1]), random(shape[0], 1)
    feeds = {"x": x, "row": row, "column": column, "a": x > 0, "b": row > 0}
    feeds |= {"m": np.uint8(abs(x) * 50), "n": np.uint8(abs(row) * 60)}
    expected = {
        "Add(scaled, row)": x * row + row,
        "Mul(shifted, square)": (column + x * x) * (x * x),
        "Sub(x, column)": x - column,
        "Xor(both, a)": (x > 0) & (row <= 0),
        "Max(sum, n)": np.maximum(feeds["m"] + feeds["n"] + feeds["m"], feeds["n"]),
    }
    before = "scaled = Mul(x, row) both = And(a, b) part = Add(m, n) sum = Add(part, m)"
    before += " square = Mul(x, x) shifted = Add(column, square)"
    check(feeds, expected, before=before, rtol=0, atol=0)


def test_remainders_and_angles_of_floats():
    b = random(5000) * np.float32(10) ** np.round(random(5000, seed=1) * 3)
    near = b * np.round(random(5000, seed=2) * 1000)
    a = np.concatenate([near, np.nextafter(near, 0), random(5000, seed=3)])
    check(
        {"a": a, "b": np.tile(b, 3)},
        {"Mod<fmod=1>(a, b)": np.fmod(a, np.tile(b, 3))},
        rtol=0,
        atol=0,
    )
    x = np.concatenate([a, np.linspace(-1, 1, 20001, dtype="f"), edge_values("float32")])
    functions = {"Asin(x)": np.arcsin, "Acos(x)": np.arccos, "Atan(x)": np.arctan}
    expected = {node: np.float32(exact(np.float64(x))) for node, exact in functions.items()}
    check({"x": x}, expected, rtol=3e-7, atol=0)


def test_a_lone_silu():
    x = np.concatenate([np.linspace(-80, 80, 9999, dtype="f"), edge_values("float32")])
    exact = np.float32(x / (1 + np.exp(-np.float64(x))))
    check({"x": x}, {"Mul(x, gate)": exact}, before="gate = Sigmoid(x)", rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize("index", [-201, 200, 1 << 62, -(1 << 63)])
def test_one_bad_index_among_many_fails_the_run(index):
    model = compile_model(onnx_model("(float[200] x, int64[999] i) => (y) { y = Gather(x, i) }"))
    feeds = {"x": random(200), "i": np.arange(999) % 200}
    feeds["i"][300] = -200
    assert_outputs(model.run(feeds), [feeds["x"][feeds["i"]]])
    feeds["i"][500] = index
    with pytest.raises(Exception, match="out of range"):
        model.run(feeds)


def test_floats_saturate_in_int64():
    x = np.float32([np.nan, np.inf, -np.inf, 2.0**63, -1e30, 2.0**62, -2.5, 0.9, -(2.0**40)])
    most = np.iinfo(np.int64).max
    expected = np.array([0, most, -most - 1, most, -most - 1, 2**62, -2, 0, -(2**40)])
    check({"x": x}, {"Cast<to=7>(x)": expected})


@pytest.mark.parametrize("dtype", ["float64", "int32", "int64"])
def test_plain_products(dtype):
    a, b = ((random(*shape) * 1e5).astype(dtype) for shape in [(3, 199, 100), (75, 100)])
    feeds = {"a": a, "b": b, "flat": a[0, :, :0], "thin": b[:0]}
    expected = {"MatMul(a, turned)": a @ b.T, "MatMul(flat, thin)": np.zeros((199, 100), dtype)}
    check(feeds, expected, before="turned = Transpose(b)", rtol=1e-9, atol=1e-3)


@pytest.mark.parametrize("size", [3, 50, 1100, 2500])
def test_softmax_and_norms_treat_every_row_alike(size):
    x = np.tile(random(size) * 20, (7, 1))
    x[1, 1], x[2, 1], x[3] = np.nan, -np.inf, x[3] + 1e4
    text = """(float[R,C] x, float[C] gain) => (p, logs, normal) {
        p = Softmax(x) logs = LogSoftmax(x) normal = LayerNormalization(x, gain)
    }"""
    outputs = compile_model(onnx_model(text)).run({"x": x, "gain": np.ones(size, np.float32)})
    shifted = x.astype(float) - x.max(1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    normal = (shifted - shifted.mean(1, keepdims=True)) / shifted.std(1, keepdims=True)
    assert_outputs(outputs[:2], np.float32([np.exp(logs), logs]), rtol=2e-5, atol=1e-7)
    assert_outputs(outputs[2:], [np.float32(normal)], atol=3e-4)
    for y in outputs:
        np.testing.assert_array_equal(y[0], y[6])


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


def test_a_clamp_is_as_if_its_bounds_were_apart():
    x, low, high = (grid.ravel() for grid in np.meshgrid(*[edge_values("float32")] * 3))
    expected = {"Min(above, high)": np.minimum(np.maximum(x, low), high)}
    check({"x": x, "low": low, "high": high}, expected, before="above = Max(x, low)")


@pytest.mark.parametrize("size", range(1, 6))
def test_determinants_that_need_pivots_or_have_none(size):
    x = np.random.default_rng(size).integers(-2, 3, (300, size, size)).astype(np.float32)
    x[0] = np.eye(size)[::-1] + 1e-12
    expected = np.linalg.det(x.astype(np.float64)).astype(np.float32)
    x[1, -1, 0] = expected[1] = np.nan
    model = compile_model(onnx_model(f"(float[N,{size},{size}] x) => (y) {{ y = Det(x) }}"))
    assert_outputs(model.run({"x": x}), [expected], atol=1e-4)


@pytest.mark.parametrize("bounds", [(-128, 127), (0.5, 200.5), (9, 3), (-1000, 70000)])
def test_a_clamp_and_a_cast_to_bytes_are_as_if_apart(bounds):
    text = """(float[3,2100] x, float low, float high) => (y) {
        above = Max(x, low)  within = Min(above, high)  y = Cast<to=2>(within)
    }"""
    x = random(3, 2100) * 300
    x[1, :4] = [np.nan, np.inf, -np.inf, 3e30]
    low, high = (np.array(bound, np.float32) for bound in bounds)
    expected = np.nan_to_num(np.minimum(np.maximum(x, low), high)).astype(np.int32).astype(np.uint8)
    y = compile_model(onnx_model(text)).run({"x": x, "low": low, "high": high})
    assert_outputs(y, [expected])


@pytest.mark.parametrize(
    ("node", "reference"),
    [
        ("Gather(x, i)", lambda x, i: x[i]),
        ("ScatterElements(x, i, x)", lambda x, i: x[i]),
        ('Resize<mode="linear">(x, , half)', lambda x, _: (x[::2] + x[1::2]) / 2),
    ],
)
def test_the_limit_on_elements_does_not_count_a_table_once_for_each_index(node, reference):
    text = f"(float[N] x, int32[N] i) => (y) {{ y = {node} }}"
    model = compile_model(onnx_model(text, {"half": np.float32([0.5])}))
    reverse = np.arange(24_000_000, dtype=np.int32)[::-1].copy()
    # Level from 2^22 on, as further out a float32 coordinate cannot lie between two elements.
    x = np.minimum(reverse[::-1], 1 << 22).astype(np.float32)
    (y,) = model.run({"x": x, "i": reverse})
    assert np.array_equal(y, reference(x, reverse))
