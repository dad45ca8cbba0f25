"""What a model refuses at run time stays refused, whatever the passes do to the nodes concerned."""

from pathlib import Path

import numpy as np
import pytest
from ge.rt2 import Error as RunError
from pass_engine.pass_files import build, counts, results, rule
from support.devices import traced_kernels
from support.models import assert_outputs, onnx_model
from support.programs import write

PAIRS = """
from ge.custom_op import register_op
from ge.runtime import TensorDesc

@register_op(op_type="Pairs")
def pairs(x: TensorDesc) -> TensorDesc:
    if x.shape.origin_shape.dims[-1] % 2:
        raise ValueError("an element has no partner")
    return x
"""
BODY = """
@register_decompose_pass(name="Body", stage=PassStage.BEFORE_INFER_SHAPE, op_types=["Pairs"])
class Body(DecomposePass):
    def replacement(self, node):
        builder = GraphBuilder()
        return builder.build_and_reset([Neg(builder.create_input(0))])
"""
DIRECT = """
@register_fusion_pass(name="Direct", stage=PassStage.AFTER_INFER_SHAPE)
class Direct(FusionBasePass):
    def run(self, graph, context):
        old = graph.find_node_by_name("old")
        source = old.get_in_data_nodes_and_port_indexes(0)
        new = graph.add_node("{op}", [source])
        for reader, port in old.get_out_data_nodes_and_port_indexes(0):
            graph.remove_edge(old, 0, reader, port)
            graph.add_data_edge(new, 0, reader, port)
        {removal}
"""
PLACES = "[old] i = NonZero(x)  f = Cast<to=1>(i)"
RESTATE = rule("Restate", "NonZero(a)", "NonZero(Neg(a))")
TWO, THREE = np.float32([0, 5, 0, 5]), np.float32([0, 5, 5, 5])
MINUS_PLACES = np.float32([[-1, -3]])


def build_twice(model, *passes, weights=None):
    """The second build replays the passes from the cache."""
    flags = [f"--py_op_path={write('ops.py', PAIRS)}"]
    files = []
    for _ in range(2):
        build(model, *passes, flags=flags, weights=weights)
        files.append(Path("model.om").read_bytes())
    assert files[0] == files[1]


def assert_wants_pairs(expected, message="no partner", **feeds):
    assert_outputs(results(x=TWO, **feeds), [expected])
    with pytest.raises(RunError, match=message):
        results(x=THREE, **feeds)


@pytest.mark.parametrize(
    "passes",
    [
        [BODY, RESTATE],
        [BODY, rule("Both", "Cast(NonZero(a), dst_type=0)", "Cast(NonZero(Abs(a)), dst_type=0)")],
        [BODY, DIRECT.format(op="NonZero", removal="graph.remove_node(old)")],
        [BODY, DIRECT.format(op="NonZero", removal="")],
    ],
    ids=["replaced", "fused", "removed", "bypassed"],
)
def test_a_check_follows_its_size_to_the_node_that_binds_it_now(passes):
    build_twice(f"(float[N] x) => (y) {{ {PLACES}  y = my.Pairs(f) }}", *passes)
    assert_wants_pairs(MINUS_PLACES)
    assert traced_kernels({"x": TWO}).count("NonZero") == 1


def test_a_check_outlives_the_merging_of_equal_binders():
    model = """(float[N] x) => (y) { j = NonZero(x)  g = Cast<to=1>(j)  s = ReduceSum(g)
        i = NonZero(x)  f = Cast<to=1>(i)  p = my.Pairs(f)  y = Add(p, s) }"""
    build_twice(model, BODY)
    assert_wants_pairs(MINUS_PLACES + 4)


@pytest.mark.parametrize("removal", ["graph.remove_node(old)", ""])
def test_a_custom_op_that_a_direct_edit_replaces_leaves_its_check(removal):
    model = "(float[N] x) => (y) { i = NonZero(x)  f = Cast<to=1>(i)  [old] y = my.Pairs(f) }"
    build_twice(model, DIRECT.format(op="Neg", removal=removal))
    assert_wants_pairs(MINUS_PLACES)


def test_a_size_that_no_tensor_has_any_more_is_still_checked():
    model = (
        f"(float[N] x) => (y) {{ {PLACES}  p = my.Pairs(f)  y = ReduceSum<keepdims=0>(p, axes) }}"
    )
    weighted = rule(
        "Weigh",
        "ReduceSum(Neg(Cast(NonZero(a), dst_type=0)), [0, 1])",
        "ReduceSum(Sign(a) * [0.0, -1.0, -2.0, -3.0], [0])",
    )
    build_twice(model, BODY, weighted, weights={"axes": np.int64([0, 1])})
    assert counts()["Weigh"] == (1, 1)
    assert_wants_pairs(np.float32(-4))


@pytest.mark.parametrize(
    ("demand", "message"), [("my.Pairs(f)", "no partner"), ("Reshape(f, shape)", "Reshape")]
)
def test_folding_the_only_reader_of_a_checked_tensor_keeps_the_check(demand, message):
    model = f"""(float[N] x) => (y) {{ {PLACES}  p = {demand}
        s = Shape<end=1>(p)  c = Cast<to=1>(s)  y = Mul(x, c) }}"""
    build_twice(model, BODY, weights={"shape": np.int64([1, -1, 2])})
    assert_wants_pairs(TWO, message)


@pytest.mark.parametrize(
    "cut", ["f = Slice(x, zero, k)", "f, places = TopK(x, k)", "f = Tile(one, k)"]
)
def test_a_size_that_is_read_from_a_tensor_is_checked_after_its_source_changes(cut):
    model = f"""(float[4] x) => (y) {{ s = Sign(x)  t = ReduceSum(s)  a = Abs(t)  k = Cast<to=7>(a)
        {cut}  p = my.Pairs(f)  y = Shape(p) }}"""
    count = rule("Count", "Cast(Abs(a), dst_type=9)", "Cast(a, dst_type=9)")
    build_twice(model, BODY, count, weights={"zero": np.int64([0]), "one": np.float32([1])})
    assert counts()["Count"] == (1, 1)
    assert_wants_pairs(np.int64([2]))


@pytest.mark.parametrize(("outside", "inside"), [(PLACES, ""), ("", PLACES)])
def test_a_check_in_a_branch_survives_and_binds_only_that_branch(outside, inside):
    model = f"""(float[N] x, bool c) => (y) {{ {outside}  y = If(c) <
        then_branch = t () => (r) {{ {inside}  p = my.Pairs(f)  r = ReduceSum<keepdims=0>(p) }},
        else_branch = e () => (s) {{ s = ReduceSum<keepdims=0>(x) }}> }}"""
    source = onnx_model(model)
    source.opset_import.add(domain="my", version=1)
    build_twice(source, BODY, RESTATE)
    assert_wants_pairs(np.float32(-4), c=np.array(True))
    assert_outputs(results(x=THREE, c=np.array(False)), [np.float32(15)])


def test_a_check_in_a_loop_survives():
    source = onnx_model("""(float[N] x, int64 n) => (y) { y = Loop(n, "", x) <body =
        body (int64 trip, bool go, float[N] v) => (bool on, float[N] w) { on = Identity(go)
            i = NonZero(v)  f = Cast<to=1>(i)  p = my.Pairs(f)  s = ReduceSum<keepdims=0>(p)
            w = Mul(v, s) }> }""")
    source.opset_import.add(domain="my", version=1)
    build_twice(source, BODY, RESTATE)
    assert_wants_pairs(16 * TWO, n=np.array(2))


def test_a_replacement_s_own_check_survives_the_next_pass():
    model = f"(float[N] x, float[1,M] w) => (y) {{ {PLACES}  d = Sub(f, f)  y = Add(w, d) }}"
    build_twice(model, rule("First", "a + (b - b)", "a"), RESTATE)
    assert_outputs(results(x=TWO, w=np.ones((1, 2), "f")), [np.ones((1, 2), "f")])
    with pytest.raises(RunError, match="a pass replaced"):
        results(x=TWO, w=np.ones((1, 1), "f"))


def test_a_fusion_keeps_what_a_built_in_op_requires_of_the_inputs():
    model = "(float[N] x) => (y) { p = Reshape(x, shape)  y = ReduceSum<keepdims=0>(p, axes) }"
    flat = rule("Flat", "ReduceSum(Reshape(a, b), [0, 1])", "ReduceSum(a, [0])")
    build_twice(model, flat, weights={"shape": np.int64([-1, 2]), "axes": np.int64([0, 1])})
    assert counts()["Flat"] == (1, 1)
    assert_outputs(results(x=TWO), [np.float32(10)])
    with pytest.raises(RunError, match="Reshape"):
        results(x=TWO[:3])


SUM_OF_PLACES = "ReduceSum(Sign(a) * [0.0, 1.0, 2.0, 3.0], [0])"
IN_PAIRS = {"shape": np.int64([-1, 2]), "axes": np.int64([0, 1])}
SUM_OF_PAIRS = "[old] p = Reshape(f, shape)  [sum] y = ReduceSum<keepdims=0>(p, axes)"


def test_a_fusion_that_swallows_an_op_and_the_source_of_its_size_keeps_the_check():
    model = f"(float[N] x) => (y) {{ i = NonZero(x)  f = Cast<to=1>(i)  {SUM_OF_PAIRS} }}"
    pattern = "ReduceSum(Reshape(Cast(NonZero(a), dst_type=0), [-1, 2]), [0, 1])"
    build_twice(model, rule("Weigh", pattern, SUM_OF_PLACES), weights=IN_PAIRS)
    assert counts()["Weigh"] == (1, 1)
    assert_wants_pairs(np.float32(4), "Reshape")


def test_a_fusion_keeps_the_check_of_a_shape_that_is_an_input():
    model = f"(float[4] f, int64[2] shape) => (y) {{ {SUM_OF_PAIRS} }}"
    flat = rule("Flat", "ReduceSum(Reshape(a, b), [0, 1])", "ReduceSum(a, [0])")
    build_twice(model, flat, weights={"axes": IN_PAIRS["axes"]})
    assert counts()["Flat"] == (1, 1)
    assert_outputs(results(f=TWO, shape=np.int64([2, 2])), [np.float32(10)])
    with pytest.raises(RunError, match="elements"):
        results(f=TWO, shape=np.int64([3, 2]))


def test_merging_equal_ops_runs_their_source_once():
    model = """(float[N] x) => (y) { i = NonZero(x)  j = NonZero(x)
        p = Reshape(i, shape)  q = Reshape(j, shape)  y = Add(p, q) }"""
    build_twice(model, weights={"shape": IN_PAIRS["shape"]})
    assert_wants_pairs(np.int64([[2, 6]]), "Reshape")
    assert traced_kernels({"x": TWO}).count("NonZero") == 1


def test_an_edit_that_reports_no_fusion_keeps_a_built_in_op_s_check():
    flat = """
    @register_fusion_pass(name="Flat", stage=PassStage.AFTER_INFER_SHAPE)
    class Flat(FusionBasePass):
        def run(self, graph, context):
            old, total = map(graph.find_node_by_name, ("old", "sum"))
            source = old.get_in_data_nodes_and_port_indexes(0)
            column = graph.add_node("Unsqueeze", [source], axes=[1])
            graph.remove_edge(old, 0, total, 0)
            graph.add_data_edge(column, 0, total, 0)
            graph.remove_node(old)
    """
    build_twice(f"(float[N] x) => (y) {{ f = Abs(x)  {SUM_OF_PAIRS} }}", flat, weights=IN_PAIRS)
    assert_outputs(results(x=TWO), [np.float32(10)])
    with pytest.raises(RunError, match="Reshape"):
        results(x=TWO[:3])


def test_an_edit_that_opens_an_output_s_size_lets_the_model_take_other_sizes():
    model = "(float[N] x) => (y) { [old] p = Reshape(x, shape)  y = Neg(p) }"
    build_twice(model, DIRECT.format(op="Abs", removal=""), weights={"shape": np.int64([4])})
    assert_outputs(results(x=TWO[:3]), [-TWO[:3]])


def whole(op_type, inputs):
    return f"""
@register_decompose_pass(name="Whole", stage=PassStage.AFTER_INFER_SHAPE, op_types=["{op_type}"])
class Whole(DecomposePass):
    def replacement(self, node):
        builder = GraphBuilder()
        a = [builder.create_input(i) for i in range({inputs})][-1]
        return builder.build_and_reset([Neg({SUM_OF_PLACES})])
"""


def branching_model():
    source = onnx_model(f"""(float[N] x, bool c) => (y) {{ y = If(c) <
        then_branch = t () => (r) {{ {PLACES}  p = my.Pairs(f)  r = ReduceSum<keepdims=0>(p) }},
        else_branch = e () => (s) {{ s = ReduceSum<keepdims=0>(x) }}> }}""")
    source.opset_import.add(domain="my", version=1)
    return source


def test_a_branch_that_is_replaced_whole_keeps_its_checks():
    build_twice(branching_model(), BODY, whole("If", 2))
    assert counts()["Whole"] == (1, 1)
    assert_wants_pairs(np.float32(-4), c=np.array(True))
    assert_outputs(results(x=THREE, c=np.array(False)), [np.float32(-6)])


def test_a_loop_that_is_replaced_whole_keeps_its_checks():
    source = onnx_model("""(float[N] x, int64 n, float z) => (y) { y = Loop(n, "", z) <body =
        body (int64 trip, bool go, float v) => (bool on, float w) { on = Identity(go)
            i = NonZero(x)  f = Cast<to=1>(i)  p = my.Pairs(f)
            w = ReduceSum<keepdims=0>(p) }> }""")
    source.opset_import.add(domain="my", version=1)
    build_twice(source, BODY, whole("Loop", 4))
    assert_wants_pairs(np.float32(-4), n=np.array(2), z=np.array(0, "f"))


def test_a_check_that_would_need_a_replaced_custom_op_stops_the_build():
    flags = [f"--py_op_path={write('ops.py', PAIRS)}"]
    output = build(branching_model(), whole("If", 2), flags=flags, status=255)
    assert "pass 'Whole'" in output
    assert "Replace the custom op by itself, in an earlier pass" in " ".join(output.split())


def test_a_binder_that_runs_only_for_a_check_can_be_replaced():
    model = f"""(float[N] x) => (y) {{ {PLACES}  p = my.Pairs(f)
        s = Shape<end=1>(p)  c = Cast<to=1>(s)  y = Mul(x, c) }}"""
    build_twice(
        model, BODY, rule("Late", "NonZero(a)", "NonZero(Neg(a))", "AFTER_BUILTIN_FUSION_PASS")
    )
    assert counts()["Late"] == (1, 1)
    assert_wants_pairs(TWO)
    assert traced_kernels({"x": TWO}).count("NonZero") == 1
