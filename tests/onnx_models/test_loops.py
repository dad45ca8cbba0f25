"""Loops, and the caches that they start from, as exporters write them."""

import numpy as np
import onnx
import pytest
from support.models import assert_outputs, compile_model, onnx_model, onnxruntime_outputs, random

X = random(4, 3)
# A constant count is unrolled.
COUNTS = pytest.mark.parametrize("constant", [False, True])


def run(signature, text, feeds, trips, constant, **options):
    """The graph may read `trips` and `yes`."""
    weights = {"yes": np.True_} | ({"trips": np.int64(trips)} if constant else {})
    inputs = signature if constant else f"{signature}, int64 trips"
    model = onnx_model(f"({inputs}) => (y) {{ {text} }}", weights, **options)
    return compile_model(model).run(feeds if constant else feeds | {"trips": np.array(trips)})


@COUNTS
def test_the_counter_and_the_condition_may_be_vectors(constant):
    text = """y = Loop(trips, yes) <body = trip (int64[1] i, bool[1] go) => (bool[1] go, row) {
        picked = Gather(x, i) flag = Cast<to=1>(go) wide = Unsqueeze<axes=[1]>(flag)
        row = Concat<axis=1>(picked, wide) }>"""
    outputs = run("float[4,3] x", text, {"x": X}, 3, constant, opset=11)
    assert_outputs(outputs, [np.pad(X[:3], [(0, 0), (0, 1)], constant_values=1)[:, None]])


@COUNTS
def test_a_counter_that_is_a_vector_may_be_squeezed(constant):
    text = """y = Loop(trips, yes) <body = trip (int64[1] i, bool go) => (go, row) {
        at = Squeeze<axes=[0]>(i) row = Gather(x, at) }>"""
    assert_outputs(run("float[4,3] x", text, {"x": X}, 3, constant, opset=11), [X[:3]])


@COUNTS
def test_the_body_stops_a_loop_that_has_no_condition(constant):
    text = """y = Loop(trips, "", x) <body = trip (int64 i, bool go, old) => (again, new)
        <float limit = {40}> { new = Add(old, old) again = Less(new, limit) }>"""
    outputs = run("float x", text, {"x": np.array(6, np.float32)}, 9, constant)
    assert_outputs(outputs, [np.float32(48)])


@COUNTS
def test_the_counter_may_stop_a_loop(constant):
    text = """y = Loop(trips, yes) <body = trip (int64 i, bool go) => (again, row)
        <int64 two = {2}> { row = Gather(x, i) again = Less(i, two) }>"""
    assert_outputs(run("float[4,3] x", text, {"x": X}, 9, constant), [X[:3]])


def test_only_the_body_may_stop_a_loop():
    model = onnx_model("""(float x) => (y) { y = Loop("", "", x) <body = trip (i, go, old)
        => (again, new) <float limit = {40}> { new = Add(old, old) again = Less(new, limit) }> }""")
    assert_outputs(compile_model(model).run({"x": np.array(6, np.float32)}), [np.float32(48)])


NOISE = "t = RandomUniformLike<seed=3.0>(row)"


@COUNTS
@pytest.mark.parametrize(
    "text",
    [
        f"y = Loop(trips, yes) <body = b (i, go) => (go, t) {{ row = Gather(x, i) {NOISE} }}>",
        f"y = Scan<num_scan_inputs=1, body = b (row) => (t) {{ {NOISE} }}>(x)",
        f"""rows = SplitToSequence(x) all = SequenceMap(rows) <body = b (row) => (t) {{ {NOISE} }}>
        y = ConcatFromSequence<axis=0>(all)""",
    ],
    ids=["Loop", "Scan", "SequenceMap"],
)
def test_a_seed_moves_on_with_each_trip(text, constant):
    (draws,) = run(f"float[{4 if constant else 'N'},3] x", text, {"x": X}, 4, constant)
    assert len(np.unique(draws)) == 12


@pytest.mark.parametrize(
    ("trips", "condition", "loops"),
    [(16, "Less(i, two)", 0), (17, "Less(i, two)", 1), (16, "Cast<to=9>(peak)", 1)],
)
def test_a_short_loop_is_unrolled_if_all_its_choices_are_known(trips, condition, loops):
    model = onnx_model(
        f"""(float[N,3] x) => (y, rows) {{
          y, rows = Loop(trips, yes, x) <body = trip (int64 i, bool go, float[?,3] old)
            => (again, new, peak) {{
              again = Identity(go)
              peak = ReduceMax<keepdims=0>(old)
              choice = {condition}
              new = If(choice) <then_branch = a () => (t) {{ t = Sin(old) }},
                                else_branch = b () => (e) {{ e = Add(old, x) }}> }}> }}""",
        {"trips": np.int64(trips), "yes": np.True_, "two": np.int64(2)},
    )
    compiled = compile_model(model, "--export_onnx=exported.onnx")
    assert_outputs(compiled.run({"x": X}), onnxruntime_outputs(model, {"x": X}))
    types = [node.op_type for node in onnx.load("exported.onnx").graph.node]
    assert (types.count("Loop"), types.count("If")) == (loops, 0)


@pytest.mark.parametrize("past", ["B,2,P,4", "1,2,P,4", "?,?,?,?"])
@pytest.mark.parametrize("new", ["2,2,1,4", "N,2,1,4", "N,2,S,4"])
def test_an_empty_cache_may_have_another_batch(past, new):
    compiled = compile_model(
        onnx_model(
            f"(float[{past}] past, float[{new}] new) => (y) {{ y = Concat<axis=2>(past, new) }}"
        )
    )
    keys = random(2, 2, 1, 4)
    for batch in (1,) if past[0] == "1" else (0, 1, 3):
        assert_outputs(compiled.run({"past": random(batch, 2, 0, 4), "new": keys}), [keys])
    with pytest.raises(Exception, match="sizes 1 and 2 on axis 0"):
        compiled.run({"past": random(1, 2, 1, 4), "new": keys})
