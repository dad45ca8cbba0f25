"""What the engine decides where GE's documents are silent."""

from pathlib import Path

import numpy as np
import pytest
from ge.es.all import (
    Abs,
    ConcatD,
    LeakyRelu,
    Neg,
    ReduceSum,
    Relu,
    SoftmaxV2,
    SplitD,
    Sub,
    Tanh,
)
from ge.passes import PatternFusionPass, PatternMatcherConfigBuilder, any_of, optional, pattern
from ge.rt2 import Error as RunError
from ge.testing import check_declines, check_rewrite, run_pass
from pass_engine.pass_files import build, counts, results, rule
from support.models import random


def rewriting(shape, replace, config=None, accept=None):
    """A pattern pass, from two functions of its inputs."""
    count = shape.__code__.co_argcount

    class Rule(PatternFusionPass):
        def __init__(self):
            super().__init__(config)

        @pattern
        def form(self, inputs):
            return shape(*inputs[:count])

        def meet_requirements(self, match_result):
            return accept is None or accept(match_result)

        def replacement(self, inputs):
            return replace(*inputs[:count])

    return Rule


def graph(body, inputs="x: float32[2,3], y: float32[2,3]"):
    return f"graph({inputs}) {{ {body} }}"


def ops(result):
    boring = {"Data", "Const", "NetOutput"}
    return sorted(node.type for node in result.graph.get_all_nodes() if node.type not in boring)


DROP_ZERO = rewriting(lambda a: a + 0.0, lambda a: a)
LEAKY = "(float[4] x) => (float[4] y) { y = LeakyRelu<alpha = 0.25>(x) }"


def test_an_unread_difference_skips_the_match_and_says_so_even_from_the_cache():
    x = np.float32([-4, -1, 0, 2])
    for _ in range(2):
        output = build(LEAKY, rule("Unleak", "LeakyRelu(a)", "Relu(a)"))
        assert "Warning: pass 'Unleak' skipped 1 match" in output
        assert "'negative_slope' is 0.25, but the pattern's is 0.0, and no hook read it" in output
        assert counts()["Unleak"] == (1, 0)
        np.testing.assert_array_equal(results(x=x)[0], [-1, -0.25, 0, 2])


def test_a_difference_counts_as_read_only_for_that_node_key_and_match():
    def read(index):
        return lambda match: match.get_matched_nodes()[index].get_attr("negative_slope") >= 0

    def shape(a):
        return LeakyRelu(LeakyRelu(a))

    text = graph("p = LeakyRelu(x, negative_slope=0.5) q = LeakyRelu(p) return q")
    check_rewrite(rewriting(shape, Relu, accept=read(0)), text)
    check_declines(rewriting(shape, Relu, accept=read(1)), text, "no hook read it")

    calls = iter([read(0), read(1)])
    other = "r = LeakyRelu(y, negative_slope=0.5) s = LeakyRelu(r) return q, s"
    twice = run_pass(
        rewriting(shape, Relu, accept=lambda m: next(calls)(m)), text.replace("return q", other)
    )
    assert (twice.match_times, twice.effect_times) == (2, 1)


def test_ignore_unread_differences_opts_out():
    config = PatternMatcherConfigBuilder().ignore_unread_differences().build()
    text = graph("p = Add(x, float32[]{5}) return p")
    check_declines(DROP_ZERO, text, "its value is float32[]{5")
    assert ops(run_pass(rewriting(lambda a: a + 0.0, lambda a: a, config), text)) == []


@pytest.mark.parametrize("zero", ["float32[1]{0}", "float32[3]{0, 0, -0.0}", "float32[2,1]{0, 0}"])
def test_constants_compare_by_value_after_broadcasting(zero):
    check_rewrite(DROP_ZERO, graph(f"p = Add(x, {zero}) return p"), graph("return x as p"))
    check_declines(DROP_ZERO, graph("p = Add(x, float32[3]{0, 0, 1e-30}) return p"), "its value")


def test_a_number_compares_and_computes_in_the_precision_of_the_graph():
    text = graph("p = Mul(x, float16[]{0.1}) return p", "x: float16[4]")
    check_rewrite(rewriting(lambda a: a * 0.1, lambda a: a / 10), text)


def test_axes_compare_modulo_rank():
    softmax = rewriting(lambda a: SoftmaxV2(a, axes=[-1]), lambda a: Abs(SoftmaxV2(a, axes=[-1])))
    check_rewrite(softmax, graph("p = SoftmaxV2(x, axes=[1]) return p"))
    check_declines(softmax, graph("p = SoftmaxV2(x, axes=[0]) return p"), "'axes' is [0]")

    total = rewriting(lambda a: ReduceSum(Neg(a), [-1]), lambda a: Neg(ReduceSum(a, [-1])))
    check_rewrite(total, graph("n = Neg(x) p = ReduceSum(n, int64[1]{1}) return p"))
    check_declines(total, graph("n = Neg(x) p = ReduceSum(n, int64[1]{0}) return p"), "its value")


def test_omitted_attributes_compare_as_their_defaults():
    unleak = rewriting(lambda a: LeakyRelu(a), Relu)
    check_rewrite(unleak, graph("p = LeakyRelu(x, negative_slope=0.0) return p"))


def test_swapped_operands_match_and_hooks_see_the_pattern_s_order():
    seen = []

    def note(match):
        seen.append([match.get_captured_tensor(i).node.name for i in range(2)])
        return True

    subtract = rewriting(lambda a, b: a + Neg(b), lambda a, b: a - b, accept=note)
    check_rewrite(
        subtract, graph("n = Neg(x) p = Add(n, y) return p"), graph("p = Sub(y, x) return p")
    )
    assert seen == [["y", "x"]]
    check_declines(
        rewriting(lambda a, b: Sub(a, Neg(b)), lambda a, b: a + b),
        graph("n = Neg(x) p = Sub(n, y) return p"),
    )


def test_a_match_that_a_hook_turns_down_is_offered_swapped_and_counted_once():
    second_is_x = rewriting(
        lambda a, b: a + b,
        lambda a, b: a - Neg(b),
        accept=lambda m: m.get_captured_tensor(1).node.name == "x",
    )
    result = check_rewrite(
        second_is_x, graph("p = Add(x, y) return p"), graph("n = Neg(x) p = Sub(y, n) return p")
    )
    assert (result.match_times, result.effect_times) == (1, 1)


def test_a_shared_const_matches_and_stays():
    before = graph("c = Const(value=float32[]{0}) p = Add(x, c) q = Maximum(p, c) return q")
    check_rewrite(DROP_ZERO, before, graph("q = Maximum(x, float32[]{0}) return q"))


def test_concat_and_split_match_when_the_counts_are_equal():
    hoist = rewriting(
        lambda a, b: Relu(ConcatD([a, b], concat_dim=0, N=2)),
        lambda a, b: ConcatD([Relu(a), Relu(b)], concat_dim=0, N=2),
    )
    check_rewrite(hoist, graph("c = ConcatD(x, y, concat_dim=0, N=2) r = Relu(c) return r"))
    check_declines(
        hoist, graph("c = ConcatD(x, y, x, concat_dim=0, N=3) r = Relu(c) return r"), "3 inputs"
    )

    def halves(a):
        return SplitD(a, 2, split_dim=0, num_split=2)

    sink = rewriting(lambda a: halves(Neg(a)), lambda a: [Neg(part) for part in halves(a)])
    six = "x: float32[6]"
    check_rewrite(
        sink, graph("n = Neg(x) p, q = SplitD(n, split_dim=0, num_split=2) return p, q", six)
    )
    three = "n = Neg(x) p, q, r = SplitD(n, split_dim=0, num_split=3) return p, q, r"
    check_declines(sink, graph(three, six), "3 outputs")


def test_overlaps_go_in_topological_order():
    before = graph('p = Neg(x) q = Neg(p) r = Neg(q) named "last" return r')
    result = check_rewrite(rewriting(lambda a: Neg(Neg(a)), lambda a: a), before)
    assert [node.name for node in result.graph.get_direct_nodes() if node.type == "Neg"] == ["last"]


def test_a_pass_repeats_until_nothing_changes():
    hoist = rewriting(lambda a: Neg(Tanh(a)), lambda a: Tanh(Neg(a)))
    result = check_rewrite(
        hoist,
        graph("p = Tanh(x) q = Tanh(p) r = Tanh(q) s = Neg(r) return s"),
        graph("n = Neg(x) p = Tanh(n) q = Tanh(p) s = Tanh(q) return s"),
    )
    assert result.effect_times == 3


def test_a_pass_does_not_rematch_what_it_made():
    result = check_rewrite(
        rewriting(lambda a: Relu(a), lambda a: Relu(Relu(a))), graph("p = Relu(x) return p")
    )
    assert ops(result) == ["Relu", "Relu"]


def test_an_endless_rewrite_is_stopped_and_named():
    # The old Const is in every match, and the replacement reads it again.
    model = "(float[4] x) => (float[4] y) { p = Mul(x, one) y = Pow(p, one) }"
    output = build(
        model,
        rule("Again", "Pow(a * 1.0, b)", "Pow(a * b, b)"),
        weights={"one": np.float32(1)},
        status=255,
    )
    assert "pass 'Again' failed" in output
    assert "endless" in output


def test_passes_run_by_stage_then_path_then_registration():
    def printing(name, stage="AFTER_INFER_SHAPE"):
        return (
            f"@register_fusion_pass(name='{name}', stage=PassStage.{stage})\n"
            f"class {name}(FusionBasePass):\n"
            f"    def run(self, graph, context):\n        print('ran {name}')\n"
        )

    header = "from ge.passes import *\n"
    Path("z.py").write_text(header + printing("Z2") + printing("Z1"))
    Path("a.py").write_text(header + printing("A") + printing("Early", "BEFORE_INFER_SHAPE"))
    output = build(LEAKY, flags=["--py_pass_path=z.py:a.py"])
    assert [line[4:] for line in output.splitlines() if line.startswith("ran ")] == [
        "Early",
        "Z2",
        "Z1",
        "A",
    ]


@pytest.mark.parametrize("stage", ["BEFORE_INFER_SHAPE", "AFTER_ORIGIN_GRAPH_OPTIMIZE"])
def test_edits_are_inferred_and_writing_back_minus_one_keeps_the_symbol(stage):
    source = f"""
    @register_fusion_pass(name="Edit", stage=PassStage.{stage})
    class Edit(FusionBasePass):
        def run(self, graph, context):
            data = graph.find_node_by_name("x")
            data.update_output_desc(0, data.get_output_desc(0))
            added = graph.add_node("ConcatD", [(data, 0), (data, 0)], concat_dim=1, N=2)
            print("added", list(added.get_output_desc(0).shape))
            (relu,) = [node for node in graph.get_direct_nodes() if node.type == "Relu"]
            graph.remove_edge(data, 0, relu, 0)
            graph.add_data_edge(added, 0, relu, 0)
            print("relu", list(relu.get_output_desc(0).shape))
    """
    output = build("(float[N,2] x) => (y) { y = Relu(x) }", source)
    assert "added [-1, 4]\nrelu [-1, 4]" in output
    assert results(x=random(5, 2))[0].shape == (5, 4)
    assert counts()["Edit"] == (0, 0)  # The edit holds, though it was not reported.


def test_a_replacement_may_ignore_inputs():
    first = rewriting(lambda a, b: a + (b - b), lambda a, b: a)
    check_rewrite(
        first, graph("t = Tanh(y) z = Sub(t, t) p = Add(x, z) return p"), graph("return x as p")
    )


@pytest.mark.parametrize(
    ("replacement", "becomes"),
    [("Cast(a, dst_type=3)", "int32[4]"), ("ConcatD([a, a], concat_dim=0, N=2)", "float32[8]")],
)
def test_a_provable_change_of_type_names_pass_node_and_both_types(replacement, becomes):
    model = "(float[4] x) => (y) { [act] y = Relu(x) }"
    output = build(model, rule("Wrong", "Relu(a)", replacement), status=255)
    assert "pass 'Wrong' failed" in output
    assert f"output 0 of node 'act' (Relu) from float32[4] to {becomes}" in output


def test_a_change_that_cannot_be_decided_is_checked_at_run_time():
    model = "(float[N] x, float[M] y) => (z) { d = Sub(y, y) [sum] z = Add(x, d) }"
    build(model, rule("First", "a + (b - b)", "a"))
    np.testing.assert_array_equal(results(x=random(3), y=random(1))[0], random(3))
    with pytest.raises(RunError, match=r"replaced node 'sum' \(Add\).* from 3 to 1"):
        results(x=random(1), y=random(3))


def test_a_pass_that_raises_stops_the_build_and_leaves_the_old_model():
    Path("model.om").write_text("earlier")
    output = build(LEAKY, rule("Raises", "LeakyRelu(a)", "1 / 0"), status=255)
    assert "pass 'Raises' failed" in output
    assert "Traceback" in output
    assert "ZeroDivisionError" in output
    assert Path("model.om").read_text() == "earlier"


def test_optional_and_alternative_nodes_cover_variants():
    def shape(a):
        return Relu(optional(Abs(any_of(a * a, Relu(a)))))

    drop = rewriting(shape, lambda a: Abs(a))
    for body in [
        "p = Mul(x, x) q = Abs(p)",
        "q = Mul(x, x)",
        "p = Relu(x) q = Abs(p)",
        "q = Relu(x)",
    ]:
        assert ops(run_pass(drop, graph(f"{body} r = Relu(q) return r"))) == ["Abs"]
    check_declines(drop, graph("q = Mul(x, y) r = Relu(q) return r"))


def test_an_optional_last_node_is_taken_where_it_is_there():
    result = run_pass(
        rewriting(lambda a: optional(Relu(Abs(a))), lambda a: Tanh(a)),
        graph("p = Abs(x) q = Relu(p) r = Abs(y) return q, r"),
    )
    assert ops(result) == ["Tanh", "Tanh"]


def test_a_pattern_with_two_outputs_is_skipped_where_it_would_close_a_cycle():
    both = rewriting(lambda a, b: [Relu(a), a - b], lambda a, b: [Abs(Relu(a)), a + Neg(b)])
    check_rewrite(both, graph("p = Relu(x) q = Sub(x, y) return p, q"))
    cyclic = graph('p = Relu(x) t = Tanh(p) named "between" q = Sub(x, t) return q')
    check_declines(both, cyclic, "cycle through node 'between'")


def test_a_result_that_leaves_the_match_must_be_an_output_of_the_pattern():
    cancel = rewriting(lambda a: Neg(Neg(a)), lambda a: a)
    check_declines(
        cancel, graph("p = Neg(x) q = Neg(p) return p, q"), "also an output of the graph"
    )
    branch = "graph (a: float32[*]) { return a }"
    captured = f"p = Neg(x) q = Neg(p) r = If(c, p) {branch} {branch} return q, r"
    check_declines(cancel, graph(captured, "x: float32[2], c: bool[]"), "(If)")


def test_passes_reach_into_loops_and_branches_and_replay_there():
    model = """(float[3] x, int64 n, bool c) => (y) {
        y = Loop(n, "", x) <body = body (int64 i, bool go, float[3] v) => (bool on, float[3] w) {
            on = Identity(go)
            a = Neg(v)  b = Neg(a)
            w = If(c) <
                then_branch = t () => (float[3] r) { p = Neg(b)  q = Neg(p)  r = Add(q, x) },
                else_branch = e () => (float[3] s) { s = Identity(b) }>
        }>
    }"""
    files = []
    for _ in range(2):
        build(model, rule("Cancel", "Neg(Neg(a))", "a"), flags=["--require_fusion=Cancel:2"])
        files.append(Path("model.om").read_bytes())
    assert files[0] == files[1]
    (y,) = results(x=random(3), n=np.array(2), c=np.array(True))
    np.testing.assert_allclose(y, 3 * random(3), rtol=1e-6)
