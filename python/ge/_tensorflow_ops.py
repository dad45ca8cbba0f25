"""The ops to which tf2onnx alone would give other values than TensorFlow's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

_SIGNED = (3, 5, 6, 7)  # ONNX's numbers for int8, int16, int32 and int64.
_INT64 = 7


class _Site:
    """A node that is about to be converted, in tf2onnx's graph."""

    def __init__(self, tf2onnx: Any, graph: Any, node: Any, usual: Any) -> None:
        self._utils, self.graph, self.node = tf2onnx.utils, graph, node
        self.convert_as_usual = partial(usual, graph, node)

    def add(self, op: str, *inputs: str, **attrs: object) -> str:
        return str(self.graph.make_node(op, list(inputs), attrs).output[0])

    def constant(self, value: object, dtype: Any = np.int64) -> str:
        name = self._utils.make_name(self.node.name)
        return str(self.graph.make_const(name, np.array(value, dtype)).output[0])

    def dtype_of(self, tensor: str) -> Any:
        return self._utils.map_onnx_to_numpy_type(self.graph.get_dtype(tensor))

    def become(self, op: str, *inputs: str) -> None:
        self.node.type = op
        self.graph.replace_inputs(self.node, list(inputs))


def _floor_mod(at: _Site) -> None:
    """tf2onnx rounds a quotient of integers toward zero."""
    if at.graph.get_dtype(at.node.input[0]) in _SIGNED:
        at.become("Mod", *at.node.input)
    else:
        at.convert_as_usual()


def _floor_div(at: _Site) -> None:
    """Likewise."""
    x, y = at.node.input
    if at.graph.get_dtype(x) in _SIGNED:
        at.become("Div", at.add("Sub", x, at.add("Mod", x, y)), y)
    else:
        at.convert_as_usual()


def _one_hot(at: _Site) -> None:
    """A negative index sets nothing, where ONNX counts it from the end."""
    indices, depth, on, off = at.node.input
    axis = at.node.get_attr_value("axis", -1)
    places = at.add("Range", at.constant(0), at.add("Cast", depth, to=_INT64), at.constant(1))
    if axis != -1:
        trailing = [1] * (at.graph.get_rank(indices) - axis)
        places = at.add("Reshape", places, at.constant([-1, *trailing]))
    indices = at.add("Unsqueeze", at.add("Cast", indices, to=_INT64), at.constant([axis]))
    at.become("Where", at.add("Equal", indices, places), on, off)


def _resize_bicubic(at: _Site) -> None:
    """tf2onnx always takes the kernel that TensorFlow has only for half-pixel centres."""
    output, is_half_pixel = at.node.output[0], at.node.get_attr_value("half_pixel_centers", 0)
    at.convert_as_usual()
    if not is_half_pixel:
        (resize,) = at.graph.get_node_by_output(output).inputs  # Of the Transpose back to NHWC.
        resize.set_attr("cubic_coeff_a", -0.75)
        resize.set_attr("exclude_outside", 0)


def _scatter_nd(at: _Site) -> None:
    """Updates of one place add up."""
    indices, updates, shape = at.node.input
    dtype = at.dtype_of(updates)
    zeros = at.add("Expand", at.constant(0, dtype), at.add("Cast", shape, to=_INT64))
    indices = at.add("Cast", indices, to=_INT64)
    at.become("Identity", at.add("ScatterND", zeros, indices, updates, reduction="add"))


def _unsorted_segments(reduction: str, at: _Site) -> None:
    """A negative id drops its data, here into a spare last row. An empty segment is finite."""
    data, ids, count = at.node.input
    dtype = at.dtype_of(data)
    limits = np.iinfo(dtype) if np.issubdtype(dtype, np.integer) else np.finfo(dtype)
    empty = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
    count = at.add("Reshape", at.add("Cast", count, to=_INT64), at.constant([1]))
    row = at.add("Shape", data, start=int(at.graph.get_rank(ids)))
    shape = at.add("Concat", at.add("Add", count, at.constant(1)), row, axis=0)
    ids = at.add("Cast", ids, to=_INT64)
    ids = at.add("Where", at.add("Less", ids, at.constant(0)), at.constant(-1), ids)
    rows = at.add(
        "ScatterND",
        at.add("Expand", at.constant(empty, dtype), shape),
        at.add("Unsqueeze", ids, at.constant([-1])),
        data,
        reduction=reduction,
    )
    at.become("Slice", rows, at.constant([0]), count)


_CORRECTIONS: dict[str, Callable[[_Site], None]] = {
    "FloorDiv": _floor_div,
    "FloorMod": _floor_mod,
    "OneHot": _one_hot,
    "ResizeBicubic": _resize_bicubic,
    "ScatterNd": _scatter_nd,
    "UnsortedSegmentMax": partial(_unsorted_segments, "max"),
    "UnsortedSegmentMin": partial(_unsorted_segments, "min"),
    "UnsortedSegmentProd": partial(_unsorted_segments, "mul"),
    "UnsortedSegmentSum": partial(_unsorted_segments, "add"),
}


def handlers(tf2onnx: Any, opset: int) -> dict[str, Any]:
    """For tf2onnx's `custom_op_handlers`."""
    usual = tf2onnx.handler.tf_op.create_mapping(opset, None)

    def handle(op: str, graph: Any, node: Any, *_: object) -> None:
        _CORRECTIONS[op](_Site(tf2onnx, graph, node, usual[op][0]))

    return {op: (partial(handle, op), []) for op in _CORRECTIONS}
