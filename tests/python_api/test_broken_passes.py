"""A pass that breaks the rules gets an error that names it."""

from pathlib import Path

import pytest
from support.plugins import pass_file

DIRECT = """
kept = []

@register_fusion_pass(name="Culprit", stage=PassStage.BEFORE_INFER_SHAPE)
class Culprit(FusionBasePass):
    def run(self, graph, context):
        x, first, second, output = graph.get_direct_nodes()
        {}
"""

KEEPER = """
kept = {{}}

@register_fusion_pass(name="Keeper", stage=PassStage.BEFORE_INFER_SHAPE)
class Keeper(FusionBasePass):
    def run(self, graph, context):
        kept.update(graph=graph, context=context, node=graph.find_node_by_name("first"))

@register_fusion_pass(name="PatternKeeper", stage=PassStage.BEFORE_INFER_SHAPE)
class PatternKeeper(PatternFusionPass):
    @pattern
    def negation(self, inputs):
        return Neg(inputs[0])

    def replacement(self, inputs, match):
        kept.update(match=match, inputs=inputs, tensor=inputs[0])
        return 0 - inputs[0]

@register_fusion_pass(name="Culprit", stage=PassStage.AFTER_ORIGIN_GRAPH_OPTIMIZE)
class Culprit(FusionBasePass):
    def run(self, graph, context):
        {}
"""


@pytest.fixture
def failure_of(build):
    def run(source):
        printed = build(f"--py_pass_path={pass_file('culprit.py', source)}", status=255)
        assert not Path("model.om").exists()
        message = printed.partition("ATC run failed")[2]
        assert "Culprit" in message
        return message

    return run


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("graph.remove_edge(x, 0, first, 0); graph.add_data_edge(second, 0, first, 0)", "cycle"),
        ("graph.add_control_edge(second, first); graph.get_direct_nodes()", "cycle"),
        ("graph.remove_edge(first, 0, second, 0)", "is not connected"),
        ("graph.remove_node(first)", "is not connected"),
        ("graph.remove_node(output)", "no outputs"),
        ("graph.remove_node(first); first.get_attr('a')", "'first' (Neg) has been removed"),
        ("graph.remove_node(first); graph.add_data_edge(first, 0, second, 0)", "has been removed"),
        ("graph.remove_node(first); graph.remove_node(first)", "has been removed"),
        ("graph.add_data_edge(x, 0, second, 0)", "call remove_edge first"),
        ("graph.add_data_edge(x, 0, second, 2**40)", "has no input"),
        ("graph.add_node('Neg', [(x, 7)])", "no output 7"),
        ("x.set_attr('index', 5)", "numbered from 0"),
        ("while True: first.set_attr('note', 1)", "seems endless"),
        ("raise SystemExit(0)", "SystemExit"),
        ("return 'done'", "must return None, a bool or an int"),
    ],
)
def test_a_bad_edit(failure_of, statement, cause):
    assert cause in failure_of(DIRECT.format(statement))


@pytest.mark.parametrize(
    ("statement", "lender"),
    [
        ("kept['graph'].get_direct_nodes()", "'Keeper'"),
        ("kept['node'].name", "'Keeper'"),
        ("graph.remove_node(kept['node'])", "'Keeper'"),
        ("kept['context'].set_error_message('late')", "'Keeper'"),
        ("kept['match'].get_matched_nodes()", "'PatternKeeper'"),
        ("kept['inputs'][0]", "replacement hook"),
        ("Relu(kept['tensor'])", "replacement hook"),
    ],
)
def test_an_object_that_was_kept(failure_of, statement, lender):
    message = failure_of(KEEPER.format(statement))
    assert "expired" in message
    assert lender in message


def test_objects_that_are_kept_until_the_process_ends(build):
    source = "import atexit\natexit.register(lambda: print('kept', len(kept)))" + KEEPER.format(
        "pass"
    )
    assert "kept 6" in build(f"--py_pass_path={pass_file('keeper.py', source)}")
