"""Tests of one pass on one small graph, which is usually written as text.

    def test_fuses():
        check_rewrite(MyPass, BEFORE, after=AFTER)

The pass runs alone, with the checks that a compile makes. Its class need not be registered.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ge import _bridge
from ge._arguments import expect, expect_options
from ge.graph import Graph
from ge.passes import FusionBasePass, _running, get_registered_passes

__all__ = ["PassResult", "check_declines", "check_rewrite", "run_pass"]


@dataclass(frozen=True)
class PassResult:
    graph: Graph
    match_times: int
    effect_times: int
    misses: list[str]  # What --explain would say.


def _as_graph(graph: Graph | str) -> Graph:
    return Graph.from_text(graph) if isinstance(graph, str) else expect(graph, Graph, "a graph")


def _structure(graph: Graph) -> str:
    return graph._handle.structure()


def _listed(misses: list[str]) -> str:
    return "".join(f"\n  {miss}" for miss in misses) or " nothing came near to matching"


def run_pass(
    pass_class: type[FusionBasePass], graph: Graph | str, options: Mapping[str, str] | None = None
) -> PassResult:
    """Runs the pass on an inferred copy of the graph. `options` are for get_option_value."""
    if not isinstance(pass_class, type) or not issubclass(pass_class, FusionBasePass):
        raise TypeError(f"expected the class of a pass, not {pass_class!r}")
    names = [entry.pass_name for entry in get_registered_passes() if entry.pass_class is pass_class]
    result, matches, effects, misses = _bridge.run_alone(
        _as_graph(graph)._handle,
        names[0] if names else pass_class.__name__,
        expect_options(options),
        lambda root: _running.run(pass_class(), root, getattr(pass_class, "op_types", ())),
    )
    lines = [f"{node}: {reason}" + (f" ({line})" if line else "") for node, reason, line in misses]
    return PassResult(Graph._wrap(result), matches, effects, lines)


def check_rewrite(
    pass_class: type[FusionBasePass],
    before: Graph | str,
    after: Graph | str | None = None,
    options: Mapping[str, str] | None = None,
    *,
    tolerance: float | None = None,
) -> PassResult:
    """Asserts that the pass changes the graph, to `after` if that is given, but not its results.

    Names and the order of lines do not count. Results are compared as --verify compares them,
    and `tolerance` is its --verify_tolerance.
    """
    __tracebackhide__ = True
    if tolerance is not None and not tolerance >= 0:
        raise ValueError(f"tolerance must not be negative, but is {tolerance}")
    graph = _as_graph(before)
    result = run_pass(pass_class, graph, options)
    name, actual = pass_class.__name__, _structure(result.graph)
    if actual == _structure(graph):
        raise AssertionError(f"{name} changed nothing:{_listed(result.misses)}")
    if after is not None and actual != (expected := _structure(_as_graph(after))):
        raise AssertionError(f"{name} made\n{actual}\nbut should have made\n{expected}")
    if difference := _bridge.compare_results(graph._handle, result.graph._handle, tolerance):
        raise AssertionError(f"{name} changed the results: {difference}\nIt made\n{actual}")
    return result


def check_declines(
    pass_class: type[FusionBasePass],
    graph: Graph | str,
    reason: str = "",
    options: Mapping[str, str] | None = None,
) -> PassResult:
    """Asserts that the pass leaves the graph alone, and that its explanation contains `reason`."""
    __tracebackhide__ = True
    before = _as_graph(graph)
    result = run_pass(pass_class, before, options)
    name, actual = pass_class.__name__, _structure(result.graph)
    if actual != _structure(before):
        raise AssertionError(f"{name} should have declined, but made\n{actual}")
    if reason and not any(reason in miss for miss in result.misses):
        raise AssertionError(f"{name} declined, but not with '{reason}':{_listed(result.misses)}")
    return result
