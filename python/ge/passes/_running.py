"""Runs one pass: calls its hooks in the form that each one has, and ends what they were lent."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ge import _bridge
from ge._arguments import expect
from ge.error import GeError
from ge.graph import Graph, Node
from ge.passes import _source_lines
from ge.passes._expressions import Replacements, build_pattern
from ge.passes._kinds import DecomposePass, FusionBasePass, PatternFusionPass
from ge.passes._lent import MatchResult, PassContext
from ge.passes._patterns import Pattern, pattern_method_names

if TYPE_CHECKING:
    from ge._bridge import _Match


def _parameter_names(method: Callable[..., Any]) -> list[str]:
    """Of the positional parameters after self."""
    parameters = inspect.signature(method).parameters.values()
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


class _Hook:
    """One of the methods meet_requirements and replacement."""

    def __init__(self, instance: FusionBasePass, name: str, root: _bridge.Graph) -> None:
        self._root = root
        self._pass_name = _bridge.pass_name(root)
        if not hasattr(instance, name):
            raise TypeError(f"{type(instance).__name__} must define {name}")
        self.method = getattr(instance, name)
        names = _parameter_names(self.method)
        self.takes_inputs = (
            name == "replacement"
            and isinstance(instance, PatternFusionPass)
            and names[:1] == ["inputs"]
        )
        rest = names[self.takes_inputs :]
        self.takes_context = rest[-1:] == ["context"] if self.takes_inputs else len(rest) == 2
        self.takes_subject = len(rest) > self.takes_context
        if len(rest) > 1 + self.takes_context or not names:
            raise TypeError(
                f"{type(instance).__name__}.{name} cannot take ({', '.join(names)}); "
                f"see help(ge.passes.{_base_name(instance)})"
            )

    def call(self, *arguments: object) -> Any:
        if not self.takes_context:
            return self.method(*arguments)
        context = PassContext(self._root, self._pass_name)
        try:
            return self.method(*arguments, context)
        finally:
            context._root = None

    def call_with_match(self, match: _Match, pattern_name: str, *before: object) -> Any:
        result = MatchResult(match, pattern_name, self._pass_name)
        try:
            return self.call(*before, result)
        finally:
            result._match = None

    def verdict(self, answer: object) -> bool:
        if answer is None:
            _bridge.set_error_message(self._root, "it returned None; is a `return True` missing?")
        return bool(answer)


def _base_name(instance: FusionBasePass) -> str:
    return "DecomposePass" if isinstance(instance, DecomposePass) else "PatternFusionPass"


def _handle_of(replacement: object) -> _bridge.Graph:
    return expect(replacement, Graph, "what replacement returns")._handle


def _patterns_of(instance: PatternFusionPass) -> list[Pattern]:
    class_name = type(instance).__name__
    if names := pattern_method_names(type(instance)):
        return [
            build_pattern(getattr(instance, name), f"{class_name}_{name}_pattern") for name in names
        ]
    if _parameter_names(instance.patterns):
        raise TypeError(f"{class_name}.patterns takes no inputs; use a @pattern method for that")
    given = instance.patterns()
    if given is None or isinstance(given, Pattern | Graph):
        raise TypeError(f"{class_name}.patterns must return a list of patterns")
    return [item if isinstance(item, Pattern) else Pattern(item) for item in given]


def _run_patterns(instance: PatternFusionPass, root: _bridge.Graph) -> None:
    with _source_lines.marking():
        patterns = _patterns_of(instance)
    names = [pattern._graph.name() for pattern in patterns]
    replacements = [Replacements(pattern) for pattern in patterns]
    replace = _Hook(instance, "replacement", root)
    meet = (
        _Hook(instance, "meet_requirements", root)
        if hasattr(instance, "meet_requirements")
        else None
    )

    def accept(index: int, match: _Match) -> bool:
        assert meet is not None
        return meet.verdict(meet.call_with_match(match, names[index]))

    def from_inputs(index: int) -> _bridge.Graph:
        return replacements[index].build(replace.call if replace.takes_context else replace.method)

    def from_match(index: int, match: _Match) -> _bridge.Graph:
        if not replace.takes_inputs:
            return _handle_of(replace.call_with_match(match, names[index]))
        return replacements[index].build(
            lambda inputs: replace.call_with_match(match, names[index], inputs)
        )

    config = instance._matcher_config
    _bridge.run_patterns(
        root,
        [(pattern._graph, pattern._captures) for pattern in patterns],
        (config.const_value_match, config.ir_attr_match, config.ignore_unread_differences),
        accept if meet else None,
        from_match if replace.takes_subject else from_inputs,
        replace.takes_subject,
    )


def _run_decompose(instance: DecomposePass, root: _bridge.Graph, op_types: Sequence[str]) -> None:
    replace = _Hook(instance, "replacement", root)
    meet = (
        _Hook(instance, "meet_requirements", root)
        if hasattr(instance, "meet_requirements")
        else None
    )

    def accept(graph: _bridge.Graph, node: int) -> bool:
        assert meet is not None
        return meet.verdict(meet.call(Node(graph, node)))

    def decompose(graph: _bridge.Graph, node: int) -> _bridge.Graph:
        return _handle_of(replace.call(Node(graph, node)))

    _bridge.run_decompose(root, op_types, accept if meet else None, decompose)


def _run_directly(instance: FusionBasePass, root: _bridge.Graph) -> None:
    context = PassContext(root, _bridge.pass_name(root))
    try:
        status = instance.run(Graph._wrap(root), context)
    finally:
        context._root = None
    if status is not None and not isinstance(status, int):
        raise TypeError(f"run must return None, a bool or an int, not {type(status).__name__}")
    if status is not None and not status:
        reason = _bridge.error_message(root) or "return True or None even if nothing changed"
        raise GeError(f"run returned {status}, which means failure: {reason}")


def run(instance: FusionBasePass, root: _bridge.Graph, op_types: Sequence[str]) -> None:
    if isinstance(instance, PatternFusionPass):
        _run_patterns(instance, root)
    elif isinstance(instance, DecomposePass):
        _run_decompose(instance, root, op_types)
    else:
        _run_directly(instance, root)
