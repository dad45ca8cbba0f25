"""The types, constants and attributes of a target's model."""

from __future__ import annotations

from collections import defaultdict

from ge.targets._protobuf import Message
from ge.targets._target import Model, Node

# The numbers of fields in onnx.proto.
INT, STRING, INTS = 3, 4, 8
RAW_DATA = 9
_GRAPH = 7
_NODE, _INITIALIZER, _OUTPUT, _VALUES = 1, 5, 12, (11, 12, 13)
_ATTRIBUTE, _NAME = 5, 1
_DIMS, _DATA_TYPE, _TENSOR_NAME = 1, 2, 8


class Graph:
    def __init__(self, model: Model) -> None:
        graph = Message(model.onnx).message(_GRAPH)
        self.nodes = dict(zip(model.nodes, graph.messages(_NODE), strict=True))
        self.makers = {output: node for node in model.nodes for output in node.outputs}
        self.constants = {each.text(_TENSOR_NAME): each for each in graph.messages(_INITIALIZER)}
        self.outputs = {each.text(_NAME) for each in graph.messages(_OUTPUT)}
        self._values = {each.text(_NAME): each for at in _VALUES for each in graph.messages(at)}

    def attributes(self, node: Node) -> defaultdict[str, Message]:
        named = {each.text(_NAME): each for each in self.nodes[node].messages(_ATTRIBUTE)}
        return defaultdict(Message, named)

    def _tensor_type(self, name: str) -> Message:
        return self._values.get(name, Message()).message(2).message(1)

    def element_type(self, name: str) -> int:
        if name in self.constants:
            return self.constants[name].number(_DATA_TYPE)
        return self._tensor_type(name).number(1)

    def dims(self, name: str) -> list[int]:
        if name in self.constants:
            return self.constants[name].numbers(_DIMS)
        return [dim.number(1) for dim in self._tensor_type(name).message(2).messages(1)]
