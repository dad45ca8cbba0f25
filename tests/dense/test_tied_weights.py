"""A weight is stored once, whatever reads it."""

import numpy as np
import pytest
from dense.narrow_weights import FORMS, assert_as_small_as_its_source, check_stored
from support.models import compile_model, onnx_model, random

SOME = ["float32", "float16", "uint8"]
IDS = np.array([[0, 17, 18, 19, 300], [-1, -301, 15, 16, 16]])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    "head",
    ["t = Transpose(w) p = MatMul(e, t)", "f = Flatten<axis=2>(e) p = Gemm<transB=1>(f, w)"],
)
def test_an_embedding_and_its_head(check, form, head):
    text = f"(int64[B,N] ids) => (e, y) {{ e = Gather(w, ids) {head} y = Mul(p, gain) }}"
    weights = {"w": FORMS[form]("w", (301, 250), 0)}
    assert "Lookup" in check_stored(check, text, weights, {"ids": IDS}, {"gain": np.float32(0.3)})


@pytest.mark.parametrize("form", SOME)
@pytest.mark.parametrize("channels", [0, 1])
def test_lookups_along_both_axes(check, form, channels):
    text = """(int32[B,N] ids, float[M,301] x) => (rows, columns, y) {
        rows = Gather(w, ids) columns = Gather<axis=1>(w, ids) y = MatMul(x, w)
    }"""
    feeds = {"ids": IDS.astype(np.int32), "x": random(2, 301)}
    check_stored(check, text, {"w": FORMS[form]("w", (301, 310), channels)}, feeds)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
@pytest.mark.parametrize(
    ("between", "kernel"),
    [
        ("a = Tanh(e)", "MatMul"),
        ("b = QuantizeLinear(e, s, z) a = DequantizeLinear(b, s, z)", "QuantizedMatMul"),
    ],
)
def test_a_lookup_of_the_bytes_themselves(check, dtype, between, kernel):
    text = f"""(int64[B,N] ids) => (q, y) {{
        q = Gather(w, ids) e = DequantizeLinear(q, s, z) {between}
        t = Transpose(w) f = DequantizeLinear(t, s, z) y = MatMul(a, f)
    }}"""
    codes = np.random.default_rng(0).integers(0, 256, (301, 255)).astype(dtype)
    kernels = check(text, {"w": codes, "s": np.float32(0.002), "z": dtype(100)}, {"ids": IDS})
    assert any(name.startswith(kernel) for name in kernels)
    assert_as_small_as_its_source()


def test_a_table_that_is_scaled_and_divided(check):
    text = """(int64[B,N] ids) => (e, y) {
        c = Cast<to=1>(codes) m = Mul(c, greatest) w = Div(m, limit)
        e = Gather(w, ids) t = Transpose(w) y = MatMul(e, t)
    }"""
    codes = np.random.default_rng(0).integers(-127, 128, (301, 250), np.int8)
    stored = {"codes": codes, "greatest": random(301, 1) / 8, "limit": np.float32(127)}
    assert "Lookup" in check(text, stored, {"ids": IDS})
    assert_as_small_as_its_source()


def test_a_table_in_a_float16_model(check):
    text = "(int64[B,N] ids) => (e, y) { e = Gather(w, ids) t = Transpose(w) y = MatMul(e, t) }"
    w = random(301, 150).astype("f2")
    expected = [w[IDS], (w[IDS].astype("f") @ w.T.astype("f")).astype("f2")]
    check(text, {"w": w}, {"ids": IDS}, expected, 1e-3)
    assert_as_small_as_its_source()


def test_indices_out_of_range_and_none():
    text = "(int64[N] ids) => (y) { [find] e = Gather(w, ids) y = Gemm<transB=1>(e, w) }"
    model = compile_model(onnx_model(text, {"w": random(301, 150)}))
    assert model.run({"ids": np.zeros(0, np.int64)})[0].shape == (0, 301)
    for index in [301, 303, -302, 2**63 - 1, -(2**63)]:  # The last panel has room for 304.
        with pytest.raises(Exception, match=f"find.*index {index} is out of range .* size 301"):
            model.run({"ids": np.array([300, index])})


@pytest.mark.parametrize("form", [*SOME, "uint8 per tensor"])
@pytest.mark.parametrize("rows", [1, 40])
def test_products_that_read_it_both_ways(check, form, rows):
    text = "(float[M,403] x) => (y) { h = MatMul(x, w) a = Tanh(h) y = Gemm<transB=1>(a, w) }"
    check_stored(check, text, {"w": FORMS[form]("w", (403, 410), 1)}, {"x": random(rows, 403)})


@pytest.mark.parametrize("form", SOME)
@pytest.mark.parametrize("other", ["Identity(w)", "Transpose(w)", "Add(v, w)", "MatMul(w, v)"])
def test_a_product_and_another_reader(check, form, other):
    text = f"(float[M,150] x, float[200] v) => (y, z) {{ y = MatMul(x, w) z = {other} }}"
    feeds = {"x": random(3, 150), "v": random(200)}
    check_stored(check, text, {"w": FORMS[form]("w", (150, 200), 1)}, feeds)


def test_two_readers_that_are_no_products(check):
    text = "(float[1] x) => (y, z) { y = Add(x, w) t = Transpose(w) z = Mul(x, t) }"
    check_stored(check, text, {"w": FORMS["float32"]("w", (150, 200))}, {"x": random(1)})


def test_a_head_in_a_branch(check):
    text = """(int64[B,N] ids, bool go) => (y) {
        e = Gather(w, ids)
        y = If(go) <then_branch = head () => (float[B,N,V] p) { t = Transpose(w) p = MatMul(e, t) },
                    else_branch = rest () => (float[B,N,V] n) { n = Neg(e) }>
    }"""
    weights = {"w": FORMS["float16"]("w", (301, 150))}
    check_stored(check, text, weights, {"ids": IDS, "go": np.array(True)})


def test_a_precision_mode_does_not_round_what_is_looked_up():
    text = "(int64[B,N] ids) => (e, y) { e = Gather(w, ids) t = Transpose(w) y = MatMul(e, t) }"
    w = random(301, 150)
    model = compile_model(onnx_model(text, {"w": w}), "--precision_mode_v2=mixed_bfloat16")
    np.testing.assert_array_equal(model.run({"ids": IDS})[0], w[IDS])
