"""The nodes whose integers may be too large for Qualcomm's NPU, from the range of each tensor.

The NPU holds int64 in 32 bits, saturates where a CPU wraps, and takes some ops through float32.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from ge.targets._graph import INT, RAW_DATA, STRING, Graph
from ge.targets._target import Node


class Range(NamedTuple):
    low: int
    high: int

    def holds(self, other: Range) -> bool:
        return self.low <= other.low and other.high <= self.high


def _signed(bits: int) -> Range:
    return Range(-(1 << bits - 1), (1 << bits - 1) - 1)


def _unsigned(bits: int) -> Range:
    return Range(0, (1 << bits) - 1)


_ANY = _signed(65)  # No type holds it.
_EXACT_IN_FLOAT32 = Range(-(1 << 24), 1 << 24)

# By the numbers of types in onnx.proto.
_INT32, _INT64, _UINT32, _UINT64 = 6, 7, 12, 13
_TYPES = {
    2: _unsigned(8),
    3: _signed(8),
    4: _unsigned(16),
    5: _signed(16),
    9: _unsigned(1),
    _INT32: _signed(32),
    _INT64: _signed(64),
    _UINT32: _unsigned(32),
    _UINT64: _unsigned(64),
}
_ON_THE_NPU = {
    _INT32: _signed(32),
    _INT64: Range(1 - (1 << 31), (1 << 31) - 1),  # The least int32 would lose its sign.
    _UINT32: _unsigned(31),  # Most ops read it as int32.
    _UINT64: _unsigned(31),
}
_FORMATS: dict[int, Literal["i", "q", "I", "Q"]] = {
    _INT32: "i",
    _INT64: "q",
    _UINT32: "I",
    _UINT64: "Q",
}

# The ports whose elements an op passes on. The others hold positions, sizes and conditions.
_MOVED = {
    **dict.fromkeys(("DepthToSpace", "Expand", "Flatten", "Identity", "Reshape"), (0,)),
    **dict.fromkeys(("Slice", "SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose"), (0,)),
    **dict.fromkeys(("Gather", "GatherElements", "GatherND", "Unsqueeze"), (0,)),
    **dict.fromkeys(("ReduceMax", "ReduceMin", "TopK"), (0,)),
    **dict.fromkeys(("ScatterElements", "ScatterND"), (0, 2)),
    "OneHot": (2,),
    "Where": (1, 2),
}
_THROUGH_FLOAT32 = ("ArgMax", "ArgMin", "CumSum", "ReduceSum", "TopK")


def _span(values: Sequence[int]) -> Range:
    return Range(min(values, default=0), max(values, default=0))


def _union(*ranges: Range) -> Range:
    return _span([end for each in ranges for end in each])


def _monotonic(function: Callable[[int, int], int]) -> Callable[..., Range]:
    """For a function whose extremes lie at the ends of its operands' ranges."""

    def apply(result: Range, *others: Range) -> Range:
        for other in others:
            result = _span([function(a, b) for a in result for b in other])
        return result

    return apply


def _either_sign(x: Range) -> Range:
    return _span((*x, -x.low, -x.high))


_ZERO = Range(0, 0)
_greater, _lesser = _monotonic(max), _monotonic(min)
_FORMULAS: dict[str, Callable[..., Range]] = {
    "Abs": lambda x: _greater(_either_sign(x), _ZERO),
    "Add": _monotonic(operator.add),
    "Concat": _union,
    "Div": lambda x, y: _union(x, _ZERO) if y.low >= 0 else _either_sign(x),
    "Max": _greater,
    "Min": _lesser,
    "Mod": lambda _, y: _either_sign(y),
    "Mul": _monotonic(operator.mul),
    "Neg": lambda x: Range(-x.high, -x.low),
    "Relu": lambda x: _greater(x, _ZERO),
    "Sign": lambda _: Range(-1, 1),
    "Sub": _monotonic(operator.sub),
}


class Integers:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._ranges: dict[str, Range] = {}
        self.faults: dict[Node, str] = {}
        for node in graph.nodes:
            if fault := self._follow(node):
                self.faults[node] = fault

    def range_of(self, name: str) -> Range:
        if name not in self._ranges:
            self._ranges[name] = self._given_range(name)
        return self._ranges[name]

    def _given_range(self, name: str) -> Range:
        kind = self._graph.element_type(name)
        if kind in _FORMATS and name in self._graph.constants:
            return _span(self._graph.constants[name].data(RAW_DATA).cast(_FORMATS[kind]))
        if kind == _INT64 and name not in self._graph.makers:
            return _ON_THE_NPU[kind]  # The driver checks that in each run.
        return _TYPES.get(kind, _ANY)

    def _count(self, name: str) -> int:
        return math.prod(self._graph.dims(name))

    def _reduces(self, node: Node) -> bool:
        is_scatter = node.op_type in ("ScatterElements", "ScatterND")
        return is_scatter and self._graph.attributes(node)["reduction"].text(STRING) not in (
            "",
            "none",
        )

    def _is_bound(self, node: Node, name: str) -> bool:
        """A Clip's bounds become floats, and a Min and a Max may become one Clip."""
        if node.op_type == "Clip":
            return name in node.inputs[1:]
        return node.op_type in ("Max", "Min") and name in self._graph.constants

    def _result(self, node: Node, port: int) -> Range:
        """As if no type limited it."""
        op, operands = node.op_type, [self.range_of(name) for name in node.inputs]
        if op in ("ArgMax", "ArgMin") or (op, port) == ("TopK", 1):
            return Range(0, max(self._graph.dims(node.inputs[0]), default=1) - 1)
        if op in _FORMULAS:
            return _FORMULAS[op](*operands)
        if op in _MOVED and not self._reduces(node):
            return _union(*(operands[at] for at in _MOVED[op]))
        if op in ("CumSum", "ReduceSum"):
            return _FORMULAS["Mul"](operands[0], Range(0, self._count(node.inputs[0])))
        if op == "Clip":
            result = operands[0]
            for limit, name in zip((_greater, _lesser), node.inputs[1:], strict=False):
                result = limit(result, self.range_of(name)) if name else result
            return result
        if op == "Cast":
            whole = _TYPES.get(self._graph.attributes(node)["to"].number(INT), _ANY)
            return operands[0] if whole.holds(operands[0]) else whole
        return _ANY

    def _follow(self, node: Node) -> str:
        """Notes the ranges of its results, and returns its fault."""
        ports = _MOVED.get(node.op_type, range(len(node.inputs)))
        tensors = [(node.inputs[port], self.range_of(node.inputs[port])) for port in ports]
        for port, name in enumerate(node.outputs):
            # Where one of our ops becomes several of ONNX's, only the last has a stated type.
            kind = self._graph.element_type(name)
            if kind in _TYPES or not kind:
                whole = _TYPES.get(kind, _ANY)
                result = self._result(node, port)
                self._ranges[name] = result if whole.holds(result) else whole
                tensors.append((name, result))
        for name, values in tensors:
            if (limit := _ON_THE_NPU.get(self._graph.element_type(name))) is None:
                continue
            words = "int32"
            if node.op_type in _THROUGH_FLOAT32 or self._is_bound(node, name):
                limit, words = _EXACT_IN_FLOAT32, "2^24"
            if not limit.holds(values):
                return f"integers beyond {words}, which these may be; bound them with a Clip"
        return ""
