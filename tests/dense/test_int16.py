"""The 16-bit products of the float16 modes keep to the bound that docs/flags.md states."""

from pathlib import Path

import numpy as np
import pytest
from dense.narrow_weights import FORMS, assert_as_small_as_its_source
from dense.test_window_errors import harsh_images, reference
from dense.windows import SAME, Window, filter_for, per_channel
from onnx.reference import ReferenceEvaluator
from support.devices import kernels_in_trace
from support.models import compile_model, onnx_model, random, save
from support.programs import atc

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

MODE = ["--precision_mode_v2=mixed_float16"]
BLOCK = 64
BOUND = 2.5e-4
WINOGRAD_BOUND = 1e-3
# The least steps of an activation and of a weight.
LEAST_ACTIVATION, LEAST_WEIGHT = 1e-40, 1.2e-38


def block_norms(rows):
    padded = np.pad(rows.astype(float), [(0, 0), (0, -rows.shape[1] % BLOCK)])
    return np.linalg.norm(padded.reshape(len(rows), -1, BLOCK), axis=2)


def product_bound(x, w):
    x, w = x.astype(float), w.astype(float)
    rounding = BOUND * np.outer(block_norms(x).sum(1), block_norms(w.T).max(1))
    underflow = LEAST_ACTIVATION * abs(w).sum(0) + LEAST_WEIGHT * abs(x).sum(1, keepdims=True)
    return rounding + underflow + 1e-44


def assert_within(actual, exact, bound):
    """An infinity may have become NaN, but nothing else may change its kind."""
    finite = np.isfinite(exact)
    assert (np.isnan(actual) | (actual == exact))[~finite].all()
    beyond = finite & ~(abs(actual - exact) <= bound)
    assert not beyond.any(), f"{beyond.sum()} outputs, in {set(beyond.nonzero()[0].tolist())}"


def harsh_rows(seed, depth, extremes):
    generator = np.random.default_rng([seed, depth])

    def normal():
        return generator.standard_normal(depth)

    def outliers(*values):
        row = normal()
        row[generator.choice(depth, len(values), replace=False)] = values
        return row

    rows = [
        normal(),
        np.zeros(depth),
        np.full(depth, 0.7),
        np.maximum(normal(), 0),
        normal() * (generator.random(depth) < 0.05),
        normal() * 10 ** generator.uniform(-6, 6, depth),
        normal() * np.repeat(10 ** generator.uniform(-9, 9, depth), BLOCK)[:depth],
        outliers(1e4, -3e5),
        outliers(1e13),
        *(normal() * size for size in (1e-44, 1e-39, 1e-30, 1e-20, 1e-15, 1e14)),
    ]
    if extremes:
        rows += [normal() * 1e19, outliers(np.nan), outliers(np.inf), outliers(-np.inf)]
        rows += [outliers(np.inf, np.inf), outliers(np.inf, -np.inf), outliers(np.inf, np.nan)]
    return np.float32(rows)


def multiply(each_target, x, w):
    model = onnx_model(f"(float[M,{len(w)}] x) => (y) {{ y = MatMul(x, w) }}", {"w": w})
    for (y,) in each_target(model, {"x": x}, MODE):
        yield y
    assert kernels_in_trace() == ["MatMul16Bit"]


@pytest.mark.parametrize("depth", [32, 63, 64, 65, 200, 1700, 3001])
def test_harsh_rows_and_columns(each_target, depth):
    x = np.concatenate([harsh_rows(seed, depth, extremes=True) for seed in range(4)])
    w = np.concatenate([harsh_rows(seed, depth, extremes=False) for seed in range(4, 9)]).T
    exact = np.einsum("mk,kn->mn", x.astype(float), w.astype(float))
    for y in multiply(each_target, x, w):
        assert_within(y, exact, product_bound(x, w))
        assert not y[~x.any(1)].any()


def test_one_infinity_keeps_its_sign_and_the_largest_floats_stay_finite(each_target):
    w = np.copysign(1 + abs(random(100, 20)), random(100, 20, seed=1)) / 8
    x = random(4, 100)
    x[range(4), [3, 99, 64, 0]] = [np.inf, -np.inf, np.finfo("f").max, np.finfo("f").min]
    for y in multiply(each_target, x, w):
        np.testing.assert_allclose(y, x.astype(float) @ w, rtol=1e-3)


def test_an_infinite_mask_or_bias_stays_as_it_is(each_target):
    text = "(float[6,64] x, float[6,20] mask) => (y) { a = Gemm(x, w, bias) y = Add(a, mask) }"
    x, w, bias, mask = random(6, 64), random(64, 20), random(20), random(6, 20)
    bias[[3, 4]] = mask[mask < 0] = -np.inf
    model, exact = onnx_model(text, {"w": w, "bias": bias}), x.astype(float) @ w + bias + mask
    for (y,) in each_target(model, {"x": x, "mask": mask}, MODE):
        assert not np.isnan(y).any()
        assert_within(y, exact, product_bound(x, w))
    assert kernels_in_trace() == ["MatMul16Bit"]


def test_a_weight_that_is_not_finite_spoils_only_its_column(each_target):
    x, w = random(7, 70), random(70, 20)
    w[[0, 69, 5], [1, 17, 19]] = [np.nan, np.inf, -np.inf]
    for y in multiply(each_target, x, w):
        assert_within(y, x.astype(float) @ w, product_bound(x, w))


@pytest.mark.parametrize("depth", [64, 333])
def test_no_sum_overflows(each_target, depth):
    """A sum is largest where a row is parallel to a column, and all its codes are rounded up."""
    generator = np.random.default_rng(depth)
    shares = np.arange(1, BLOCK + 1).repeat(3)[:, None] > np.arange(depth) % BLOCK
    signs = generator.choice([-1, 1], shares.shape)
    x = np.float32(shares * signs * (1 + 1e-4 * generator.random(shares.shape)))
    x = np.concatenate([x, -x])
    for y in multiply(each_target, x, x.T):
        assert_within(y, x.astype(float) @ x.T, product_bound(x, x.T))


def convolve(each_target, window, x, w, groups=1):
    node = f"y = Conv<group={groups}, {window.attributes()}>(x, w)"
    text = f"(float{list(x.shape)} x) => (y) {{ {node} }}"
    return (y for (y,) in each_target(onnx_model(text, {"w": w}), {"x": x}, MODE))


def test_no_sum_overflows_at_winograds_points(each_target):
    """With equal channels, each point of the input is parallel to that of the filter."""
    x, w = random(2, 1, 12, 12).repeat(128, 1), random(64, 1, 3, 3).repeat(128, 1)
    exact, norms = reference(SAME.convolve, x, w, 1)
    for y in convolve(each_target, SAME, x, w):
        assert_within(y, exact, WINOGRAD_BOUND * norms)
    assert "WinogradConv16Bit" in kernels_in_trace()


DILATED = Window((3, 3), dilation=2, pads=(2, 2))
# An image's shape, the outputs, the groups, the window, and the kernel that must take it.
PATHS = {
    "first layer": ((3, 15, 17), 19, 1, Window((7, 7), stride=2, pads=(3, 3)), "Conv16Bit"),
    "strided": ((48, 9, 8), 16, 1, Window((3, 3), stride=2, pads=(1, 0)), "Conv16Bit"),
    "pointwise": ((100, 7, 9), 70, 1, Window((1, 1)), "Conv16Bit"),
    "line": ((7, 90), 18, 1, Window((5,), stride=2), "Conv16Bit"),
    "grouped": ((15, 9, 10), 18, 3, SAME, "Conv16Bit"),
    "winograd": ((48, 15, 18), 64, 1, SAME, "WinogradConv16Bit"),
    "deep winograd": ((144, 7, 11), 80, 1, Window((3, 3), pads=(2, 1)), "WinogradConv16Bit"),
    "ragged winograd": ((70, 12, 15), 35, 1, SAME, "WinogradConv16Bit"),
    "dilated winograd": ((64, 15, 23), 64, 1, DILATED, "WinogradConv16Bit"),
    "grouped winograd": ((128, 8, 12), 128, 2, SAME, "WinogradConv16Bit"),
}


@pytest.mark.parametrize("path", PATHS)
def test_convolution(each_target, path):
    shape, outputs, groups, window, kernel = PATHS[path]
    x = harsh_images(shape, *shape)
    x[abs(x) == np.float32(3e38)] = 1e35
    w = filter_for(outputs, shape[0] // groups, window.kernel)
    exact, norms = reference(window.convolve, x, w, groups)
    for y in convolve(each_target, window, x, w, groups):
        assert_within(y, exact, (WINOGRAD_BOUND if "winograd" in path else BOUND) * norms)
    assert kernel in kernels_in_trace()


def check_chain(each_target, text, weights, feeds, flags=MODE):
    """Returns the plan, as text."""
    model = onnx_model(text, weights, opset=20)
    expected = ReferenceEvaluator(model).run(None, feeds)
    for outputs in each_target(model, feeds, flags):
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_within(actual, wanted, 1e-3 * np.nanmax(abs(wanted)))
    return Path("model.om").read_bytes()


ROUNDED = b"View.rounded"  # As the file lists that feature.


@pytest.mark.parametrize(
    ("rows", "width", "hidden"), [(1, 64, 256), (50, 33, 99), (230, 1700, 130)]
)
def test_rows_cross_memory_rounded(each_target, rows, width, hidden):
    text = f"""(float[M,{width}] x) => (y) {{
        n = LayerNormalization(x, gain)
        a = Gemm(n, up, bias) b = Gelu(a) c = MatMul(n, gate) d = Mul(b, c)
        e = MatMul(d, down) y = Add(e, x)
    }}"""
    weights = {"gain": random(width), "bias": random(hidden), "down": random(hidden, width) / 8}
    weights |= {"up": random(width, hidden) / 8, "gate": random(width, hidden, seed=1) / 8}
    x = random(rows, width)
    x[1:2, 5] = np.nan
    assert ROUNDED in check_chain(each_target, text, weights, {"x": x})


@pytest.mark.parametrize("other", ["Identity(h)", "Neg(h)", "Add(h, y)", "MatMul(h, given)"])
def test_a_tensor_stays_float32_for_any_other_reader(each_target, other):
    text = f"""(float[M,64] x, float[64,64] given) => (y, z) {{
        h = MatMul(x, a) y = MatMul(h, b) z = {other}
    }}"""
    weights = {"a": random(64, 64), "b": random(64, 64, seed=1)}
    feeds = {"x": random(9, 64), "given": random(64, 64, seed=2)}
    assert ROUNDED not in check_chain(each_target, text, weights, feeds)


BODY = """b (int64 i, bool on, float[?,64] before) => (bool still, float[?,64] after) {
    still = Identity(on) inner = MatMul(before, a) after = MatMul(inner, b)
}"""
# From h to g, and whether any tensor is then rounded.
BETWEEN_PRODUCTS = {
    "first rows": ("g = Slice(h, zero, three, zero)", True),
    "later rows": ("g = Slice(h, three, end, zero)", False),
    "joined rows": ("k = MatMul(x, b) g = Concat<axis=0>(h, k)", False),
    "shorter rows": ("k = MatMul(h, wide) g = Reshape(k, shape)", True),
    "loop": (f"g = Loop(times, yes, h) <body={BODY}>", True),
}


@pytest.mark.parametrize("between", BETWEEN_PRODUCTS)
def test_rounded_rows_meet_views_and_loops(each_target, between):
    nodes, rounded = BETWEEN_PRODUCTS[between]
    text = f"(float[9,64] x) => (y) {{ h = MatMul(x, a) {nodes} y = MatMul(g, b) }}"
    weights = {"a": random(64, 64) / 8, "b": random(64, 64, seed=1) / 8, "wide": random(64, 128)}
    weights |= {"zero": [0], "three": [3], "end": [9], "shape": [-1, 64], "times": 2, "yes": True}
    plan = check_chain(each_target, text, weights, {"x": random(9, 64)})
    assert (ROUNDED in plan) == rounded


@pytest.mark.parametrize(
    ("first", "second", "groups"),
    [
        (Window((1, 1)), Window((3, 3), stride=2, pads=(1, 1)), 1),
        (Window((1, 1)), Window((2, 3), dilation=2, pads=(0, 3)), 2),
        (SAME, Window((1, 1), stride=2), 1),
        (SAME, Window((1, 1)), 2),
        (DILATED, Window((1, 1)), 1),
    ],
)
def test_images_cross_memory_rounded(each_target, first, second, groups):
    text = f"""(float[N,64,H,W] x, float[N,128,H,W] skip) => (y) {{
        a = Conv<{first.attributes()}>(x, u, bias) b = Add(a, skip) c = LeakyRelu(b)
        y = Conv<group={groups}, {second.attributes()}>(c, v)
    }}"""
    weights = {"u": filter_for(128, 64, first.kernel), "bias": random(128)}
    weights["v"] = filter_for(40, 128 // groups, second.kernel)
    x = random(2, 64, 15, 17) * per_channel(np.float32([1, 2] * 32), 4)
    x[1, :, 4:11, 3:10] = 0  # Winograd sums these windows directly.
    feeds = {"x": x, "skip": random(2, 128, 15, 17, seed=1)}
    assert ROUNDED in check_chain(each_target, text, weights, feeds)
    assert ("WinogradConv16Bit" in kernels_in_trace()) == (first.kernel == (3, 3))


def test_bfloat16_takes_winograd_in_16_bits(each_target):
    text = f"(float[1,64,16,16] x) => (y) {{ y = Conv<{SAME.attributes()}>(x, w) }}"
    weights, feeds = {"w": filter_for(64, 64, (3, 3))}, {"x": random(1, 64, 16, 16)}
    check_chain(each_target, text, weights, feeds, ["--precision_mode_v2=mixed_bfloat16"])
    assert "WinogradConv16Bit" in kernels_in_trace()


@pytest.mark.parametrize("form", [form for form in FORMS if form != "float32"])
def test_narrow_weights_stay_as_narrow(each_target, form):
    matrix, taps = FORMS[form]("w", (201, 150), 1), FORMS[form]("f", (80, 80, 3, 3), 0)
    text = f"""(float[M,201] x, float[1,80,12,12] image) => (y, z) {{
        {matrix.nodes} {taps.nodes} y = MatMul(x, w) z = Conv<{SAME.attributes()}>(image, f)
    }}"""
    feeds = {"x": random(9, 201), "image": random(1, 80, 12, 12)}
    expected = [feeds["x"] @ matrix.values, SAME.convolve(feeds["image"], taps.values)]
    model = onnx_model(text, matrix.stored | taps.stored, opset=20)
    for outputs in each_target(model, feeds, MODE):
        for actual, wanted in zip(outputs, expected, strict=True):
            assert_within(actual, wanted, 1e-3 * abs(wanted).max())
    if " to " not in form:
        assert {"MatMul16Bit", "WinogradConv16Bit"} <= set(kernels_in_trace())
    assert_as_small_as_its_source()


def test_a_tied_embedding_is_stored_once():
    text = "(int64[N] ids) => (e, y) { e = Gather(w, ids) t = Transpose(w) y = MatMul(e, t) }"
    w, ids = random(301, 250), np.array([0, 17, 300, -1])
    e, y = compile_model(onnx_model(text, {"w": w}), *MODE).run({"ids": ids})
    assert_within(e, w[ids], 2e-5 * block_norms(w[ids]).max(1, keepdims=True))
    assert_within(y, e @ w.T, product_bound(e, w.T))
    assert Path("model.om").stat().st_size < 0.55 * w.nbytes


def test_every_cpu_compiles_the_same_file():
    w = harsh_rows(0, 200, extremes=True).T
    source = save(onnx_model("(float[M,200] x) => (y) { y = MatMul(x, w) }", {"w": w}))
    files = set()
    for target in ["avx2", "avx512"]:
        atc(f"--model={source}", "--output=model", *MODE, env={"RT2_MAX_SIMD": target})
        files.add(Path("model.om").read_bytes())
    assert len(files) == 1


def test_one_model_takes_every_size_and_none():
    text = f"""(float[N,64,H,W] x) => (y) {{
        a = Conv<{SAME.attributes()}>(x, u) y = Conv(a, v)
    }}"""
    u, v = filter_for(64, 64, (3, 3)), filter_for(20, 64, (1, 1))
    model = compile_model(onnx_model(text, {"u": u, "v": v}), *MODE)
    for batch, side in [(1, 16), (1, 1), (3, 23), (1, 16)]:
        x = random(batch, 64, side, side)
        wanted = Window((1, 1)).convolve(SAME.convolve(x, u), v)
        assert_within(model.run({"x": x})[0], wanted, 1e-3 * abs(wanted).max())
    assert model.run({"x": random(0, 64, 8, 8)})[0].shape == (0, 20, 8, 8)


@pytest.mark.parametrize("mode", ["origin", "mixed_float16"])
def test_results_do_not_depend_on_the_threads(mode):
    from ge.rt2 import Model

    text = f"""(float[1,70,H,W] x) => (y) {{
        a = Conv<{DILATED.attributes()}>(x, u) b = Conv<{SAME.attributes()}>(a, v) y = Conv(b, w)
    }}"""
    weights = {"u": filter_for(66, 70, (3, 3)), "v": filter_for(100, 66, (3, 3))}
    weights["w"] = filter_for(150, 100, (1, 1))
    compile_model(onnx_model(text, weights), f"--precision_mode_v2={mode}")
    models = [Model("model.om", threads=threads, device="cpu") for threads in (1, 2, 7)]
    for side in (7, 30):
        x = random(1, 70, side, side + 1)
        x[..., 2:12, 3:11] = 0  # Winograd sums these windows directly.
        first, *others = (model.run({"x": x})[0] for model in models)
        assert all((first == other).all() for other in others)


def test_small_integers_stay_exact():
    generator = np.random.default_rng(0)
    x, w = (np.float32(generator.integers(-99, 99, shape)) for shape in [(5, 80), (80, 20)])
    model = compile_model(
        onnx_model("(float[5,80] x) => (y) { y = MatMul(x, w) }", {"w": w}), *MODE
    )
    np.testing.assert_allclose(model.run({"x": x})[0], x @ w, rtol=0, atol=0)
