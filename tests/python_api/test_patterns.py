"""Pattern and decompose passes: the forms of their hooks, and what matches."""

import numpy as np
import pytest
from ge.es import GraphBuilder
from ge.es import all as op
from ge.graph import DataType
from ge.passes import (
    DecomposePass,
    NodeIo,
    PatternFusionPass,
    PatternMatcherConfigBuilder,
    any_of,
    create_pattern,
    create_replacement,
    infer_shape,
    optional,
    pattern,
)
from ge.testing import check_declines, check_rewrite, run_pass
from support.models import onnx_model, save
from support.plugins import fusion_counts, pass_file, rule

DENSE = """graph(a: float32[N,3], b: float32[3,4], c: float32[4]) {
  p = MatMul(a, b)
  y = Add(p, c)
  return y
}"""
GEMM = """graph(a: float32[N,3], b: float32[3,4], c: float32[4]) {
  y = GEMM(a, b, c, float32[]{1}, float32[]{1})
  return y
}"""


def unary(*lines, type="float32[2,3]"):
    return f"graph(x: {type}) {{\n" + "\n".join(lines) + "\n}"


def matmul_add(inputs):
    a, b, c = inputs[:3]
    return op.MatMul(a, b) + c


def gemm(inputs):
    return op.GEMM(*inputs[:3], 1.0, 1.0)


def names(nodes):
    return [node.name for node in nodes]


def captures(match, count):
    return [match.get_captured_tensor(index).node.name for index in range(count)]


@pytest.mark.parametrize(
    "replace",
    [
        gemm,
        lambda inputs, match_result: match_result.get_matched_nodes() and gemm(inputs),
        lambda inputs, context: context.get_pass_name() and [gemm(inputs)],
        lambda inputs, m, context: str(m) and context.get_pass_name() and (gemm(inputs),),
    ],
)
def test_each_form_of_an_expression_replacement(replace):
    result = check_rewrite(rule(matmul_add, replace), DENSE, after=GEMM)
    assert (result.match_times, result.effect_times) == (1, 1)


def test_an_expression_pattern_captures_inputs_and_then_outputs():
    seen = []

    def meet(match, context):
        seen.extend([match.get_pattern_graph_name(), names(match.get_matched_nodes())])
        seen.extend([captures(match, 4), context.get_error_message(), str(match)])
        return True

    check_rewrite(rule(matmul_add, gemm, meet), DENSE)
    assert seen[:4] == ["Rule_find_pattern", ["p", "y"], ["a", "b", "c", "y"], ""]
    assert "node 'p' (MatMul)" in seen[4]


def test_the_graph_style():
    class GraphStyle(PatternFusionPass):
        def patterns(self):
            builder = GraphBuilder("dense")
            a, b, c = builder.create_inputs(3)
            product = op.MatMul(a, b)
            found = create_pattern(builder.build_and_reset([product + c]))
            found.capture_tensor(product).capture_tensor(c._get_node_snapshot())
            found.capture_tensor(NodeIo(a._get_node_snapshot()))
            assert found.is_valid()
            assert [io.node.type for io in found.get_captured_tensors()] == [
                "MatMul",
                "Data",
                "Data",
            ]
            yield found

        def meet_requirements(self, match_result):
            assert match_result.get_pattern_graph_name() == "dense"
            return captures(match_result, 3) == ["p", "c", "a"]

        def replacement(self, match_result):
            builder = GraphBuilder()
            y = gemm(builder.create_inputs(3))
            graph = builder.build_and_reset([y])
            infer_shape(graph, match_result)
            assert y._get_node_snapshot().get_output_desc(0).shape == [-1, 4]
            return create_replacement(graph)

    check_rewrite(GraphStyle, DENSE, after=GEMM)


def test_several_patterns_and_several_outputs():
    class Several(PatternFusionPass):
        @pattern
        def pair(self, inputs):
            negated = op.Neg(inputs[0])
            return negated, op.Abs(negated)

        @pattern
        def other_pair(self, inputs):
            negated = inputs[0] * -1
            return [negated, op.Abs(negated)]

        def replacement(self, inputs):
            return [0 - inputs[0], op.Abs(inputs[0])]

    after = unary("a = Sub(float32[]{0}, x)", "b = Abs(x)", "return a, b")
    for negation in ("Neg(x)", "Mul(x, float32[]{-1})"):
        check_rewrite(Several, unary(f"a = {negation}", "b = Abs(a)", "return a, b"), after)


def test_a_bare_input_deletes_the_match():
    drop = rule(lambda inputs: inputs[0] + 0, lambda inputs: inputs[0])
    before = unary("a = Add(x, float32[]{0})", "y = Relu(a)", "return y")
    check_rewrite(drop, before, unary("y = Relu(x)", "return y"))


def test_replacements_that_differ_from_match_to_match():
    def replace(inputs, match):
        return inputs[0] * match.get_matched_nodes()[0].get_attr("value")

    scales = ["2.0", "2.0", "3.0", "0.0", "-0.0"]
    outputs = "return " + ", ".join(f"y{i}" for i in range(len(scales)))
    before = unary(*(f"y{i} = Muls(x, value={s})" for i, s in enumerate(scales)), outputs)
    after = unary(*(f"y{i} = Mul(x, float32[]{{{s}}})" for i, s in enumerate(scales)), outputs)
    check_rewrite(rule(lambda inputs: op.Muls(inputs[0], 1.0), replace), before, after)


def test_a_list_that_changes_while_a_replacement_is_built():
    def replace(inputs):
        order = [1, 2, 0]
        turned = op.TransposeD(inputs[0], order)
        order[:] = [2, 0, 1]
        return op.TransposeD(turned, order)

    before = unary("y = Identity(x)", "return y", type="float32[2,2,2]")
    check_rewrite(rule(lambda inputs: op.Identity(inputs[0]), replace), before)


@pytest.mark.parametrize("type", ["float16", "float64", "int32"])
def test_a_bare_number_takes_the_type_of_its_reader(type):
    double = rule(lambda inputs: inputs[0] + inputs[0], lambda inputs: inputs[0] * np.sqrt(4))
    before = unary("y = Add(x, x)", "return y", type=f"{type}[3]")
    check_rewrite(
        double, before, unary(f"y = Mul(x, {type}[]{{2}})", "return y", type=f"{type}[3]")
    )


def test_a_bare_number_keeps_its_digits_beside_doubles():
    tenth = rule(lambda inputs: inputs[0] / 10, lambda inputs: inputs[0] * 0.1)
    before = unary("y = RealDiv(x, float64[]{10})", "return y", type="float64[3]")
    check_rewrite(tenth, before, unary("y = Mul(x, float64[]{0.1})", "return y", type="float64[3]"))


def test_a_hook_turns_a_match_down_with_a_reason():
    def meet(match, context):
        context.set_error_message("too small to matter")
        return False

    assert check_declines(rule(matmul_add, gemm, meet), DENSE, "too small").match_times == 1
    check_declines(rule(matmul_add, gemm, lambda match: None), DENSE, "`return True` missing")


def test_a_miss_is_explained_with_the_line_of_the_pattern():
    result = check_declines(rule(matmul_add, gemm), DENSE.replace("MatMul", "BatchMatMulV2"))
    assert any("test_patterns.py:" in m and "op.MatMul(a, b) + c" in m for m in result.misses)


def test_input_counts_must_agree_and_inner_results_must_stay_inside():
    check_declines(rule(matmul_add, gemm), DENSE.replace("MatMul(a, b)", "MatMul(a, b, c)"))
    check_declines(rule(matmul_add, gemm), DENSE.replace("return y", "return y, p"))


def test_swapped_operands_match_in_the_patterns_order():
    in_order = rule(matmul_add, gemm, lambda match: captures(match, 3) == ["a", "b", "c"])
    check_rewrite(in_order, DENSE.replace("Add(p, c)", "Add(c, p)"), after=GEMM)


class TestDifferences:
    TURNED = DENSE.replace("b: float32[3,4]", "b: float32[4,3]").replace(
        "MatMul(a, b)", "MatMul(a, b, transpose_x2=true)"
    )
    PLUS_ONE = unary("y = Add(x, float32[]{1})", "return y")

    def test_an_unread_attribute_blocks_the_rewrite(self):
        check_declines(rule(matmul_add, gemm), self.TURNED, "transpose_x2")

    def test_one_that_was_read_does_not(self):
        def replace(inputs, match):
            turned = match.get_matched_nodes()[0].get_attr("transpose_x2")
            return op.GEMM(*inputs[:3], 1.0, 1.0, transpose_b=turned)

        check_rewrite(rule(matmul_add, replace), self.TURNED)

    def test_a_constant_matches_any_but_must_be_read(self):
        def read(match):
            (const,) = (node for node in match.get_matched_nodes() if node.type == "Const")
            return const.get_attr("value").data == 1

        def find(inputs):
            return inputs[0] + 0

        check_declines(rule(find, lambda inputs: inputs[0]), self.PLUS_ONE)
        check_rewrite(rule(find, lambda inputs: op.Adds(inputs[0], 1.0), read), self.PLUS_ONE)

    def test_opting_out(self):
        config = PatternMatcherConfigBuilder().ignore_unread_differences().build()
        drop = rule(lambda inputs: inputs[0] + 0, lambda inputs: inputs[0], config=config)
        with pytest.raises(AssertionError, match="changed the results"):
            check_rewrite(drop, self.PLUS_ONE)

    def test_exact_matching_enters_no_hook(self):
        config = (
            PatternMatcherConfigBuilder().enable_const_value_match().enable_ir_attr_match().build()
        )
        assert config.is_enable_const_value_match()
        assert config.is_enable_ir_attr_match()
        assert run_pass(rule(matmul_add, gemm, config=config), self.TURNED).match_times == 0
        for value, matches in [(1.0, 1), (2.0, 0)]:
            find = rule(
                lambda inputs, v=value: inputs[0] + v, lambda inputs: inputs[0], config=config
            )
            assert run_pass(find, self.PLUS_ONE).match_times == matches

    def test_the_console_names_the_pass(self, build):
        source = """
            from ge.es.all import LeakyRelu

            @register_fusion_pass(name="Careless", stage=PassStage.BEFORE_INFER_SHAPE)
            class Careless(PatternFusionPass):
                @pattern
                def leaky(self, inputs):
                    return LeakyRelu(inputs[0])

                def replacement(self, inputs):
                    return Relu(inputs[0])
            """
        save(onnx_model("(float[3] x) => (y) { y = LeakyRelu<alpha = 0.5>(x) }"))
        printed = build(f"--py_pass_path={pass_file('careless.py', source)}")
        assert "Careless" in printed
        assert "negative_slope" in printed
        assert fusion_counts("Careless") == (1, 0)


def test_a_shared_constant_stays_for_its_other_reader():
    zero = "zero = Const(value=float32[]{0})"
    before = unary(zero, "a = Add(x, zero)", "y = Maximum(a, zero)", "return y")
    drop = rule(lambda inputs: inputs[0] + 0, lambda inputs: inputs[0])
    check_rewrite(drop, before, unary(zero, "y = Maximum(x, zero)", "return y"))


def test_concat_matches_when_the_counts_are_equal():
    tile = rule(
        lambda inputs: op.ConcatD([inputs[0], inputs[0]], 0),
        lambda inputs: op.Tile(inputs[0], [2, 1]),
    )
    check_rewrite(tile, unary("y = ConcatD(x, x, concat_dim=0, N=2)", "return y"))
    check_declines(tile, unary("y = ConcatD(x, x, x, concat_dim=0, N=3)", "return y"))


def test_overlaps_are_rewritten_until_none_is_left():
    once = rule(lambda inputs: op.Relu(op.Relu(inputs[0])), lambda inputs: op.Relu(inputs[0]))
    before = unary("a = Relu(x)", "b = Relu(a)", "y = Relu(b)", "return y")
    check_rewrite(once, before, unary("y = Relu(x)", "return y"))


def test_a_pass_does_not_match_only_its_own_nodes_again():
    twice = rule(lambda inputs: op.Relu(inputs[0]), lambda inputs: op.Relu(op.Relu(inputs[0])))
    assert check_rewrite(twice, unary("y = Relu(x)", "return y")).effect_times == 1


def test_a_replacement_may_ignore_inputs():
    undo = rule(
        lambda inputs: inputs[0] + inputs[1] - inputs[1], lambda inputs: op.Identity(inputs[0])
    )
    before = "graph(x: int32[3], z: int32[3]) { a = Add(x, z) y = Sub(a, z) return y }"
    check_rewrite(undo, before)


def test_a_replacement_may_not_change_a_type():
    narrow = rule(
        lambda inputs: op.Relu(inputs[0]), lambda inputs: op.Cast(inputs[0], DataType.DT_INT8)
    )
    with pytest.raises(RuntimeError) as failure:
        run_pass(narrow, unary("y = Relu(x)", "return y"))
    assert all(text in str(failure.value) for text in ("Rule", "'y'", "float32[2,3]", "int8[2,3]"))


@pytest.mark.parametrize("inner", ["Identity(x)", "Neg(x)", None])
def test_optional_and_alternative_nodes(inner):
    def find(inputs):
        x = inputs[0]
        return op.Abs(any_of(op.Neg(x), optional(op.Identity(x))))

    lines = [f"a = {inner}", "y = Abs(a)"] if inner else ["y = Abs(x)"]
    after = unary("n = Neg(x)", "y = Maximum(x, n)", "return y")
    check_rewrite(
        rule(find, lambda inputs: op.Maximum(inputs[0], -inputs[0])),
        unary(*lines, "return y"),
        after,
    )


BRANCHES = """graph(flag: bool[], x: float32[3]) {
  y = If(flag, x) graph (a: float32[*]) { r = Relu(a) return r } graph (a: float32[*]) { return a }
  return y
}"""
CLAMPED = BRANCHES.replace("Relu(a)", "Maximum(a, float32[]{0})")


def test_a_pattern_reaches_into_a_branch():
    def meet(match):
        return match.get_matched_nodes()[0].get_input_desc(0).shape == [3]

    clamp = rule(lambda inputs: op.Relu(inputs[0]), lambda inputs: op.Maximum(inputs[0], 0), meet)
    check_rewrite(clamp, BRANCHES, after=CLAMPED)


def test_a_replacement_with_branches_that_hold_bare_numbers():
    def replace(inputs):
        branches = []
        for function in (lambda a: a * 2, lambda a: a / 0.5):
            builder = GraphBuilder()
            branches.append(builder.build_and_reset([function(builder.create_input(0))]))
        return op.If(op.ReduceMax(inputs[0], [0, 1]), [inputs[0]], 1, *branches)

    before = unary("y = Add(x, x)", "return y", type="float16[2,3]")
    check_rewrite(rule(lambda inputs: inputs[0] + inputs[0], replace), before)


def test_a_decompose_pass_with_contexts():
    class Clamp(DecomposePass):
        op_types = ("Relu",)

        def meet_requirements(self, node, context):
            return node.name == context.get_option_value("only")

        def replacement(self, node, context):
            builder = GraphBuilder(context.get_pass_name())
            y = op.Maximum(builder.create_input(0), 0.0)
            graph = builder.build_and_reset([y])
            infer_shape(graph, node)
            assert y._get_node_snapshot().get_output_desc(0).shape == [3]
            return graph

    check_rewrite(Clamp, BRANCHES, after=CLAMPED, options={"only": "r"})
    check_declines(Clamp, BRANCHES, options={"only": "other"})


@pytest.mark.parametrize(
    ("find", "replace", "message"),
    [
        (lambda inputs: op.Add(*inputs), gemm, "say how many inputs"),
        (lambda inputs: None, gemm, "must return a TensorHolder"),
        (matmul_add, lambda inputs: [], "must return a TensorHolder"),
        (matmul_add, lambda inputs: inputs[3], "has 3 inputs, so no input 3"),
        (matmul_add, lambda match: None, "must be Graph, not NoneType"),
        (matmul_add, lambda inputs, a, b: None, "cannot take \\(inputs, a, b\\)"),
        (
            matmul_add,
            lambda inputs: op.Muls(inputs[0], "two"),
            "'value' of Muls must be of type float",
        ),
    ],
)
def test_a_mistake_in_a_hook_is_named(find, replace, message):
    with pytest.raises(RuntimeError, match=message):
        run_pass(rule(find, replace), DENSE)


def test_the_checks_of_ge_testing_can_fail():
    fuse = rule(matmul_add, gemm)
    with pytest.raises(AssertionError, match="changed nothing"):
        check_rewrite(fuse, GEMM)
    with pytest.raises(AssertionError, match="should have made"):
        check_rewrite(fuse, DENSE, after=GEMM.replace("{1})", "{2})"))
    with pytest.raises(AssertionError, match="should have declined"):
        check_declines(fuse, DENSE)
    with pytest.raises(AssertionError, match="but not with 'whim'"):
        check_declines(fuse, GEMM, "whim")
