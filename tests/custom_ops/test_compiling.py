"""Custom ops as plug-ins of atc: loading, infer_meta, passes and the cache."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from ge import _bridge, rt2
from ge.custom_op import register_op, registered_ops
from ge.error import GeError
from ge.graph import Graph
from ge.runtime import TensorDesc
from ge.utils import GeUtils
from support.custom_ops import EXAMPLES, build, write_ops
from support.models import assert_outputs, compile_model, onnx_model, random, save
from support.programs import atc

PROTOTYPE = """
@register_op(op_type="Gain")
def meta(x: TensorDesc, *, gain: float = 2.0) -> TensorDesc:
    print("infer_meta runs")
    if x.shape.origin_shape.dims[0] > 5:
        raise ValueError("at most five rows")
    return x
"""
BODY = """
@register_op_body(op_type="Gain")
def body(x, *, gain):
    return x * gain
"""
DECOMPOSE = """
from ge.es import GraphBuilder
from ge.passes import DecomposePass, PassStage, register_decompose_pass

@register_decompose_pass(name="Split", stage=PassStage.{stage}, op_types=["Gain"])
class Split(DecomposePass):
    def replacement(self, node):
        builder = GraphBuilder()
        return builder.build_and_reset([builder.create_input(0) * node.get_attr("gain")])
"""


def gain_model(dims="N,3", attrs="<gain=3.0>"):
    return onnx_model(f"(float[{dims}] x) => (y) {{ y = example.Gain{attrs}(x) }}")


@pytest.mark.parametrize("stage", ["BEFORE_INFER_SHAPE", "AFTER_ORIGIN_GRAPH_OPTIMIZE"])
def test_a_decompose_pass_is_a_body_and_refusals_outlive_it(stage):
    write_ops(PROTOTYPE + DECOMPOSE.format(stage=stage))
    model = compile_model(gain_model(), "--py_op_path=ops.py")
    assert_outputs(model.run({"x": random(5, 3)}), [3 * random(5, 3)])
    with pytest.raises(rt2.Error, match=r"\(Gain\): ValueError: at most five rows \(ops.py:\d+\)"):
        model.run({"x": random(6, 3)})


def test_a_pass_can_match_and_fuse_into_a_custom_op():
    write_ops(PROTOTYPE + BODY)
    passes = """
        from ge.es.custom import Gain
        from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass

        @register_fusion_pass(name="Doubling", stage=PassStage.AFTER_INFER_SHAPE)
        class Doubling(PatternFusionPass):
            @pattern
            def twice(self, inputs):
                once = Gain(inputs[0], gain=3.0)
                return once + once

            def replacement(self, inputs):
                return Gain(inputs[0], gain=6.0)
        """
    source = onnx_model("(float[N] x) => (y) { h = example.Gain<gain=3.0>(x) y = Add(h, h) }")
    flags = ["--py_op_path=ops.py", f"--py_pass_path={write_ops(passes, 'passes.py')}"]
    model = compile_model(source, *flags, "--require_fusion=Doubling:1", "--verify")
    assert_outputs(model.run({"x": random(4)}), [6 * random(4)])


@pytest.mark.parametrize("cache", ["on", "off"])
def test_infer_meta_runs_once_for_each_node(cache):
    write_ops(PROTOTYPE + BODY)
    text = "(float[2] a, float[3] b) => (y, z) { y = example.Gain(a) z = example.Gain(b) }"
    flags = [f"--model={save(onnx_model(text))}", "--output=m", "--py_op_path=ops.py"]
    assert atc(*flags, f"--cache_mode={cache}").count("infer_meta runs") == 2


def test_the_cache_answers_for_another_model_with_no_python():
    def compile_with(names, *flags):
        x, length = names
        text = f"(float[2,{length},8] {x}) => (y) {{ y = example.Rotary({x}) }}"
        flags = [f"--model={save(onnx_model(text))}", "--output=m", *flags]
        loaded = atc(*flags, f"--py_op_path={EXAMPLES}", env={"LD_DEBUG": "files"})
        return "libpython" in loaded, Path("m.om").read_bytes()

    assert compile_with(("x", "T"))[0]
    started_python, cached = compile_with(("tokens", "length"))
    assert not started_python
    assert cached == compile_with(("tokens", "length"), "--cache_mode=off")[1]


def test_an_edit_to_either_of_two_plugins_is_followed():
    write_ops(PROTOTYPE, "ops/a.py")
    for factor in (1, 2):
        write_ops(BODY.replace("x * gain", f"x * gain * {factor}"), "ops/b.py")
        model = compile_model(gain_model(), "--py_op_path=ops")
        assert_outputs(model.run({"x": random(2, 3)}), [3 * factor * random(2, 3)])
    write_ops(PROTOTYPE.replace("> 5", "> 1"), "ops/a.py")
    with pytest.raises(rt2.Error, match="at most five"):
        compile_model(gain_model(), "--py_op_path=ops").run({"x": random(2, 3)})


def test_onnx_integers_fill_bools_and_types():
    write_ops("""
        @register_op(op_type="Convert")
        def meta(x: TensorDesc, *, to: DataType, negate: bool) -> TensorDesc:
            return TensorDesc(x.shape, to)

        @register_op_body(op_type="Convert")
        def body(x, *, to, negate):
            assert negate is True
            return -x
        """)
    to = onnx.TensorProto.INT64
    source = onnx_model(f"(float[2] x) => (y) {{ y = any.Convert<to={to}, negate=1>(x) }}")
    model = compile_model(source, "--py_op_path=ops.py")
    assert_outputs(model.run({"x": [1.0, -2.0]}), [np.array([-1, 2])])


@pytest.mark.parametrize(
    ("source", "model", "message"),
    [
        (PROTOTYPE + BODY, gain_model(attrs="<gian=1.0>"), "no attribute 'gian'; it has [gain]"),
        (PROTOTYPE + BODY, gain_model(attrs='<gain="a">'), "'gain' must be of type"),
        (PROTOTYPE + BODY, gain_model("6,3"), "ValueError: at most five rows (ops.py:"),
        (PROTOTYPE, gain_model(), "has no implementation"),
    ],
)
def test_a_node_that_cannot_be_built_fails_by_name(source, model, message):
    write_ops(source)
    printed = atc(f"--model={save(model)}", "--output=m", "--py_op_path=ops.py", status=255)
    assert message in printed and "(Gain)" in printed
    assert not Path("m.om").exists()


def test_an_op_works_inside_a_loop_and_after_a_size_that_depends_on_data():
    write_ops(PROTOTYPE + BODY)
    text = """(float[N] x, int64 trips) => (y) {
      where = NonZero(x)
      start = Cast<to=1>(where)
      column = Transpose(start)
      y = Loop(trips, "", column) <body = b (int64 i, bool go, float[?,1] v) => (on, next) {
        on = Identity(go)
        next = example.Gain(v)
      }>
    }"""
    model = compile_model(onnx_model(text), "--py_op_path=ops.py")
    assert_outputs(model.run({"x": [0, 1, 0, 1], "trips": 3}), [np.float32([[8], [24]])])
    with pytest.raises(rt2.Error, match="at most five"):
        model.run({"x": [1] * 6, "trips": 1})
    assert len(model.run({"x": [1] * 6, "trips": 0})[0]) == 6


def state():
    return registered_ops(), _bridge.op_names(True)


GRAPH = "graph g(x: float32[2]) { y = Relu(x) return y }"
ONNX_PLUGIN = """
from ge.onnx_plugin import onnx_plugin
onnx_plugin(source="G", domain="d", opsets=[1], target="{}")
"""


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ("def broken(:", "SyntaxError"),
        (BODY + "raise OSError('disk')", "OSError: disk"),
        (PROTOTYPE.replace("2.0", "3.0"), "'Gain' is taken by meta (a.py:"),
        (PROTOTYPE.replace("Gain", "Relu"), "a built-in op has that name"),
        (PROTOTYPE.replace("Gain", "Other").replace(": float", ""), "must be annotated"),
        (BODY.replace("Gain", "Gian"), "no custom prototype; declare one"),
        (BODY.replace("Gain", "Relu"), "no custom prototype"),
        (BODY.replace("*, gain", "y"), "must be (x, *, gain)"),
        (BODY + BODY, "already has a body"),
        (ONNX_PLUGIN.format("Nothing"), "no registered op"),
        (ONNX_PLUGIN.format("Gain") * 2, "already claims d::G"),
    ],
)
def test_a_failed_load_leaves_the_registries_as_they_were(second, message):
    write_ops(PROTOTYPE, "ops/a.py")
    write_ops(second, "ops/b.py")
    before = state()
    with pytest.raises((GeError, ValueError)) as failure:
        build(GRAPH, py_op_path="ops")
    assert message in str(failure.value)
    assert state() == before
    write_ops(BODY, "ops/b.py")
    build(GRAPH, py_op_path="ops")
    assert state() == before


def test_loading_twice_changes_nothing():
    write_ops(PROTOTYPE + BODY)
    flags = [f"--model={save(gain_model())}", "--py_op_path=ops.py"]
    atc(*flags, "--output=once")
    twice = ["--py_op_path=ops.py:./ops.py:.", "--py_pass_path=ops.py", "--output=twice"]
    atc(*flags, *twice, env={"ASCEND_CUSTOM_OPP_PATH": Path.cwd()})
    assert Path("once.om").read_bytes() == Path("twice.om").read_bytes()


def good(x):
    return TensorDesc([7], x.data_type)


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda x: None, "must return a tuple of 2, but returned None"),
        (lambda x: [good(x), [x, x]], "but returned a list"),
        (lambda x: (good(x),), "but returned one of 1"),
        (lambda x: ([7], [x, x]), "output 0 must be a ge.runtime.TensorDesc, but is a list"),
        (lambda x: (good(x), x), "output 1 must be a list of TensorDesc"),
        (lambda x: (good(x), [x, None]), "item 1 of output 1 must be"),
        (lambda x: (good(x), [x]), "gives 1 tensors for the output 'y1', but the node has 2"),
        (lambda x: (good(x), [x, TensorDesc([-3], x.data_type)]), "negative size in [-3]"),
        (lambda x: (good(x), [x, TensorDesc([1.5], x.data_type)]), "must be an int, not float"),
        (lambda x: (good(x), [x, TensorDesc([1], "float")]), "must be a DataType"),
        (lambda x: (good(x), [x, TensorDesc([1], type(x.data_type)(13))]), "integer or bool type"),
        (lambda x: (good(x), [x, TensorDesc([1] * 17, x.data_type)]), "rank 17"),
        (lambda x: (good(x), [x, TensorDesc([2**70], x.data_type)]), "64 bits"),
    ],
)
@pytest.mark.parametrize("size", [3, -1])
def test_a_malformed_result_is_refused_and_commits_nothing(result, message, size):
    @register_op(op_type="Bad")
    def meta(x: TensorDesc) -> tuple[TensorDesc, list[TensorDesc]]:
        return result(x)

    text = f"graph g(x: float32[{size if size > 0 else 'N'}]) {{ a, b, c = Bad(x) return a, b, c }}"
    graph = Graph.from_text(text)
    (node,) = (node for node in graph.get_direct_nodes() if node.type == "Bad")

    def descs():
        return [(d.shape, d.data_type) for d in map(node.get_output_desc, range(3))]

    before = descs()
    with pytest.raises(GeError) as failure:
        GeUtils.infer_shape(graph, [[size]])
    assert message in str(failure.value) and "(Bad)" in str(failure.value)
    assert descs() == before


def test_what_infer_meta_was_lent_expires():
    kept = []

    @register_op(op_type="Keeps")
    def meta(x: TensorDesc) -> TensorDesc:
        kept.append(x)
        return x

    GeUtils.infer_shape(Graph.from_text("graph g(x: float32[2]) { y = Keeps(x) return y }"), [[2]])
    with pytest.raises(RuntimeError, match="expired"):
        _ = kept[0].shape


@pytest.mark.parametrize("stage", ["BEFORE_INFER_SHAPE", "AFTER_INFER_SHAPE"])
@pytest.mark.parametrize("result", ["x", "TensorDesc([-1, 1], x.data_type)"])
def test_a_decomposed_op_may_follow_or_leave_a_size_that_depends_on_data(stage, result):
    write_ops(PROTOTYPE.replace("return x", f"return {result}") + DECOMPOSE.format(stage=stage))
    text = """(float[N] x) => (y) {
      where = NonZero(x)
      start = Cast<to=1>(where)
      column = Transpose(start)
      y = example.Gain(column)
    }"""
    model = compile_model(onnx_model(text), "--py_op_path=ops.py")
    assert_outputs(model.run({"x": [0, 1, 0, 1]}), [np.float32([[2], [6]])])
    with pytest.raises(rt2.Error, match="at most five"):
        model.run({"x": [1] * 6})
