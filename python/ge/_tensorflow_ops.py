"""The ops and patterns to which tf2onnx alone would give other values than TensorFlow's."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

_SIGNED = (3, 5, 6, 7)  # ONNX's numbers for int8, int16, int32 and int64.
_FLOAT, _INT64 = 1, 7


class _Site:
    """A node that is about to be converted, in tf2onnx's graph."""

    def __init__(self, tf2onnx: Any, graph: Any, node: Any, usual: Any) -> None:
        self._utils, self.graph, self.node = tf2onnx.utils, graph, node
        self._usual = usual

    def convert_as_usual(self) -> None:
        convert, options = self._usual
        op, self.node.type = self.node.type, options.get("onnx_op") or self.node.type
        convert(self.graph, self.node, **(options | {"tf_op": op}))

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

    def int64(self, tensor: str) -> str:
        return self.add("Cast", tensor, to=_INT64)

    def with_rank(self, vector: str, rank: int) -> str:
        """Lined up with the first axis of a tensor of that rank."""
        return self.add("Reshape", vector, self.constant([-1, *[1] * (rank - 1)]))

    def lined_up(self, x: str, other: str) -> str:
        """With as many axes as the other, the new ones last. tf2onnx need not know the ranks."""
        shape = self.add("Shape", x)
        more = self.add(
            "Sub", self.add("Shape", self.add("Shape", other)), self.add("Shape", shape)
        )
        ones = self.add("Expand", self.constant(1), more)
        return self.add("Reshape", x, self.add("Concat", shape, ones, axis=0))

    def follower(self, op: str, port: int = 0, **attrs: object) -> _Site:
        """A new node between a result and its readers."""
        site = copy.copy(self)
        site.node = self.graph.insert_new_node_on_output(op, self.node.output[port], **attrs)
        return site


def _refuse(what: str, applies: Callable[[Any], object], at: _Site) -> None:
    if applies(at.node):
        raise ValueError(f"tf2onnx gives wrong values for {what}")
    at.convert_as_usual()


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
    places = at.add("Range", at.constant(0), at.int64(depth), at.constant(1))
    if axis != -1:
        trailing = [1] * (at.graph.get_rank(indices) - axis)
        places = at.add("Reshape", places, at.constant([-1, *trailing]))
    indices = at.add("Unsqueeze", at.int64(indices), at.constant([axis]))
    at.become("Where", at.add("Equal", indices, places), on, off)


def _truncate_div(at: _Site) -> None:
    """tf2onnx leaves a quotient of floats as it is."""
    quotient = at.add("Div", *at.node.input)
    if np.issubdtype(at.dtype_of(at.node.input[0]), np.integer):
        at.become("Identity", quotient)
    else:
        at.become("Mul", at.add("Sign", quotient), at.add("Floor", at.add("Abs", quotient)))


def _compare(at: _Site) -> None:
    """tf2onnx takes integers through float32."""
    at.become(at.node.type, *at.node.input)


def _top_k(at: _Site) -> None:
    """Likewise."""
    x, count = at.node.input
    at.follower("Cast", 1, to=at.graph.get_dtype(at.node.output[1]))
    at.graph.set_dtype(at.node.output[1], _INT64)
    at.become("TopK", x, at.with_rank(at.int64(count), 1))


def _invert_permutation(at: _Site) -> None:
    """tf2onnx always gives int64."""
    at.follower("Cast", to=at.graph.get_dtype(at.node.output[0]))
    at.convert_as_usual()


def _select(at: _Site) -> None:
    """tf2onnx multiplies by the condition, and so lets the other side's NaN or infinity through."""
    condition, x, y = at.node.input
    at.become("Where", at.lined_up(condition, x) if at.node.type == "Select" else condition, x, y)


def _band_part(at: _Site) -> None:
    """Likewise, and it misses a negative limit that is no constant."""
    x, *limits = at.node.input
    shape, zero, one = at.add("Shape", x), at.constant(0), at.constant(1)
    rows, columns = (
        at.add("Range", zero, at.add("Gather", shape, at.constant(axis)), one) for axis in (-2, -1)
    )
    below = at.add("Sub", at.with_rank(rows, 2), columns)
    kept = (
        at.add("Or", at.add("Less", limit, zero), at.add("LessOrEqual", distance, limit))
        for distance, limit in zip(
            (below, at.add("Neg", below)), map(at.int64, limits), strict=True
        )
    )
    at.become("Where", at.add("And", *kept), x, at.constant(0, at.dtype_of(x)))


def _slice(at: _Site) -> None:
    """tf2onnx's end overflows for a size of -1."""
    if all(source.is_const() for source in at.node.inputs[1:]):
        at.convert_as_usual()
        return
    x, (starts, sizes) = at.node.input[0], map(at.int64, at.node.input[1:])
    takes_rest = at.add("Less", sizes, at.constant(0))
    ends = at.add("Where", takes_rest, at.add("Shape", x), at.add("Add", starts, sizes))
    at.become("Slice", x, starts, ends)


def _conv_transpose(at: _Site) -> None:
    """Unless the sizes are fixed and it only has to crop, tf2onnx shifts the result or fails."""
    sizes, weights, x = at.node.input
    *kernel, _, _ = at.graph.get_shape(weights)
    count, attr = len(kernel), at.node.get_attr_value
    is_last = not attr("data_format", b"").startswith(b"NC")
    axes = list(range(1, count + 1) if is_last else range(2, count + 2))
    strides, dilations = (np.take(attr(key, [1] * 5), axes) for key in ("strides", "dilations"))
    shapes = [at.graph.get_shape(tensor) or [-1] * 5 for tensor in (x, at.node.output[0])]
    before, after = np.take(shapes[0], axes), np.take(shapes[1], axes)
    whole = (before - 1) * strides + np.subtract(kernel, 1) * dilations + 1
    only_crops = min(*before, *after) > 0 and all(after <= whole)
    is_spatial = at.graph.get_shape(sizes) == [count]  # The batch and the channels may be left out.
    if only_crops and is_last and not is_spatial and attr("padding") != b"EXPLICIT":
        at.convert_as_usual()
        return
    order = [0, count + 1, *axes] if is_last else list(range(count + 2))
    y = at.add(
        "ConvTranspose",
        at.add("Transpose", x, perm=order),
        at.add("Transpose", weights, perm=[count + 1, count, *range(count)]),
        strides=strides.tolist(),
        dilations=dilations.tolist(),
    )
    wanted = at.add("Gather", at.int64(sizes), at.constant(range(count) if is_spatial else axes))
    excess = at.add("Sub", at.add("Shape", y, start=2), wanted)
    if attr("padding") == b"SAME":
        front = at.add("Div", at.add("Max", excess, at.constant(0)), at.constant(2))
    else:
        front = at.constant(np.take((attr("explicit_paddings") or [0] * 10)[::2], axes))
    pads = at.add("Concat", at.add("Neg", front), at.add("Sub", front, excess), axis=0)
    y = at.add("Pad", y, pads, "", at.constant(range(2, count + 2)))
    at.become("Identity", at.add("Transpose", y, perm=np.argsort(order).tolist()))


def _resize_as_floats(at: _Site) -> None:
    """TensorFlow gives float32, where tf2onnx rounds to the image's type."""
    if at.graph.get_dtype(at.node.input[0]) != _FLOAT:
        at.graph.insert_new_node_on_input(at.node, "Cast", at.node.input[0], to=_FLOAT)
    at.convert_as_usual()


def _resize_bicubic(at: _Site) -> None:
    """tf2onnx always takes the kernel that TensorFlow has only for half-pixel centres."""
    output, is_half_pixel = at.node.output[0], at.node.get_attr_value("half_pixel_centers", 0)
    _resize_as_floats(at)
    if not is_half_pixel:
        (resize,) = at.graph.get_node_by_output(output).inputs  # Of the Transpose back to NHWC.
        resize.set_attr("cubic_coeff_a", -0.75)
        resize.set_attr("exclude_outside", 0)


def _scatter_nd(at: _Site) -> None:
    """Updates of one place add up."""
    indices, updates, shape = at.node.input
    dtype = at.dtype_of(updates)
    zeros = at.add("Expand", at.constant(0, dtype), at.int64(shape))
    indices = at.int64(indices)
    at.become("Identity", at.add("ScatterND", zeros, indices, updates, reduction="add"))


def _dynamic_stitch(at: _Site) -> None:
    """tf2onnx gives a row for each index, though several may name the same one."""
    indices = at.node.input[: len(at.node.input) // 2]
    joined = at.add("Concat", *(at.with_rank(at.int64(each), 1) for each in indices), axis=0)
    count = at.add("Add", at.add("ReduceMax", joined), at.constant(1))
    at.follower("Identity").become("Slice", at.node.output[0], at.constant([0]), count)
    at.convert_as_usual()


def _sorted_segments(ids_port: int, at: _Site) -> None:
    """An empty segment is 0, and not NaN or infinite."""
    y, ids = at.node.output[0], at.int64(at.node.input[ids_port])
    zero = at.constant(0, at.dtype_of(y))
    result = at.follower("Identity")
    none = at.add("Expand", at.constant(False, bool), at.add("Shape", y, end=1))
    marks = at.add("Expand", at.constant(True, bool), at.add("Shape", ids))
    result.become("Where", at.lined_up(at.add("ScatterElements", none, ids, marks), y), y, zero)
    at.convert_as_usual()


def _unsorted_segments(reduction: str, at: _Site) -> None:
    """A negative id drops its data, here into a spare last row. An empty segment is finite."""
    data, ids, count = at.node.input
    dtype = at.dtype_of(data)
    limits = np.iinfo(dtype) if np.issubdtype(dtype, np.integer) else np.finfo(dtype)
    empty = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
    count = at.with_rank(at.int64(count), 1)
    row = at.add("Shape", data, start=int(at.graph.get_rank(ids)))
    shape = at.add("Concat", at.add("Add", count, at.constant(1)), row, axis=0)
    ids = at.int64(ids)
    ids = at.add("Where", at.add("Less", ids, at.constant(0)), at.constant(-1), ids)
    rows = at.add(
        "ScatterND",
        at.add("Expand", at.constant(empty, dtype), shape),
        at.add("Unsqueeze", ids, at.constant([-1])),
        data,
        reduction=reduction,
    )
    at.become("Slice", rows, at.constant([0]), count)


def _pools_channels(node: Any) -> bool:
    channels = 1 if node.get_attr_value("data_format", b"").startswith(b"NC") else -1
    if len(node.input) == 3:
        lists = [source.get_tensor_value() for source in node.inputs[1:]]
    else:
        lists = [node.get_attr_value(key) for key in ("ksize", "strides")]
    return any(each[channels] != 1 for each in lists)


_CORRECTIONS: dict[str, Callable[[_Site], None]] = {
    "AdjustSaturation": partial(_refuse, "this op", lambda _: True),
    "Conv2DBackpropInput": _conv_transpose,
    "Conv3DBackpropInputV2": _conv_transpose,
    "CropAndResize": partial(
        _refuse, "the method 'nearest'", lambda node: node.get_attr_value("method") == b"nearest"
    ),
    "DynamicStitch": _dynamic_stitch,
    "FloorDiv": _floor_div,
    "FloorMod": _floor_mod,
    "Greater": _compare,
    "InvertPermutation": _invert_permutation,
    "Less": _compare,
    "MatrixBandPart": _band_part,
    "NonMaxSuppressionV5": partial(
        _refuse, "a soft_nms_sigma other than 0", lambda node: node.inputs[5].get_tensor_value()
    ),
    "OneHot": _one_hot,
    "ResizeArea": partial(_refuse, "this op", lambda _: True),
    "ResizeBicubic": _resize_bicubic,
    "ResizeBilinear": _resize_as_floats,
    "ScatterNd": _scatter_nd,
    "Select": _select,
    "SelectV2": _select,
    "Slice": _slice,
    "TopKV2": _top_k,
    "TruncateDiv": _truncate_div,
    "UnsortedSegmentMax": partial(_unsorted_segments, "max"),
    "UnsortedSegmentMin": partial(_unsorted_segments, "min"),
    "UnsortedSegmentProd": partial(_unsorted_segments, "mul"),
    "UnsortedSegmentSum": partial(_unsorted_segments, "add"),
    **dict.fromkeys(
        ("AvgPool", "MaxPool", "MaxPoolV2"),
        partial(_refuse, "a pool over channels", _pools_channels),
    ),
    **{f"Segment{kind}": partial(_sorted_segments, 1) for kind in ("Max", "Mean", "Min")},
    **{
        f"SparseSegment{kind}{count}": partial(_sorted_segments, 2)
        for kind in ("Mean", "SqrtN")
        for count in ("", "WithNumSegments")
    },
}


# At which nodes each of these rewriters may look for its pattern. The first would drop a
# convolution's own pads, and the second a batch.
_GUARDS: dict[str, Callable[[Any], bool]] = {
    "rewrite_conv2d_with_pad": lambda node: node.get_attr_value("padding") != b"EXPLICIT",
    "rewrite_eye": lambda node: all(len(shape or ()) == 2 for shape in node.output_shapes),
}


def _guarded(rewriter: Any, allows: Callable[[Any], bool], graph: Any, nodes: list[Any]) -> Any:
    rewriter(graph, list(filter(allows, nodes)))
    return graph.get_nodes()


def correct(tf2onnx: Any, opset: int) -> dict[str, Any]:
    """Guards tf2onnx's rewriters, and returns its `custom_op_handlers`."""
    for name, allows in _GUARDS.items():
        setattr(tf2onnx.tfonnx, name, partial(_guarded, getattr(tf2onnx.tfonnx, name), allows))
    usual = tf2onnx.handler.tf_op.create_mapping(opset, None)

    def handle(op: str, graph: Any, node: Any, *_: object) -> None:
        _CORRECTIONS[op](_Site(tf2onnx, graph, node, usual[op]))

    return {op: (partial(handle, op), []) for op in _CORRECTIONS}
