"""Builds a graph: its inputs, constants and outputs. Op functions add the rest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from enum import Enum
from typing import Any

from ge import _bridge
from ge._arguments import expect, expect_index
from ge.error import GeError
from ge.es._scope import applying, effects
from ge.graph import DataType, Format, Graph, Node, Tensor, TensorDesc, _elements

__all__ = ["GraphBuilder", "InputType", "TensorHolder", "attr_scope", "control_dependency_scope"]

ABSENT = object()  # In the place of an optional input.


class InputType(Enum):
    """Each makes a Data node here."""

    DATA = "Data"
    REF_DATA = "RefData"
    AIPP_DATA = "AippData"
    ANY_DATA = "AnyData"


class GraphBuilder:
    def __init__(self, name: str | None = None) -> None:
        self._handle = _bridge.Graph("graph" if name is None else expect(name, str, "name"))
        self._input_indexes: set[int] = set()
        self._outputs: dict[int, TensorHolder] = {}
        self._spent = False

    @property
    def name(self) -> str:
        return self._graph().name()

    def create_input(
        self,
        index: int,
        *,
        name: str | None = None,
        type_str: InputType = InputType.DATA,
        data_type: DataType = DataType.DT_FLOAT,
        format: Format = Format.FORMAT_ND,
        shape: Iterable[int] | None = None,
    ) -> TensorHolder:
        InputType(type_str)
        desc = TensorDesc(shape, format, data_type)
        graph = self._open_graph()
        if expect_index(index, "index") in self._input_indexes:
            raise ValueError(f"graph '{self.name}' already has an input {index}")
        node = graph.add_input(
            index, f"input_{index}" if name is None else expect(name, str, "name")
        )
        self._input_indexes.add(index)
        Node(graph, node).update_output_desc(0, desc)
        return TensorHolder(self, (node, 0))

    def create_inputs(self, num: int, start_index: int = 0) -> list[TensorHolder]:
        return [self.create_input(start_index + i) for i in range(expect_index(num, "num"))]

    def create_variable(self, index: int, name: str) -> TensorHolder:
        raise GeError(
            f"variable '{name}': a model keeps no state between runs; use create_const for a "
            "weight, or create_input and an output for state",
            "create_variable",
        )

    def create_const(self, value: object) -> TensorHolder:
        """From a Tensor or a NumPy array, whose type it keeps, or from numbers."""
        return call("Const", (), {"value": _as_tensor(value)}, self)

    def create_const_float(self, value: object, shape: Iterable[int] | None = None) -> TensorHolder:
        return self._typed_const(value, DataType.DT_FLOAT, shape)

    def create_const_int32(self, value: object, shape: Iterable[int] | None = None) -> TensorHolder:
        return self._typed_const(value, DataType.DT_INT32, shape)

    def create_const_int64(self, value: object, shape: Iterable[int] | None = None) -> TensorHolder:
        return self._typed_const(value, DataType.DT_INT64, shape)

    def create_const_uint32(
        self, value: object, shape: Iterable[int] | None = None
    ) -> TensorHolder:
        return self._typed_const(value, DataType.DT_UINT32, shape)

    def create_const_uint64(
        self, value: object, shape: Iterable[int] | None = None
    ) -> TensorHolder:
        return self._typed_const(value, DataType.DT_UINT64, shape)

    def create_scalar_float(self, value: float) -> TensorHolder:
        return self.create_const_float(value, [])

    def create_scalar_int32(self, value: int) -> TensorHolder:
        return self.create_const_int32(value, [])

    def create_scalar_int64(self, value: int) -> TensorHolder:
        return self.create_const_int64(value, [])

    def create_scalar_uint32(self, value: int) -> TensorHolder:
        return self.create_const_uint32(value, [])

    def create_scalar_uint64(self, value: int) -> TensorHolder:
        return self.create_const_uint64(value, [])

    def create_vector_int64(self, value: Sequence[int]) -> TensorHolder:
        return self.create_const_int64(value, [len(value)])

    def set_graph_attr_int64(self, attr_name: str, value: int) -> None:
        Graph._wrap(self._open_graph()).set_attr(attr_name, expect(value, int, "value"))

    def set_graph_attr_string(self, attr_name: str, value: str) -> None:
        Graph._wrap(self._open_graph()).set_attr(attr_name, expect(value, str, "value"))

    def set_graph_attr_bool(self, attr_name: str, value: bool) -> None:
        Graph._wrap(self._open_graph()).set_attr(attr_name, expect(value, bool, "value"))

    def set_node_attr_int64(self, tensor: TensorHolder, attr_name: str, value: int) -> None:
        self._producer(tensor).set_attr(attr_name, expect(value, int, "value"))

    def set_node_attr_string(self, tensor: TensorHolder, attr_name: str, value: str) -> None:
        self._producer(tensor).set_attr(attr_name, expect(value, str, "value"))

    def set_node_attr_bool(self, tensor: TensorHolder, attr_name: str, value: bool) -> None:
        self._producer(tensor).set_attr(attr_name, expect(value, bool, "value"))

    def set_tensor_attr_int64(self, tensor: TensorHolder, attr_name: str, value: int) -> None:
        self._set_tensor_attr(tensor, attr_name, expect(value, int, "value"))

    def set_tensor_attr_string(self, tensor: TensorHolder, attr_name: str, value: str) -> None:
        self._set_tensor_attr(tensor, attr_name, expect(value, str, "value"))

    def set_tensor_attr_bool(self, tensor: TensorHolder, attr_name: str, value: bool) -> None:
        self._set_tensor_attr(tensor, attr_name, expect(value, bool, "value"))

    def add_control_dependency(
        self, dst_tensor: TensorHolder, src_tensors: Iterable[TensorHolder]
    ) -> None:
        after = self._producer(dst_tensor)
        for tensor in src_tensors:
            self._graph().set_control_edge(self._producer(tensor)._id, after._id, True)

    def set_graph_output(self, tensor: TensorHolder, output_index: int) -> None:
        self._producer(tensor)
        self._outputs[expect_index(output_index, "output_index")] = tensor

    def build_and_reset(self, outputs: Iterable[TensorHolder] | None = None) -> Graph:
        """Spends the builder. Its holders can still be captured by a pattern."""
        graph = self._open_graph()
        for index, tensor in enumerate(
            [outputs] if isinstance(outputs, TensorHolder) else outputs or ()
        ):
            self.set_graph_output(tensor, index)
        indexes = sorted(self._outputs)
        if indexes != list(range(len(indexes))):
            raise GeError(
                f"the outputs of graph '{self.name}' must count from 0, but are {indexes}"
            )
        if indexes:
            graph.set_outputs([self._outputs[index]._port for index in indexes])
        self._outputs.clear()
        self._spent = True
        return Graph._wrap(graph)

    def _graph(self) -> _bridge.Graph:
        return self._handle

    def _open_graph(self) -> _bridge.Graph:
        graph = self._graph()
        if self._spent:
            raise GeError(f"graph '{self.name}' has been built, so its builder is spent")
        return graph

    def _add_node(
        self,
        op_type: str,
        inputs: list[tuple[int, int] | None],
        attrs: dict[str, Any],
        output_count: int | None,
        subgraphs: Sequence[Graph],
    ) -> int:
        handles = [expect(graph, Graph, f"a subgraph of {op_type}")._handle for graph in subgraphs]
        return self._open_graph().add_node(op_type, inputs, attrs, output_count, handles, "")

    def _add_literal(self, value: Any) -> tuple[int, int]:
        """A Const for what was written in an input's place. Bare numbers suit their reader."""
        if _elements.is_array(value) and not hasattr(value, "__len__"):
            value = value.item()  # A NumPy scalar, such as np.sqrt returns.
        tensor = _as_tensor(value)
        attrs: dict[str, Any] = {"value": tensor}
        if not isinstance(value, Tensor) and not _elements.is_array(value):
            # Floats go along as written, since float32 may not hold all their digits.
            is_float = tensor.data_type is DataType.DT_FLOAT
            attrs[_bridge.UNTYPED_CONST] = (
                [*map(float, _elements.flatten(value)[0])] if is_float else True
            )
        return self._open_graph().add_node("Const", (), attrs, None, (), ""), 0

    def _typed_const(
        self, value: object, data_type: DataType, shape: Iterable[int] | None
    ) -> TensorHolder:
        if shape is None and not _elements.is_array(value):
            shape = _elements.flatten(value)[1]
        return self.create_const(Tensor(value, None, data_type, shape=shape))

    def _producer(self, tensor: TensorHolder) -> Node:
        self._open_graph()
        if expect(tensor, TensorHolder, "a tensor")._builder is not self:
            raise ValueError(f"'{tensor.name}' comes from another builder")
        return tensor._get_node_snapshot()

    def _set_tensor_attr(self, tensor: TensorHolder, attr_name: str, value: object) -> None:
        self._producer(tensor).set_output_attr(attr_name, tensor._port[1], value)


class TensorHolder:
    """A tensor in a graph that is being built. Builders and op functions hand these out."""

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


def _as_tensor(value: object) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if _elements.is_array(value):
        return Tensor(value)
    numbers, shape = _elements.flatten(value)
    data_type = DataType.DT_BOOL if numbers else DataType.DT_INT64
    for number in numbers:
        if not hasattr(number, "__float__"):
            raise TypeError(
                f"expected a TensorHolder, a Tensor or numbers, not {type(number).__name__}"
            )
        if not hasattr(number, "__index__"):
            data_type = DataType.DT_FLOAT
        elif data_type is DataType.DT_BOOL and not isinstance(number, bool):
            data_type = DataType.DT_INT64
    return Tensor._wrap(_elements.from_numbers(numbers, data_type, shape))


def attr_scope(attrs: Mapping[str, object]) -> AbstractContextManager[None]:
    """Gives these attributes to each op and constant that is created in the block."""
    fixed = dict(attrs)

    def set_attrs(node: Node) -> None:
        for key, value in fixed.items():
            node.set_attr(key, value)

    return applying(set_attrs)


def control_dependency_scope(tensors: Iterable[TensorHolder]) -> AbstractContextManager[None]:
    """Makes each op that is created in the block run after the producers of these tensors."""
    earlier = [expect(tensor, TensorHolder, "a tensor")._get_node_snapshot() for tensor in tensors]

    def add_edges(node: Node) -> None:
        for before in earlier:
            if node.type != "Const" and before._is_in(node._graph):
                node._graph.set_control_edge(before._id, node._id, True)

    return applying(add_edges)
