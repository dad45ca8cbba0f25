"""Patterns, and how strictly they match."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from ge import _bridge
from ge._arguments import expect
from ge.es.graph_builder import TensorHolder, call
from ge.graph import Graph, Node
from ge.passes._lent import NodeIo

Method = TypeVar("Method", bound=Callable[..., Any])

_MARK = "_ge_is_pattern"


def pattern(method: Method) -> Method:
    """Marks `method(self, inputs)`, which returns the output or outputs of one pattern."""
    if not callable(method):
        raise TypeError(f"@pattern takes a method, not {type(method).__name__}")
    setattr(method, _MARK, True)
    return method


def pattern_method_names(pass_class: type) -> list[str]:
    """In order of definition, those of base classes first."""
    names = dict.fromkeys(name for base in reversed(pass_class.__mro__) for name in vars(base))
    return [name for name in names if getattr(getattr(pass_class, name, None), _MARK, None) is True]


def any_of(*alternatives: TensorHolder) -> TensorHolder:
    """In a pattern, matches what one of these matches. They are tried in order."""
    if len(alternatives) < 2:
        raise ValueError("any_of needs two or more alternatives")
    return call(_bridge.ANY_OF, alternatives, {})


def optional(tensor: TensorHolder) -> TensorHolder:
    """In a pattern, matches with or without the node that makes `tensor`: optional(Relu(x)).

    Without it, the node's first input that is no constant takes its place.
    """
    node = expect(tensor, TensorHolder, "the argument of optional")._get_node_snapshot()
    for index in range(node.get_inputs_size()):
        source = node._graph.input(node._id, index)
        if source is not None and Node(node._graph, source[0]).type != "Const":
            return any_of(tensor, TensorHolder(tensor._builder, source))
    raise ValueError(f"{node._label()} cannot be optional: it has no input to take its place")


class Pattern:
    def __init__(self, graph: Graph) -> None:
        self._graph = expect(graph, Graph, "a pattern's graph")._handle
        self._captures: list[tuple[int, int]] = []

    def capture_tensor(
        self, source: TensorHolder | Node | NodeIo, index: int | None = None
    ) -> Pattern:
        """MatchResult.get_captured_tensor numbers captures in the order of these calls."""
        if isinstance(source, TensorHolder):
            source = NodeIo(source._get_node_snapshot(), source._port[1])
        elif not isinstance(source, NodeIo):
            source = NodeIo(expect(source, Node, "what is captured"))
        if not source.node._is_in(self._graph):
            raise ValueError(f"{source.node._label()} is not in pattern '{self._graph.name()}'")
        port = source.node._output_index(source.index if index is None else index)
        self._captures.append((source.node._id, port))
        return self

    def get_captured_tensors(self) -> list[NodeIo]:
        return [NodeIo(Node(self._graph, node), port) for node, port in self._captures]

    def is_valid(self) -> bool:
        return self._graph.has_outputs()


def create_pattern(graph: Graph) -> Pattern:
    return Pattern(graph)


def create_replacement(graph: Graph) -> Graph:
    return expect(graph, Graph, "a replacement")


@dataclass(frozen=True)
class PatternMatcherConfig:
    const_value_match: bool = False
    ir_attr_match: bool = False
    ignore_unread_differences: bool = False

    def is_enable_const_value_match(self) -> bool:
        return self.const_value_match

    def is_enable_ir_attr_match(self) -> bool:
        return self.ir_attr_match


class PatternMatcherConfigBuilder:
    def __init__(self) -> None:
        self._config = PatternMatcherConfig()

    def enable_const_value_match(self) -> PatternMatcherConfigBuilder:
        """Constants must equal the pattern's exactly."""
        self._config = replace(self._config, const_value_match=True)
        return self

    def enable_ir_attr_match(self) -> PatternMatcherConfigBuilder:
        """Attributes must equal the pattern's exactly."""
        self._config = replace(self._config, ir_attr_match=True)
        return self

    def ignore_unread_differences(self) -> PatternMatcherConfigBuilder:
        """Rewrites even where an attribute or constant differs and no hook has read it."""
        self._config = replace(self._config, ignore_unread_differences=True)
        return self

    def build(self) -> PatternMatcherConfig:
        return self._config
