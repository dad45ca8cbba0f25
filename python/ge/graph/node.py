"""One node of a graph."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ge import _bridge
from ge._arguments import expect, expect_name
from ge.error import GeError
from ge.graph.tensor_desc import UNKNOWN_RANK, TensorDesc
from ge.graph.types import DataType, Format


class Node:
    """Graphs and matches hand these out. Two are equal if they stand for the same node."""

    __slots__ = ("_graph", "_id")

    def __init__(self, graph: _bridge.Graph, node_id: int, /) -> None:
        self._graph = graph
        self._id = node_id

    @property
    def name(self) -> str:
        return self._graph.node_name(self._id)

    @property
    def type(self) -> str:
        return self._graph.node_type(self._id)

    def has_attr(self, attr_name: str) -> bool:
        return self._graph.has_attr(self._id, expect(attr_name, str, "attr_name"))

    def get_attr(self, key: str) -> Any:
        """Raises RuntimeError if there is no such attribute."""
        value = self._graph.attr(self._id, expect(key, str, "key"))
        if value is None:
            raise GeError(f"{self._label()} has no attribute '{key}'", "get_attr", {"key": key})
        return value

    def set_attr(self, key: str, value: object) -> None:
        self._graph.set_attr(self._id, expect_name(key, "key"), value)

    def get_inputs_size(self) -> int:
        return self._graph.input_count(self._id)

    def get_outputs_size(self) -> int:
        return self._graph.output_count(self._id)

    def get_in_data_nodes_and_port_indexes(self, in_index: int) -> tuple[Node, int]:
        producer, port = self._source(in_index)
        return Node(self._graph, producer), port

    def get_out_data_nodes_and_port_indexes(self, out_index: int) -> list[tuple[Node, int]]:
        readers = self._graph.readers((self._id, out_index))
        return [(Node(self._graph, reader), port) for reader, port in readers]

    def get_in_control_nodes(self) -> list[Node]:
        return [Node(self._graph, other) for other in self._graph.control_inputs(self._id)]

    def get_out_control_nodes(self) -> list[Node]:
        return [Node(self._graph, other) for other in self._graph.control_outputs(self._id)]

    def get_output_desc(self, index: int) -> TensorDesc:
        dtype, sizes, format, origin_format = self._graph.desc((self._id, index))
        desc = TensorDesc(
            [UNKNOWN_RANK] if sizes is None else sizes, Format(format), DataType(dtype)
        )
        return desc.set_origin_format(Format(origin_format))

    def update_output_desc(self, index: int, tensor_desc: TensorDesc) -> None:
        """Inference overwrites shape and type, unless the node is a Data or _out_shape_locked."""
        desc = expect(tensor_desc, TensorDesc, "tensor_desc")
        sizes = None if desc.shape == [UNKNOWN_RANK] else desc.shape
        self._graph.set_desc(
            (self._id, index), (desc.data_type, sizes, desc.format, desc.origin_format)
        )

    def get_input_desc(self, index: int) -> TensorDesc:
        """The shape and type are the producer's, and the formats are how this node reads them."""
        source = self._graph.input(self._id, self._input_index(index))
        if source is None:
            desc = TensorDesc([UNKNOWN_RANK], data_type=DataType.DT_UNDEFINED)
        else:
            desc = Node(self._graph, source[0]).get_output_desc(source[1])
        origin_format = self._graph.attr(self._id, _origin_format_key(index))
        if origin_format is not None:
            desc.set_origin_format(origin_format)
        return desc.set_format(Format(self._graph.input_format(self._id, index)))

    def update_input_desc(self, index: int, tensor_desc: TensorDesc) -> None:
        """Sets the formats. The shape and type always follow the producer."""
        desc = expect(tensor_desc, TensorDesc, "tensor_desc")
        if desc.origin_format != self.get_input_desc(index).origin_format:
            self.set_attr(_origin_format_key(index), int(desc.origin_format))
        self._graph.set_input_format(self._id, index, desc.format)

    def get_input_attr(self, attr_name: str, input_index: int) -> Any:
        return self.get_attr(_port_key("input", self._input_index(input_index), attr_name))

    def set_input_attr(self, attr_name: str, input_index: int, value: object) -> None:
        self.set_attr(_port_key("input", self._input_index(input_index), attr_name), value)

    def get_output_attr(self, attr_name: str, output_index: int) -> Any:
        return self.get_attr(_port_key("output", self._output_index(output_index), attr_name))

    def set_output_attr(self, attr_name: str, output_index: int, value: object) -> None:
        self.set_attr(_port_key("output", self._output_index(output_index), attr_name), value)

    def _source(self, index: int) -> tuple[int, int]:
        source = self._graph.input(self._id, index)
        if source is None:
            raise GeError(f"{self._label()}: its input {index} is not connected")
        return source

    def _input_index(self, index: int) -> int:
        if not 0 <= index < self.get_inputs_size():
            raise GeError(f"{self._label()} has no input {index}")
        return index

    def _output_index(self, index: int) -> int:
        if not 0 <= index < self.get_outputs_size():
            raise GeError(f"{self._label()} has no output {index}")
        return index

    def _is_in(self, graph: _bridge.Graph) -> bool:
        return self._graph is graph or self._graph.is_same(graph)

    def _label(self) -> str:
        return f"node '{self.name}' ({self.type})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and self._id == other._id and other._is_in(self._graph)

    def __hash__(self) -> int:
        return self._id  # Not the address, so that a set's order is the same in every build.

    def __repr__(self) -> str:
        return f"<{self._label()}>"


def ids_in(graph: _bridge.Graph, nodes: Iterable[Node]) -> list[int]:
    """Raises unless all the nodes are in that graph."""
    ids = []
    for node in nodes:
        if not expect(node, Node, "a node")._is_in(graph):
            raise GeError(
                f"{node._label()} is in graph '{node._graph.name()}', which is another graph "
                f"than '{graph.name()}'"
            )
        ids.append(node._id)
    return ids


def _port_key(side: str, index: int, name: str) -> str:
    return f"_{side}_{index}_{expect_name(name, 'attr_name')}"


def _origin_format_key(index: int) -> str:
    return f"_input_origin_format_{index}"
