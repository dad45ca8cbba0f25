import numpy as np
import pytest
from ge.rt2 import Error
from lowering.checking import build
from support.models import assert_outputs, onnx_model, random, save
from support.programs import atc

YES, NO = np.array(True), np.array(False)


def count(number):
    return np.array(number, np.int64)


def test_branches_give_different_sizes():
    model = onnx_model("""(bool flag, float[N,3] x) => (y, size) {
      chosen = If(flag) <then_branch = a () => (t) { t = Concat<axis=0>(x, x) },
                         else_branch = b () => (e) { e = ReduceMax(x) }>
      y = Neg(chosen)
      size = Shape(chosen)
    }""")
    build(model, *({"flag": flag, "x": random(n, 3)} for flag in (YES, NO) for n in (1, 4)))


def test_a_condition_that_shapes_decide_costs_nothing():
    model = onnx_model("""(float[N,3] x) => (y) <int64[1] three = {3}> {
      width = Shape<start=1>(x)
      flag = Equal(width, three)
      chosen = If(flag) <then_branch = a () => (t) { t = Tanh(x) },
                         else_branch = b () => (e) { e = Softmax(x) }>
      y = Neg(chosen)
    }""")
    assert build(model, {"x": random(2, 3)}).steps == 1


def test_branches_of_unequal_rank_each_get_what_follows():
    model = onnx_model("""(float[N,M] x) => (y, size) <int64[1] one = {1}> {
      width = Shape<start=1>(x)
      flag = Equal(width, one)
      early = Sin(x)
      chosen = If(flag) <then_branch = a () => (t) { t = Squeeze(x, one) },
                         else_branch = b () => (e) { e = Identity(x) }>
      size = Shape(chosen)
      y = Add(chosen, early)
    }""")
    build(model, {"x": random(3, 1)}, {"x": random(2, 5)})


def test_an_unequal_rank_leaves_nested_branches_and_the_model():
    model = onnx_model("""(bool outer, bool inner, float[2,3] x) => (y) {
      chosen = If(outer) <
        then_branch = a () => (t) {
          t = If(inner) <then_branch = c () => (u) { u = ReduceSum<keepdims=0>(x) },
                         else_branch = d () => (v) { v = Abs(x) }>
        },
        else_branch = b () => (e) { e = Neg(x) }>
      y = Tanh(chosen)
    }""")
    build(
        model, *({"outer": a, "inner": b, "x": random(2, 3)} for a in (YES, NO) for b in (YES, NO))
    )


@pytest.mark.parametrize("rows", ["N", "3"])
def test_what_a_branch_requires_is_checked_only_in_it(rows):
    model = onnx_model(f"""(bool flag, float[{rows}] x) => (y) <int64[1] four = {{4}}> {{
      y = If(flag) <then_branch = a () => (t) {{ t = Reshape(x, four) }},
                    else_branch = b () => (e) {{ e = Neg(x) }}>
    }}""")
    compiled = build(model).model
    assert_outputs(compiled.run({"flag": NO, "x": random(3)}), [-random(3)])
    with pytest.raises(Error, match="x has 3 elements, but the new shape holds 4"):
        compiled.run({"flag": YES, "x": random(3)})


GROWING = """(int64 trips, float[N,2] x) => (history, sums) <bool yes = {1}> {
  history, sums = Loop(trips, yes, x) <
    body = trip (int64 i, bool go, float[?,2] past) => (bool again, float[?,2] longer, float sum) {
      again = Identity(go)
      squashed = Tanh(past)
      longer = Concat<axis=0>(squashed, x)
      sum = ReduceSum<keepdims=0>(longer)
    }>
}"""


def test_a_carried_tensor_grows():
    runs = [(3, 2), (1, 1), (40, 3), (0, 2), (-5, 2), (2, 0)]
    build(
        onnx_model(GROWING), *({"trips": count(t), "x": random(n, 2)} for t, n in runs), atol=1e-4
    )


def test_the_body_ends_the_loop_and_carried_values_change_places():
    model = onnx_model("""(bool start, float[N] a, float[M] b, float limit) => (p, q, totals) {
      p, q, totals = Loop("", start, a, b) <
        body = trip (int64 i, bool go, float[?] u, float[?] v)
        => (bool again, float[?] next_u, float[?] next_v, float total) {
          next_u = Identity(v)
          next_v = Add(u, u)
          sizes = Abs(next_v)
          total = ReduceSum<keepdims=0>(sizes)
          again = Less(total, limit)
        }>
    }""")
    runs = [(YES, 50), (YES, 130), (YES, 0), (NO, 50)]
    build(
        model,
        *({"start": s, "a": random(3), "b": random(5), "limit": np.array(x, "f")} for s, x in runs),
    )


def test_nested_loops_slice_by_their_counters():
    model = onnx_model("""(float[N,4] x) => (total)
      <bool yes = {1}, float zero = {0}, int64[1] first = {0}> {
      rows = Shape<end=1>(x)
      trips = Squeeze(rows)
      total = Loop(trips, yes, zero) <body = outer (int64 i, bool go, float sum)
        => (bool again, float next) {
        again = Identity(go)
        end = Unsqueeze(i, first)
        before = Slice(x, first, end)
        row = Gather(x, i)
        next = Loop(i, yes, sum) <body = inner (int64 j, bool on, float part)
          => (bool more, float added) {
          more = Identity(on)
          other = Gather(before, j)
          dot = MatMul(row, other)
          added = Add(part, dot)
        }>
      }>
    }""")
    build(model, {"x": random(5, 4)}, {"x": random(1, 4)})


def test_a_weight_that_a_body_captures_is_stored_once():
    model = onnx_model(
        """(int64 trips, float[1,64] x) => (y) <bool yes = {1}> {
          first = MatMul(x, w)
          y = Loop(trips, yes, first) <body = trip (int64 i, bool go, float[1,64] h)
            => (bool again, float[1,64] next) {
            again = Identity(go)
            product = MatMul(h, w)
            next = Tanh(product)
          }>
        }""",
        {"w": random(64, 64) / 8},
    )
    assert build(model, {"trips": count(3), "x": random(1, 64)}).weight_bytes < 1.5 * 64 * 64 * 4


def test_stacked_values_must_keep_their_shape():
    text = GROWING.replace("float sum", "float[?,2] sum").replace("ReduceSum<keepdims=0>", "Neg")
    compiled = build(onnx_model(text), {"trips": count(1), "x": random(2, 2)}).model
    with pytest.raises(Error, match="change their shape from trip to trip"):
        compiled.run({"trips": count(2), "x": random(2, 2)})


def test_a_carried_rank_must_not_keep_changing():
    text = GROWING.replace("Concat<axis=0>(squashed, x)", "Unsqueeze(squashed, first)")
    text = text.replace("<bool yes", "<int64[1] first = {0}, bool yes")
    printed = atc(f"--model={save(onnx_model(text))}", "--output=model", status=255)
    assert "keeps changing its rank" in printed


def test_deeply_nested_loops_that_all_grow():
    depth = 24
    text = f"out{depth} = Identity(in{depth})"
    for k in reversed(range(depth)):
        text = f"""out{k} = Loop(once, "", in{k})
          <body = b{k} (int64 i{k}, bool go{k}, float[?] s{k})
          => (bool again{k}, float[?] out{k + 1}) {{
            again{k} = Identity(go{k})
            in{k + 1} = Concat<axis=0>(s{k}, in0)
            {text}
          }}>"""
    model = onnx_model(f"(float[N] in0) => (out0) <int64 once = {{1}}> {{ {text} }}")
    outputs = build(model).model.run({"in0": random(2)})
    assert_outputs(outputs, [np.tile(random(2), depth + 1)])
