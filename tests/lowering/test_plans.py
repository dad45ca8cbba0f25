"""What a plan costs in steps, weights and memory, and what it checks."""

from pathlib import Path

import numpy as np
import pytest
from ge.rt2 import Error, Model
from lowering.checking import build
from support.models import assert_outputs, onnx_model, random


def test_an_elementwise_diamond_is_one_step():
    model = onnx_model("""(float[N,5] x, float[5] b) => (y) <float half = {0.5}> {
      s = Add(x, b)
      t = Tanh(s)
      positive = Greater(s, half)
      scaled = Mul(t, s)
      y = Where(positive, scaled, t)
    }""")
    assert build(model, {"x": random(3, 5), "b": random(5)}).steps == 1


def test_views_and_shape_arithmetic_cost_no_step():
    model = onnx_model("""(float[N,S,6] x) => (y)
      <int64[2] heads = {2,3}, int64[1] one = {1}, int64[1] end = {99}> {
      lead = Shape<end=2>(x)
      shape = Concat<axis=0>(lead, heads)
      split = Reshape(x, shape)
      turned = Transpose<perm=[0,2,1,3]>(split)
      half = Slice(turned, one, end, one)
      y = Neg(half)
    }""")
    assert build(model, {"x": random(2, 4, 6)}, {"x": random(1, 1, 6)}).steps == 1


def test_producers_write_into_a_concat_and_it_into_the_output():
    model = onnx_model("""(float[N,3] a, float[N,2] b) => (y) {
      p = Neg(a)
      q = Tanh(b)
      y = Concat<axis=1>(p, q)
    }""")
    assert build(model, {"a": random(4, 3), "b": random(4, 2)}).steps == 2


def test_a_concat_writes_into_the_one_that_reads_it_along_another_axis():
    model = onnx_model("""(float[2,3,4] a, float[2,3,2] b, float[2,5,6] c) => (y) {
      p = Neg(a) q = Tanh(b) r = Abs(c)
      wide = Concat<axis=2>(p, q)
      y = Concat<axis=1>(r, wide)
    }""")
    assert (
        build(model, {"a": random(2, 3, 4), "b": random(2, 3, 2), "c": random(2, 5, 6)}).steps == 3
    )


@pytest.mark.parametrize("layers", [4, 20])
def test_a_concat_that_extends_an_earlier_one_shares_its_memory(layers):
    body = ["p0 = Neg(x) c0 = Identity(p0)"]
    for i in range(1, layers + 1):
        parts = ", ".join(f"p{j}" for j in range(i + 1))
        body.append(f"m{i} = ReduceMean(c{i - 1}, last) p{i} = Add(m{i}, x)")
        body.append(f"c{i} = Concat<axis=1>({parts})")
    text = f"(float[N,3] x) => (y) {{ {' '.join(body)} y = Tanh(c{layers}) }}"
    built = build(onnx_model(text, {"last": [1]}), {"x": random(4, 3)}, {"x": random(1, 3)})
    copies = built.steps - (2 * layers + 2)
    assert copies <= 1 + layers // 8


def test_equal_names_are_only_a_hint():
    model = onnx_model("(float[N] a, float[N] b) => (y) { s = Add(a, b)\n y = Relu(s) }")
    compiled = build(model, {"a": random(4), "b": random(4, seed=1)}).model
    for a, b in [(random(1), random(5)), (random(5), random(1)), (random(0), random(1))]:
        assert_outputs(compiled.run({"a": a, "b": b}), [np.maximum(a + b, 0)])
    with pytest.raises(Error, match="the sizes 2 and 3 do not broadcast"):
        compiled.run({"a": random(2), "b": random(3)})


def test_a_shape_that_is_fed_is_checked_before_it_is_used():
    model = onnx_model(
        "(float[6] x, int64[2] shape) => (y) { r = Reshape(x, shape)\n y = Transpose(r) }"
    )
    runs = ({"x": random(6), "shape": np.array(shape)} for shape in ([2, 3], [-1, 2], [0, 1]))
    compiled = build(model, *runs).model
    for shape in ([4, 4], [-2, -3], [-1, -1]):
        with pytest.raises(Error, match="Reshape"):
            compiled.run({"x": random(6), "shape": np.array(shape)})


def test_equal_weights_are_stored_once_for_both_blocks():
    weight = random(128, 128)
    model = onnx_model(
        "(float[N,128] x) => (y) { h = MatMul(x, w1)\n t = Tanh(h)\n y = MatMul(t, w2) }",
        {"w1": weight, "w2": weight.copy()},
    )
    built = build(model, {"x": random(2, 128)}, {"x": random(0, 128)}, atol=1e-3)
    assert weight.nbytes <= built.weight_bytes < 1.1 * weight.nbytes


def test_weights_that_differ_only_at_the_end_stay_apart():
    first = np.zeros(5000, np.float32)
    second = first.copy()
    second[-1] = 1
    model = onnx_model(
        "(float[5000] x) => (p, q) { p = Add(x, a)\n q = Add(x, b) }", {"a": first, "b": second}
    )
    build(model, {"x": random(5000)})


def test_a_constant_that_would_grow_is_computed_at_run_time():
    model = onnx_model(
        "(float[1] x) => (y) { table = Mul(rows, columns)\n y = Add(table, x) }",
        {"rows": random(1000, 1), "columns": random(1000)},
    )
    assert build(model, {"x": random(1)}).weight_bytes < 10_000


def test_a_small_tensor_that_lives_long_takes_no_large_slot():
    layers = " ".join(f"v{i + 1} = Softmax(v{i})" for i in range(80))
    text = f"""(float[64,1024] x) => (y) {{
        first = Softmax(x)  v0 = Softmax(first)  lasting = MatMul(v0, w)
        {layers}  last = MatMul(v80, w)  y = Max(last, lasting)
    }}"""
    x = random(64, 1024)
    build(onnx_model(text, {"w": random(1024, 128) / 32}), {"x": x})
    model = Model("model.om", memory_limit=int(2.8 * x.nbytes), threads=1)
    assert model.run({"x": x})[0].shape == (64, 128)


def test_memory_is_reused_at_any_size():
    layers = "\n".join(f"v{i + 1} = Softmax<axis={i % 2}>(v{i})" for i in range(60))
    build(onnx_model(f"(float[N,M] v0) => (v60) {{ {layers} }}"), {"v0": random(3, 4)})
    x = random(500, 400)
    assert Model("model.om", memory_limit=5 * x.nbytes).run({"v0": x})[0].shape == x.shape


def test_float16_products_accumulate_in_float32_but_casts_round():
    model = onnx_model(
        """(float16[1,4096] x, float[3] z) => (y, rounded) {
          y = MatMul(x, w)
          narrow = Cast<to=10>(z)
          rounded = Cast<to=1>(narrow)
        }""",
        {"w": np.ones((4096, 2), np.float16)},
    )
    z = np.array([2049.5, 0.1, 1e6], np.float32)
    with np.errstate(over="ignore"):
        expected = [np.full((1, 2), 4096, np.float16), z.astype(np.float16).astype(np.float32)]
    outputs = build(model).model.run({"x": np.ones((1, 4096), np.float16), "z": z})
    assert_outputs(outputs, expected, rtol=0, atol=0)


def test_the_bytes_depend_on_neither_time_nor_place(tmp_path, monkeypatch):
    model = onnx_model(
        "(float[N,3,H,W] x) => (y) { c = Conv(x, w)\n r = Relu(c)\n y = Concat<axis=1>(r, c) }",
        {"w": random(8, 3, 3, 3)},
    )
    files = []
    for folder in (tmp_path / "here", tmp_path / "some" / "where else"):
        folder.mkdir(parents=True)
        monkeypatch.chdir(folder)
        build(model)
        files.append(Path("model.om").read_bytes())
    assert files[0] == files[1]


def test_open_output_sizes_are_described_by_the_inputs_names():
    model = onnx_model(
        "(float[batch,3] x) => (y, at) { y = Concat<axis=0>(x, x)\n at = NonZero(x) }"
    )
    y, at = build(model, {"x": random(2, 3)}).model.outputs
    assert (y.shape, y.dim_names) == ((-1, 3), ("2*batch", ""))
    assert (at.shape, at.dim_names) == ((2, -1), ("", ""))
