"""Sums that a model may expect to be exact, or whose ties it looks at, are computed plainly."""

import ml_dtypes
import numpy as np
import pytest
from dense.windows import SAME, filter_for
from support.devices import traced_kernels
from support.models import compile_model, onnx_model, random

IMAGE = "float[1,32,16,16]"
CONV = f"Conv<{SAME.attributes()}>"


def integers(low, high, *shape):
    return np.float32(np.random.default_rng(shape).integers(low, high, shape, endpoint=True))


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize(("largest", "unit"), [(1, 1), (127, 1), (3000, 1), (4, 1 / 16)])
def test_small_integer_weights_give_exact_sums(check, largest, unit, given):
    x, w = integers(0, 15, 1, 32, 16, 16), integers(-largest, largest, 32, 32, 3, 3) * unit
    text = f"({IMAGE} x {', float[32,32,3,3] w' * given}) => (y) {{ y = {CONV}(x, w) }}"
    weights, feeds = ({}, {"x": x, "w": w}) if given else ({"w": w}, {"x": x})
    check(text, weights, feeds, [np.float32(SAME.convolve(x, w))], tolerance=0)


@pytest.mark.parametrize("short", [np.float16, ml_dtypes.bfloat16])
def test_weights_that_were_short_floats_still_take_winograd(check, short):
    w = filter_for(32, 32, (3, 3))
    w = w.astype(short).astype(np.float32)
    w[7] = 0  # A pruned filter gives 0 on every path.
    x = random(1, 32, 16, 16)
    text = f"({IMAGE} x) => (y) {{ y = {CONV}(x, w) }}"
    assert "WinogradConv" in check(text, {"w": w}, {"x": x}, [np.float32(SAME.convolve(x, w))])


def test_an_integer_filter_among_trained_ones_gives_exact_sums():
    x, w = integers(0, 15, 1, 32, 16, 16), filter_for(32, 32, (3, 3))
    w[21] = integers(-127, 127, 32, 3, 3)
    text = f"({IMAGE} x) => (y) {{ a = {CONV}(x, w) y = Div(a, nine) }}"
    (y,) = compile_model(onnx_model(text, {"w": w, "nine": np.float32(9)})).run({"x": x})
    np.testing.assert_array_equal(y[:, 21], np.float32(SAME.convolve(x, w))[:, 21] / 9)


def test_a_filter_that_reads_one_channel_is_unmoved_by_an_outlier_beside_its_window(check):
    w = np.float32(np.eye(32)[..., None, None] * random(3, 3))
    x = np.full((1, 32, 16, 16), 1e5, np.float32)
    x[0, 5] = 0
    x[0, 5, 9, 9] = 1e5
    text = f"({IMAGE} x) => (y) {{ y = {CONV}(x, w) }}"
    check(text, {"w": w}, {"x": x}, [np.float32(SAME.convolve(x, w))])


def test_no_scale_is_folded_into_integer_weights(check):
    text = f"""({IMAGE} x) => (means, signs, rows) {{
        a = {CONV}(x, ones)
        b = Div(a, nine)
        means = Floor(b)
        c = {CONV}(x, binary)
        d = BatchNormalization(c, gain, zeros, zeros, gain)
        signs = Sign(d)
        e = MatMul(x, matrix)
        f = Div(e, nine)
        rows = Floor(f)
    }}"""
    weights = {
        "ones": np.ones((32, 32, 3, 3), np.float32),
        "binary": np.sign(random(32, 32, 3, 3)),
        "matrix": integers(0, 5, 16, 20),
        "nine": np.float32(9),
        "gain": abs(random(32)),
        "zeros": np.zeros(32, np.float32),
    }
    x = integers(0, 3, 1, 32, 16, 16)
    means = SAME.convolve(x, weights["ones"]) // 9
    expected = [means, np.sign(SAME.convolve(x, weights["binary"])), x @ weights["matrix"] // 9]
    check(text, weights, {"x": x}, [np.float32(y) for y in expected], tolerance=0)


def test_equal_windows_tie(check):
    """As where a detector keeps the cells that equal the greatest around them."""
    text = f"""({IMAGE} x) => (y) {{
        a = Conv(x, w)
        heat = Sigmoid(a)
        peaks = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(heat)
        y = Equal(heat, peaks)
    }}"""
    x = np.tile(random(1, 32, 1, 1), (16, 16))
    check(text, {"w": filter_for(32, 32, (3, 3))}, {"x": x}, [np.ones((1, 32, 14, 14), bool)])


def branch(name, nodes):
    return f"{name} () => (float[?,?,?,?] {name}_y) {{ {name}_y = {nodes} }}"


def choice(then, otherwise):
    return f"If(flag) <then_branch = {branch('t', then)}, else_branch = {branch('e', otherwise)}>"


def loop(first, nodes):
    return f"""last, all = Loop(trips, "", {first}) <body = step (int64 i, bool go, {IMAGE} old)
        => (bool more, {IMAGE} new, float[?,?,?,?] each) {{ more = Identity(go) {nodes} }}>"""


C = f"c = {CONV}(x, w)"
DECIDED = [
    f"{C} y = Greater(c, half)",
    f"{C} y = Sign(c)",
    f"{C} a = Exp(c) y = Floor(a)",
    f"{C} a = ReduceSum(c) y = Floor(a)",
    f"{C} a = Mul(c, x) b = Transpose(a) d = Concat<axis=0>(b, b) y = Floor(d)",
    f"{C} a = Relu(c) y = Cast<to=6>(a)",
    f"{C} a = Softmax<axis=1>(c) y = ArgMax<axis=1>(a)",
    f"{C} y = QuantizeLinear(c, half)",
    f"{C} y = ThresholdedRelu(c)",
    f"{C} a = Less(c, half) y = Where(a, half, x)",
    f"{C} a = Conv(x, point) b = Add(a, c) y = Round(b)",
    f"{C} y = {choice('Ceil(c)', 'Neg(c)')}",
    f"a = {choice(f'{CONV}(x, w)', 'Neg(x)')} y = Ceil(a)",
    f"{C} {loop('c', 'new = Neg(old) each = Floor(old)')} y = Identity(all)",
    f"{loop('x', f'new = {CONV}(old, w) each = Floor(old)')} y = Identity(all)",
    f"{loop('x', f'new = Neg(old) each = {CONV}(old, w)')} y = Floor(all)",
]
UNDECIDED = [
    f"{C} y = PRelu(c, slopes)",
    f"{C} y = Selu(c)",
    f"{C} y = Mish(c)",
    f"{C} a = IsInf(c) y = Where(a, half, c)",
    f"{C} a = Cast<to=10>(c) y = Neg(a)",
    f"{C} a = Relu(c) b = Conv(a, point) y = ArgMax<axis=1>(b)",
    f"{C} a = Floor(x) y = Add(c, a)",
    f"{loop('x', f'new = {CONV}(old, w) each = Floor(x)')} y = Identity(last)",
]


@pytest.mark.parametrize("nodes", DECIDED + UNDECIDED, ids=range(len(DECIDED + UNDECIDED)))
def test_winograd_is_left_out_where_results_are_compared_or_rounded(nodes):
    weights = {
        "w": filter_for(32, 32, (3, 3)),
        "point": filter_for(32, 32, (1, 1)),
        "slopes": random(32, 1, 1),
        "half": np.float32(0.5),
    }
    compile_model(onnx_model(f"({IMAGE} x, bool flag, int64 trips) => (y) {{ {nodes} }}", weights))
    feeds = {"x": random(1, 32, 16, 16), "flag": np.array(True), "trips": np.array(2)}
    kernels = traced_kernels(feeds, "--device=cpu")
    assert ("WinogradConv" in kernels) == (nodes in UNDECIDED)
