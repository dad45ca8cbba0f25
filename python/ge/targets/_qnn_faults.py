"""The nodes that Qualcomm's provider takes, and for which its simulator gives wrong results."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable

from ge.targets._graph import INT, INTS, RAW_DATA, STRING, Graph
from ge.targets._qnn_integers import Integers
from ge.targets._target import Model, Node

_UINT8, _WIDE_INTEGERS = 2, (6, 7, 12, 13)  # The numbers of types in onnx.proto.


class _Graph(Graph):
    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.integers = Integers(self)
        self.layouts: dict[str, set[str]] = defaultdict(set)
        self.after_outputs: set[str] = set()  # What is computed from a result of the part.
        for node in model.nodes:
            for port, name in enumerate(node.inputs):
                if name in self.outputs or name in self.after_outputs:
                    self.after_outputs.update(node.outputs)
                if node.op_type != "DequantizeLinear" and self.stored(name) in self.constants:
                    self.layouts[self.stored(name)].add(self.layout(node, port))

    def stored(self, name: str) -> str:
        maker = self.makers.get(name)
        return maker.inputs[0] if maker and maker.op_type == "DequantizeLinear" else name

    def layout(self, node: Node, port: int) -> str:
        """The op for which the provider rearranges that input; empty if it stays as it is."""
        if port != 1 or node.op_type not in ("Conv", "ConvTranspose", "Gemm"):
            return ""
        return "" if self.attributes(node)["transB"].number(INT) else node.op_type


def _pad(graph: _Graph, node: Node) -> str:
    is_edge = graph.attributes(node)["mode"].text(STRING) == "edge"
    return "the mode 'edge'; write it with Slice and Concat" if is_edge else ""


def _average_pool(graph: _Graph, node: Node) -> str:
    attributes = graph.attributes(node)
    if not attributes["ceil_mode"].number(INT):
        return ""
    sizes, kernel = graph.dims(node.inputs[0])[2:], attributes["kernel_shape"].numbers(INTS)
    strides = attributes["strides"].numbers(INTS) or [1] * len(kernel)
    pads = attributes["pads"].numbers(INTS)
    fits = len(sizes) == len(kernel) and all(
        (size + sum(pads[axis :: len(sizes)]) - kernel[axis]) % strides[axis] == 0
        for axis, size in enumerate(sizes)
    )
    return "" if fits else "a window that ceil_mode lets pass the edge"


def _shared_weights(graph: _Graph, node: Node) -> str:
    """The provider transposes weights under their own name, so all readers get one layout."""
    layout = graph.layout(node, 1)
    others = graph.layouts[graph.stored(node.inputs[1])] - {layout}
    if layout == "Conv":
        others.discard("ConvTranspose")  # One of the two is enough to leave.
    return "weights that another kind of op reads too" if layout and others else ""


def _nearest(graph: _Graph, node: Node) -> str:
    attributes = graph.attributes(node)
    mapping = attributes["coordinate_transformation_mode"].text(STRING)
    if attributes["mode"].text(STRING) not in ("", "nearest") or mapping == "asymmetric":
        return ""
    before, after = graph.dims(node.inputs[0]), graph.dims(node.outputs[0])
    repeats = len(before) == len(after) > 0 and not any(map(operator.mod, after, before))
    rounds = attributes["nearest_mode"].text(STRING) not in ("floor", "ceil")
    return "" if repeats and rounds else "this way to find the nearest; use asymmetric and floor"


def _scales(graph: _Graph, node: Node) -> str:
    attributes = graph.attributes(node)
    scales = graph.constants.get(node.inputs[2]) if len(node.inputs) > 2 else None
    if not scales or attributes["coordinate_transformation_mode"].text(STRING) == "align_corners":
        return ""
    sizes = graph.dims(node.inputs[0])
    axes = [axis - (axis >> 63 << 64) for axis in attributes["axes"].numbers(INTS)]
    factors = scales.data(RAW_DATA).cast("f")
    lengths = [
        factor * (sizes[axis] if sizes else 1)
        for axis, factor in zip(axes or range(len(factors)), factors, strict=False)
    ]
    is_whole = all(length % 1 < 1e-3 for length in lengths)
    return "" if is_whole else "scales that give no whole size; give it sizes instead"


def _cast(graph: _Graph, node: Node) -> str:
    to_bytes = graph.attributes(node)["to"].number(INT) == _UINT8
    narrows = to_bytes and graph.element_type(node.inputs[0]) in _WIDE_INTEGERS
    return "integers that uint8 does not hold" if narrows else ""


def _bounds(graph: _Graph, node: Node) -> str:
    low, high = graph.integers.range_of(node.outputs[0])
    return "bounds that leave only one integer; use that constant" if low == high else ""


def _cumulative_sum(graph: _Graph, node: Node) -> str:
    x = node.inputs[0]
    fails = x in graph.after_outputs and graph.element_type(x) in _WIDE_INTEGERS
    return "integers that are computed from a result of the part" if fails else ""


def _div(graph: _Graph, node: Node) -> str:
    x, divisor = map(graph.integers.range_of, node.inputs)
    shifts = divisor.low == divisor.high > 1 and divisor.low.bit_count() == 1
    return "negative integers over a power of two" if shifts and x.low < 0 else ""


def _negative_indices(port: int) -> Callable[[_Graph, Node], str]:
    def fault(graph: _Graph, node: Node) -> str:
        name = node.inputs[port]
        if name in graph.constants or graph.integers.range_of(name).low >= 0:
            return ""
        return "negative indices; if there are none, put a Max with 0 before them"

    return fault


_FAULTS: dict[str, Callable[[_Graph, Node], str]] = {
    "AveragePool": _average_pool,
    "Cast": _cast,
    "Clip": _bounds,
    "Conv": _shared_weights,
    "ConvTranspose": _shared_weights,
    "CumSum": _cumulative_sum,
    "Div": _div,
    "GatherElements": _negative_indices(1),
    "Gemm": _shared_weights,
    "Max": _bounds,
    "Min": _bounds,
    "Mod": lambda *_: "integers that float16 does not hold",
    "OneHot": _negative_indices(0),
    "Pad": _pad,
    "Resize": lambda graph, node: _nearest(graph, node) or _scales(graph, node),
    "ScatterElements": _negative_indices(1),
    "ScatterND": _negative_indices(1),
}


def known_faults(model: Model) -> dict[Node, str]:
    graph = _Graph(model)
    faults = graph.integers.faults | {
        node: fault
        for node in model.nodes
        if node.op_type in _FAULTS and (fault := _FAULTS[node.op_type](graph, node))
    }
    return {node: f"Qualcomm's code is wrong for {fault}" for node, fault in faults.items()}
