"""--precision_mode_v2=mixed_bfloat16, and the nodes that --keep_dtype spares."""

from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.models import compile_model, onnx_model, random, save
from support.programs import atc

MODE = "--precision_mode_v2=mixed_bfloat16"


def rounded(x):
    """To the nearest bfloat16, with ties to even."""
    bits = x.view(np.uint32)
    return ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)


def check_rounded(check, text, weights, feeds, *flags, narrowed=("w",)):
    """The inputs are bfloat16 already, so it does not matter whether the CPU rounds them."""
    feeds = {name: rounded(x) for name, x in feeds.items()}
    stored = weights | {name: rounded(weights[name]) for name in narrowed}
    with np.errstate(all="ignore"):
        expected = ReferenceEvaluator(onnx_model(text, stored, opset=20)).run(None, feeds)
    return check(text, weights, feeds, expected, flags=[MODE, *flags])


@pytest.mark.parametrize(
    ("rows", "depth", "columns"),
    [(1, 7001, 150), (2, 2, 1), (11, 35, 77), (50, 3, 16), (230, 801, 141)],
)
def test_products(check, rows, depth, columns):
    text = f"""(float[M,{depth}] x, float[M,{columns}] skip) => (y) {{
        product = Gemm<transB=1>(x, w, bias)
        sum = Add(product, skip)
        y = Relu(sum)
    }}"""
    weights = {"w": random(columns, depth) / np.float32(depth**0.5), "bias": random(columns)}
    x = random(rows, depth)
    x[1:2, 0] = np.nan  # It must not reach the row before it, through the padding of a pair.
    feeds = {"x": x, "skip": random(rows, columns, seed=1)}
    assert check_rounded(check, text, weights, feeds) == ["MatMulBfloat16"]


@pytest.mark.parametrize(
    ("filter_shape", "attributes"),
    [
        ((40, 6, 1, 1), "group=1"),
        ((20, 6, 3, 3), "strides=[2,2], pads=[1,1,1,1]"),
        ((34, 3, 3, 1), "group=2"),
    ],
)
def test_convolutions(check, filter_shape, attributes):
    text = f"(float[N,6,9,11] x) => (y) {{ y = Conv<{attributes}>(x, w, bias) }}"
    weights = {"w": random(*filter_shape), "bias": random(filter_shape[0])}
    assert "ConvBfloat16" in check_rounded(check, text, weights, {"x": random(2, 6, 9, 11)})


def test_the_largest_floats_stay_finite(each_target):
    """As an input and as a weight. Rounding to nearest would take them to infinity."""
    extremes = np.float32([[np.finfo(np.float32).min, 1], [1, np.finfo(np.float32).max]])
    half = np.eye(2, dtype=np.float32) / 2
    text = "(float[2,2] x, float[2,2] given) => (y, z) { y = MatMul(x, half) z = MatMul(given, w) }"
    model = onnx_model(text, {"half": half, "w": extremes})
    feeds = {"x": extremes, "given": half}
    on_device = compile_model(model, MODE).run(feeds)
    for outputs in [on_device, *each_target(model, feeds, [MODE])]:
        np.testing.assert_allclose(outputs, [extremes / 2] * 2, rtol=2**-7)


def test_an_outer_product_stays_float32(check):
    text = "(float[5,1] positions) => (angles) { angles = MatMul(positions, rates) }"
    weights, feeds = {"rates": random(1, 8)}, {"positions": random(5, 1)}
    assert check_rounded(check, text, weights, feeds, narrowed=()) == ["MatMul"]


TWO_PRODUCTS = """(float[3,256] a, float[3,256] b) => (y, z) {
    [first] y = MatMul(a, w)
    [second] z = MatMul(b, v)
}"""
TWO_WEIGHTS = {"w": random(256, 256) / 16, "v": random(256, 256, seed=1) / 16}


@pytest.mark.parametrize("listing", [b"second", b"\xef\xbb\xbfsecond \r\n\r\n"])
def test_a_listed_node_keeps_its_precision(check, listing):
    Path("keep.cfg").write_bytes(listing)
    feeds = {"a": random(3, 256), "b": random(3, 256, seed=1)}
    kernels = check_rounded(check, TWO_PRODUCTS, TWO_WEIGHTS, feeds, "--keep_dtype=keep.cfg")
    assert kernels == ["MatMulBfloat16", "MatMul"]


@pytest.mark.parametrize(
    "flag", ["--precision_mode=allow_fp32_to_bf16", "--precision_mode_v2=fp16"]
)
def test_a_16_bit_mode_halves_the_file(flag):
    source = f"--model={save(onnx_model(TWO_PRODUCTS, TWO_WEIGHTS))}"
    atc(source, "--output=whole")
    atc(source, "--output=less", flag)
    ratio = Path("less.om").stat().st_size / Path("whole.om").stat().st_size
    assert ratio == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("listing", "message"),
    [
        (b"first\nsecnod\n", "--keep_dtype=keep.cfg: the model has no node 'secnod'; did you mean"),
        ("first".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_bad_list_is_refused(listing, message):
    Path("keep.cfg").write_bytes(listing)
    source = f"--model={save(onnx_model(TWO_PRODUCTS, TWO_WEIGHTS))}"
    assert message in atc(source, "--output=model", MODE, "--keep_dtype=keep.cfg", status=255)
    assert not Path("model.om").exists()
