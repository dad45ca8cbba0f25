"""Passes that edit the graph themselves."""

import dataclasses

import numpy as np
import pytest
from ge.es import GraphBuilder
from ge.es import all as op
from ge.graph import Format, Graph
from ge.passes import (
    FuseCheckResult,
    SubgraphBoundary,
    SubgraphInput,
    SubgraphOutput,
    SubgraphRewriter,
    can_fuse,
    infer_shape,
    report_fuse,
)
from ge.testing import check_declines, check_rewrite, run_pass
from support.plugins import direct_pass

CHAIN = """graph(x: float32[N,3]) {
  a = Neg(x)
  b = Neg(a)
  y = Relu(b)
  return y
}"""
SHORT = "graph(x: float32[N,3]) { y = Relu(x) return y }"
KEYS = [
    "_user_stream_label",
    "_super_kernel_scope",
    "_super_kernel_options",
    "_op_aicore_num",
    "_op_vectorcore_num",
]


def nodes(graph, names):
    return [graph.find_node_by_name(name) for name in names]


def bypass_negations(graph):
    x, a, b, y = nodes(graph, "xaby")
    graph.remove_edge(b, 0, y, 0)
    graph.remove_edge(x, 0, a, 0)
    graph.add_data_edge(x, 0, y, 0)
    return a, b


def negations(graph):
    a, b = nodes(graph, "ab")
    entry, boundary = SubgraphInput(), SubgraphBoundary()
    assert entry.add_input(a, 0) == boundary.add_input(0, entry) == 0
    assert boundary.add_output(0, SubgraphOutput(b, 0)) == 0
    return boundary


def graph_of(function):
    builder = GraphBuilder()
    return builder.build_and_reset([function(builder.create_input(0))])


@pytest.mark.parametrize("status", [None, True, 2])
def test_what_means_success(status):
    check_declines(direct_pass(lambda graph, context: status), CHAIN)


@pytest.mark.parametrize("status", [False, 0])
def test_what_means_failure(status):
    def run(graph, context):
        context.set_error_message("no layout fits")
        return status

    with pytest.raises(RuntimeError, match=r"Direct.*\n?.*no layout fits"):
        run_pass(direct_pass(run), CHAIN)


@pytest.mark.parametrize("reported", [True, False])
def test_only_a_reported_edit_counts(reported):
    def run(graph, context):
        old = bypass_negations(graph)
        if reported:
            assert report_fuse(iter(old), [], context) is None
        for node in old:
            graph.remove_node(node)

    assert check_rewrite(direct_pass(run), CHAIN, after=SHORT).effect_times == reported


def test_a_failed_report_leaves_its_message_in_the_context():
    def run(graph, context):
        old = bypass_negations(graph)
        for node in old:
            graph.remove_node(node)
        with pytest.raises(RuntimeError, match="has been removed"):
            report_fuse(old, [], context)
        assert "node 'a'" in context.get_error_message()

    assert run_pass(direct_pass(run), CHAIN).effect_times == 0


def test_new_nodes_are_inferred_at_once():
    def run(graph, context):
        x, y = nodes(graph, "xy")
        half = graph.add_node("Muls", [(x, 0)], value=0.5, name="half")
        assert (half.name, half.get_output_desc(0).shape) == ("half", [-1, 3])
        whole = graph.add_node("Mul", [half, np.full(3, 2, np.float32)])
        graph.remove_edge(x, 0, y, 0)
        graph.add_data_edge(whole, 0, y, 0)
        with pytest.raises(TypeError, match="no attribute 'valeu'"):
            graph.add_node("Muls", [x], valeu=2.0)
        with pytest.raises(RuntimeError, match="Muls"):
            graph.add_node("Mulls", [x])

    check_rewrite(direct_pass(run), SHORT)


def test_writing_back_an_open_size_keeps_it():
    def run(graph, context):
        x = graph.find_node_by_name("x")
        x.update_output_desc(0, x.get_output_desc(0).set_format(Format.FORMAT_NCHW))

    x = run_pass(direct_pass(run), SHORT).graph.find_node_by_name("x")
    assert (x.get_output_desc(0).shape, x.get_output_desc(0).format) == (
        [-1, 3],
        Format.FORMAT_NCHW,
    )


def test_a_subgraph_is_edited_through_the_outer_graph():
    def run(graph, context):
        relu = graph.find_node_by_name("r")
        assert relu in graph.get_all_nodes()
        assert relu not in graph.get_direct_nodes()
        ((reader, port),) = relu.get_out_data_nodes_and_port_indexes(0)
        graph.remove_edge(relu, 0, reader, port)
        graph.add_data_edge(graph.add_node("Abs", [relu]), 0, reader, port)
        with pytest.raises(RuntimeError, match="another graph"):
            graph.add_control_edge(graph.find_node_by_name("x"), relu)

    before = """graph(flag: bool[], x: float32[3]) {
      y = If(flag, x) graph (a: float32[*]) { r = Relu(a) return r }
                      graph (a: float32[*]) { return a }
      return y
    }"""
    check_rewrite(direct_pass(run), before, before.replace("return r", "s = Abs(r) return s"))


@pytest.mark.parametrize("with_context", [True, False])
def test_replacing_a_region(with_context):
    def run(graph, context):
        boundary, replacement = negations(graph), graph_of(op.Identity)
        infer_shape(replacement, boundary)
        assert replacement.get_direct_nodes()[1].get_output_desc(0).shape == [-1, 3]
        if with_context:
            assert SubgraphRewriter.replace(boundary, replacement, context=context) is None
        else:
            assert SubgraphRewriter.replace(boundary, replacement) == 0

    after = "graph(x: float32[N,3]) { i = Identity(x) y = Relu(i) return y }"
    assert check_rewrite(direct_pass(run), CHAIN, after).effect_times == with_context


def test_a_failed_replacement_changes_nothing():
    def run(graph, context):
        with pytest.raises(RuntimeError):
            SubgraphRewriter.replace(negations(graph), graph_of(op.Shape), context=context)
        assert "float32" in context.get_error_message()

    check_declines(direct_pass(run), CHAIN)


def test_bad_regions_and_replacements_are_refused():
    graph = Graph.from_text(CHAIN.replace("return y", "return y, a"))
    with pytest.raises(RuntimeError, match="'a'"):
        SubgraphRewriter.replace(negations(graph), graph_of(op.Identity))
    with pytest.raises(RuntimeError, match="pairs"):
        SubgraphInput(nodes(graph, "a"))
    with pytest.raises(RuntimeError):
        infer_shape(Graph(), graph.find_node_by_name("a"))
    with pytest.raises(TypeError):
        infer_shape(graph_of(op.Identity), graph)


class TestCanFuse:
    def test_a_connected_set(self):
        result = can_fuse(iter(nodes(Graph.from_text(CHAIN), "ab")))
        assert result == FuseCheckResult(True, "")
        with pytest.raises(dataclasses.FrozenInstanceError):
            result.ok = False

    def test_an_empty_set_and_two_graphs(self):
        assert "empty" in can_fuse([]).reason
        apart = nodes(Graph.from_text(CHAIN), "a") + nodes(Graph.from_text(CHAIN), "b")
        assert can_fuse(apart) == FuseCheckResult(False, can_fuse(apart).reason)
        assert "different graphs" in can_fuse(apart).reason

    def test_a_cycle_through_data_or_control_edges(self):
        assert "cycle" in can_fuse(nodes(Graph.from_text(CHAIN), "ay")).reason
        text = "graph(x: float32[3]) { a = Neg(x) m = Abs(x) after a y = Relu(a) after m return y }"
        assert "cycle" in can_fuse(nodes(Graph.from_text(text), "ay")).reason

    @pytest.mark.parametrize("key", KEYS)
    def test_two_values_of_one_scheduling_attribute(self, key):
        a, b = nodes(Graph.from_text(CHAIN), "ab")
        a.set_attr(key, "1")
        assert can_fuse([a, b]).ok
        b.set_attr(key, "2")
        assert not can_fuse([a, b]).ok

    def test_what_is_no_live_node(self):
        graph = Graph.from_text(CHAIN)
        (a,) = nodes(graph, "a")
        graph.remove_node(a)
        with pytest.raises(RuntimeError, match="removed"):
            can_fuse([a])
        with pytest.raises(TypeError):
            can_fuse(["a"])
