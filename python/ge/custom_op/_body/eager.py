"""Plain calls of a body, on real arrays."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ge._op_messages import OutputType, TensorRef
from ge.custom_op._body.program import numpy_type
from ge.custom_op._call import Call, dims_of, flatten, map_ports
from ge.custom_op._implementation import Body
from ge.custom_op._outcomes import MalformedResultError
from ge.graph import Tensor
from ge.graph.types import DataType


def call(body: Body, node: Call, make_input: Callable[[TensorRef], Any]) -> list[Any]:
    """`make_input` is asked for the inputs in order. The results come back as one flat list."""
    attrs = {
        name: value.numpy() if isinstance(value, Tensor) else value
        for name, value in node.attrs().items()
    }
    result = body.definition(*map_ports(make_input, node.inputs), **attrs)
    results = [] if result is None else list(flatten([result]))
    for value in results:
        if not isinstance(value, np.ndarray | np.generic | int | float):
            raise MalformedResultError(f"it must return arrays, not {type(value).__name__}")
    return results


def _memory(desc: TensorRef, dims: list[int]) -> np.ndarray[Any, Any]:
    dtype = np.dtype(np.uint16) if desc["dtype"] == DataType.DT_BF16 else numpy_type(desc["dtype"])
    size = math.prod(dims) * dtype.itemsize
    memory: Any = (ctypes.c_char * size).from_address(desc["addr"]) if size else bytearray()
    return np.frombuffer(memory, dtype).reshape(dims)


def _read(desc: TensorRef) -> np.ndarray[Any, Any]:
    """A copy, which the body may keep or change."""
    array = _memory(desc, dims_of(desc))
    if desc["dtype"] != DataType.DT_BF16:
        return array.copy()
    return np.asarray(array.astype(np.uint32) << 16).view(np.float32)


def _to_bfloat16_bits(array: np.ndarray[Any, Any]) -> Any:
    bits = array.astype(np.float32).view(np.uint32)
    return np.where(np.isnan(array), 0x7FC0, (bits + 0x7FFF + (bits >> 16 & 1)) >> 16)


def run(body: Body, node: Call, outputs: list[TensorRef]) -> list[OutputType]:
    """At run time, for a body that could not be traced."""
    results = [np.asarray(result) for result in call(body, node, _read)]
    if len(results) != len(outputs):
        raise MalformedResultError(f"it returned {len(results)} arrays, not {len(outputs)}")
    for result, room in zip(results, outputs, strict=True):
        # The runtime refuses any other shape, from the answer below.
        if result.size <= math.prod(dims_of(room)):
            stored = _to_bfloat16_bits(result) if room["dtype"] == DataType.DT_BF16 else result
            _memory(room, list(result.shape))[...] = stored
    return [
        {"dtype": room["dtype"], "dims": list(y.shape)}
        for y, room in zip(results, outputs, strict=True)
    ]
