"""The three kinds of pass. Each compile makes a fresh instance, with no arguments."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ge._arguments import expect
from ge.graph import Graph
from ge.passes._lent import PassContext
from ge.passes._patterns import Pattern, PatternMatcherConfig, pattern_method_names


class FusionBasePass:
    def run(self, graph: Graph, context: PassContext) -> bool | int | None:
        """Edits the graph in place. False or 0 fails the build; it does not mean "unchanged"."""
        raise NotImplementedError(f"{type(self).__name__} must define run(self, graph, context)")


def _refuse_run(pass_class: type[FusionBasePass], base: str) -> None:
    if pass_class.run is not FusionBasePass.run:
        raise TypeError(
            f"{pass_class.__name__} is a {base}, which the compiler runs itself; remove its run "
            "method, or derive it from FusionBasePass"
        )


class PatternFusionPass(FusionBasePass):
    """Replaces each match of its patterns, which come from @pattern methods or from `patterns`.

    meet_requirements(self, match_result[, context]) is optional. The replacement is either
    replacement(self, inputs[, match_result][, context]), which returns tensors, or
    replacement(self, match_result[, context]), which returns a Graph.
    """

    _matcher_config = PatternMatcherConfig()

    if TYPE_CHECKING:
        meet_requirements: Callable[..., object]
        replacement: Callable[..., object]

    def __init__(self, config: PatternMatcherConfig | None = None) -> None:
        if config is not None:
            self._matcher_config = expect(config, PatternMatcherConfig, "config")

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _refuse_run(cls, "PatternFusionPass")
        if cls.patterns is not PatternFusionPass.patterns and pattern_method_names(cls):
            raise TypeError(f"{cls.__name__} has both patterns() and @pattern methods; keep one")

    def patterns(self) -> Iterable[Pattern | Graph]:
        raise NotImplementedError(f"{type(self).__name__} needs a @pattern method or patterns()")


class DecomposePass(FusionBasePass):
    """Replaces each node whose type is in `op_types`.

    meet_requirements(self, node[, context]) is optional. replacement(self, node[, context])
    returns a Graph whose inputs and outputs line up with the node's.
    """

    op_types: Sequence[str] = ()

    if TYPE_CHECKING:
        meet_requirements: Callable[..., object]
        replacement: Callable[..., object]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        _refuse_run(cls, "DecomposePass")
