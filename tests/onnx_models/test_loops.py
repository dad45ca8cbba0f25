"""Loops, and the caches that they start from, as exporters write them."""

from pathlib import Path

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


WEIGHT = random(400, 400) / 20


def with_weights(body, weights, carries_weight=False):
    """Sixteen trips of `body`, which makes `new` of `old`, and perhaps `next` of `now`."""
    last, w, now, after = (", last", ", w", ", now", ", next") if carries_weight else [""] * 4
    return onnx_model(
        f"""(float[1,400] x) => (y) {{ y{last} = Loop(trips, yes, x{w})
          <body = trip (int64 i, bool go, float[1,400] old{now}) => (again, new{after})
          {{ again = Identity(go) {body} }}> }}""",
        {"trips": np.int64(16), "yes": np.True_} | weights,
    )


def stored_and_loops(model):
    """The sizes of the OM and the export in WEIGHTs, and the number of Loops that stay."""
    feeds = {"x": random(1, 400)}
    compiled = compile_model(model, "--export_onnx=exported.onnx")
    assert_outputs(compiled.run(feeds), onnxruntime_outputs(model, feeds), atol=1e-4)
    sizes = [Path(name).stat().st_size // WEIGHT.nbytes for name in ("model.om", "exported.onnx")]
    return *sizes, sum(node.op_type == "Loop" for node in onnx.load("exported.onnx").graph.node)


@pytest.mark.parametrize("as_node", [False, True])
def test_the_copies_of_a_body_share_its_weights(as_node):
    model = with_weights("turned = Transpose(w) new = MatMul(old, turned)", {})
    body = model.graph.node[0].attribute[0].g
    tensor = onnx.numpy_helper.from_array(WEIGHT, "w")
    if as_node:
        body.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=tensor))
    else:
        body.initializer.append(tensor)
    assert stored_and_loops(model) == (1, 1, 0)


def test_a_loop_stays_if_each_trip_would_store_its_own_weights():
    scaled = "k = Cast<to=1>(i) c = Cos(k) scaled = Mul(w, c) new = MatMul(old, scaled)"
    assert stored_and_loops(with_weights(scaled, {"w": WEIGHT})) == (1, 1, 1)
    changed = "next = Sin(now) new = MatMul(old, next)"
    model = with_weights(changed, {"w": WEIGHT}, carries_weight=True)
    assert stored_and_loops(model) == (1, 1, 1)


def test_a_loop_over_a_stack_of_layers_is_unrolled():
    model = with_weights(
        "w = Gather(layers, i) new = MatMul(old, w)", {"layers": random(16, 400, 400) / 20}
    )
    assert stored_and_loops(model) == (16, 16, 0)


@pytest.mark.parametrize(("first", "second"), [("N", "M"), ("3", "M"), ("N", "4")])
def test_scanned_inputs_must_have_one_length(first, second):
    compiled = compile_model(
        onnx_model(f"""(float[{first},3] a, float[{second},3] b) => (y) {{
            y = Scan<num_scan_inputs=2, body = trip (p, q) => (t) {{ t = Add(p, q) }}>(a, b) }}""")
    )
    rows = X[:3] if first == "3" else X
    assert_outputs(compiled.run({"a": rows, "b": rows}), [2 * rows])
    with pytest.raises(Exception, match="the inputs that it scans differ in length"):
        compiled.run({"a": X[:3], "b": X})


@pytest.mark.parametrize("declared", ["bool[1]", "bool[]"])
def test_a_condition_that_is_a_vector_stays_one_and_is_exported(declared):
    model = onnx_model(
        f"""(int64 trips) => (y) {{ y = Loop(trips, yes)
            <body = trip (int64 i, {declared} go) => (again, row)
            {{ again = Identity(go) row = Not(go) }}> }}""",
        {"yes": np.array([True])},
    )
    feeds, expected = {"trips": np.array(3)}, [np.zeros((3, 1), bool)]
    assert_outputs(compile_model(model, "--export_onnx=exported.onnx").run(feeds), expected)
    assert_outputs(onnxruntime_outputs("exported.onnx", feeds), expected)
