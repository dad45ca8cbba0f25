"""A replacement graph must have the inputs and outputs of what it replaces, on every road."""

import pytest
from ge.es import GraphBuilder
from ge.es import all as op
from ge.passes import (
    DecomposePass,
    FusionBasePass,
    PatternFusionPass,
    SubgraphBoundary,
    SubgraphInput,
    SubgraphOutput,
    SubgraphRewriter,
)
from ge.testing import check_rewrite, run_pass
from pass_engine.pass_files import build, results
from support.models import assert_outputs, random
from support.programs import write


def graph_of(function):
    builder = GraphBuilder()
    indexes = range(function.__code__.co_argcount)
    outputs = function(*map(builder.create_input, indexes))
    return builder.build_and_reset(outputs if isinstance(outputs, list) else [outputs])


def decomposing(op_type, function):
    class Decompose(DecomposePass):
        op_types = (op_type,)

        def replacement(self, node):
            return graph_of(function)

    return Decompose


def matching(op_type, function):
    class Match(PatternFusionPass):
        def patterns(self):
            return [graph_of(lambda a, b, c: getattr(op, op_type)(a, b, c))]

        def replacement(self, match):
            return graph_of(function)

    return Match


def rewriting(op_type, function):
    class Rewrite(FusionBasePass):
        def run(self, graph, context):
            (node,) = [node for node in graph.get_all_nodes() if node.type == op_type]
            boundary = SubgraphBoundary()
            for port in range(node.get_inputs_size()):
                boundary.add_input(port, SubgraphInput([(node, port)]))
            boundary.add_output(0, SubgraphOutput(node, 0))
            SubgraphRewriter.replace(boundary, graph_of(function))

    return Rewrite


def clip(operands):
    return (
        "graph(x: float32[9], low: float32[], high: float32[]) "
        f"{{ y = ClipByValue({operands}) return y }}"
    )


ROADS = pytest.mark.parametrize("road", [decomposing, matching, rewriting])


@ROADS
def test_a_missing_input_is_named_with_the_pass_and_the_remedy(road):
    with pytest.raises(RuntimeError, match=r"(?s)pass '\w+' failed.*has 2 inputs.*has 3") as caught:
        run_pass(road("ClipByValue", lambda x, low: op.Maximum(x, low)), clip("x, low, high"))
    assert "input 2, from node 'high' (Data), would be dropped. Create one" in str(caught.value)


@ROADS
def test_a_spare_input_is_refused_though_nothing_reads_it(road):
    rule = road("ClipByValue", lambda x, low, high, spare: op.Minimum(op.Maximum(x, low), high))
    with pytest.raises(RuntimeError, match="nothing would feed its input 3"):
        run_pass(rule, clip("x, low, high"))


@ROADS
@pytest.mark.parametrize(
    "function", [lambda x, high: op.Minimum(x, high), lambda x, _, high: op.Minimum(x, high)]
)
def test_a_tensor_that_feeds_two_ports_counts_once_or_twice(road, function):
    check_rewrite(road("ClipByValue", function), clip("x, x, high"))


def test_an_absent_input_keeps_its_place():
    text = """graph(x: float32[9]) {
        y = StridedSliceV2(x, int64[1]{0}, int64[1]{9}, _, int64[1]{2}) return y }"""
    again = decomposing("StridedSliceV2", lambda x, a, b, _, c: op.StridedSliceV2(x, a, b, [0], c))
    check_rewrite(again, text)
    without_steps = decomposing("StridedSliceV2", lambda x, a, b, c: op.StridedSliceV2(x, a, b, c))
    with pytest.raises(RuntimeError, match="input 4, from node"):
        run_pass(without_steps, text)


def test_outputs_may_be_neither_added_nor_missed():
    text = "graph(x: float32[4]) { p, q = SplitD(x, split_dim=0, num_split=2) return p, q }"
    half = decomposing("SplitD", lambda x: op.Slice(x, [0], [2]))
    for rule in (half, decomposing("SplitD", lambda x: [x, x, x])):
        with pytest.raises(RuntimeError, match=r"but what it replaces has 2\. Return one"):
            run_pass(rule, text)
    check_rewrite(half, text.replace("return p, q", "return p"))


def test_an_onnx_plugin_s_decomposition_follows_the_same_rule():
    plugin = """
    from ge.es import GraphBuilder
    from ge.onnx_plugin import onnx_plugin

    @onnx_plugin(source="Blend", domain="my", opsets=[1], target="PartitionedCall").decompose
    def parts(source):
        builder = GraphBuilder()
        a, b = builder.create_inputs(2)
        return builder.build_and_reset([a - b])
    """
    flags = [f"--py_op_path={write('ops.py', plugin)}"]
    model = "(float[4] x, float[4] w, float[4] z) => (y) {{ [mix] y = my.Blend({}) }}".format
    output = build(model("x, w, z"), flags=flags, status=255)
    assert "node 'mix' (Blend): in its ONNX plug-in's decompose callback" in output
    assert "input 2, from node 'z' (Data), would be dropped" in output
    assert "nothing would feed its input 1" in build(model("x"), flags=flags, status=255)
    build(model("x, x, z"), flags=flags)
    x, w, z = (random(4, seed=seed) for seed in range(3))
    assert_outputs(results(x=x, w=w, z=z), [x - z])
