"""A tensor in a graph that is being built, and the call that makes one."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from ge.es._scope import effects
from ge.graph import DataType, Format, Node, TensorDesc

if TYPE_CHECKING:
    from ge.es.graph_builder import GraphBuilder
    from ge.graph import Graph

ABSENT = object()  # In the place of an optional input.


class TensorHolder:
    """Builders and op functions hand these out."""

    __slots__ = ("_builder", "_port")
    __array_ufunc__ = None  # Makes `array * holder` our multiplication, not NumPy's.

    def __init__(self, builder: GraphBuilder, port: tuple[int, int], /) -> None:
        self._builder = builder
        self._port = port

    @property
    def name(self) -> str:
        """The name of the node that produces it."""
        return self._get_node_snapshot().name

    def get_owner_builder(self) -> GraphBuilder:
        return self._builder

    def _get_node_snapshot(self) -> Node:
        """The node that produces it. Despite GE's name for this, edits reach the graph."""
        return Node(self._builder._graph(), self._port[0])

    def set_shape(self, shape: Iterable[int]) -> TensorHolder:
        return self._update(self._desc().set_shape(shape))

    def set_format(self, format: Format) -> TensorHolder:
        return self._update(self._desc().set_format(format).set_origin_format(format))

    def set_data_type(self, data_type: DataType) -> TensorHolder:
        return self._update(self._desc().set_data_type(data_type))

    def _desc(self) -> TensorDesc:
        return self._get_node_snapshot().get_output_desc(self._port[1])

    def _update(self, desc: TensorDesc) -> TensorHolder:
        self._get_node_snapshot().update_output_desc(self._port[1], desc)
        return self

    def add(self, other: object) -> TensorHolder:
        return call("Add", (self, other), {})

    def sub(self, other: object) -> TensorHolder:
        return call("Sub", (self, other), {})

    def mul(self, other: object) -> TensorHolder:
        return call("Mul", (self, other), {})

    def div(self, other: object) -> TensorHolder:
        """Makes a RealDiv, which is also what ONNX's Div becomes."""
        return call("RealDiv", (self, other), {})

    __add__, __sub__, __mul__, __truediv__ = add, sub, mul, div

    def __radd__(self, other: object) -> TensorHolder:
        return call("Add", (other, self), {})

    def __rsub__(self, other: object) -> TensorHolder:
        return call("Sub", (other, self), {})

    def __rmul__(self, other: object) -> TensorHolder:
        return call("Mul", (other, self), {})

    def __rtruediv__(self, other: object) -> TensorHolder:
        return call("RealDiv", (other, self), {})

    def __neg__(self) -> TensorHolder:
        return call("Neg", (self,), {})

    def __repr__(self) -> str:
        return f"<output {self._port[1]} of {self._get_node_snapshot()._label()}>"


def call(
    op_type: str,
    inputs: Sequence[object],
    attrs: dict[str, Any],
    builder: GraphBuilder | None = None,
    output_count: int | None = None,
    subgraphs: Sequence[Graph] = (),
) -> TensorHolder:
    """Adds a node and returns its first output. This runs for each op of each replacement."""
    if builder is None:
        for operand in inputs:
            if type(operand) is TensorHolder:
                builder = operand._builder
                break
        else:
            raise TypeError(f"{op_type} needs a TensorHolder among its inputs, or owner_builder=")
    ports: list[tuple[int, int] | None] = []
    for operand in inputs:
        if type(operand) is not TensorHolder:
            ports.append(None if operand is ABSENT else builder._add_literal(operand))
        elif operand._builder is builder:
            ports.append(operand._port)
        else:
            names = f"'{builder.name}' and '{operand._builder.name}'"
            raise ValueError(f"the inputs of {op_type} come from different builders: {names}")
    node = builder._add_node(op_type, ports, attrs, output_count, subgraphs)
    for effect in effects.get():
        effect(Node(builder._graph(), node))
    return TensorHolder(builder, (node, 0))
