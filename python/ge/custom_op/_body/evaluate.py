"""Runs traced steps with NumPy, so that they can be compared with a plain call of the body."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ge.custom_op._body.elementwise import SAME_AS_OP
from ge.custom_op._body.program import Step
from ge.custom_op._symbolic.terms import Term

_Array = np.ndarray[Any, Any]


def _divide(a: _Array, b: _Array) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _scatter(x: _Array, positions: _Array, values: _Array, axis: int) -> _Array:
    result = x.copy()
    np.put_along_axis(result, positions, values, axis)
    return result


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *axes, keep_dims: function(x, axis=axes, keepdims=keep_dims)


# Each takes the step's inputs, then its sizes, then its attributes.
_OPS: dict[str, Callable[..., Any]] = {
    **{op: getattr(np, name) for name, op in SAME_AS_OP.items() if hasattr(np, name)},
    "Erf": np.vectorize(math.erf, otypes=[float]),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "RealDiv": _divide,
    "Mod": lambda a, b, fmod: np.fmod(a, b),
    "BitShift": lambda a, b, direction: a << b if direction == "LEFT" else a >> b,
    "SelectV2": np.where,
    "Const": lambda value: value,
    "Cast": lambda x, dst_type: x,
    "Size": lambda size: size,
    "Iota": np.arange,
    "Reshape": lambda x, *dims: x.reshape(dims),
    "Transpose": lambda x, *order: x.transpose(order),
    "BroadcastTo": lambda x, *dims: np.broadcast_to(x, dims),
    "Slice": lambda x, axis, start, size, step: x.take(start + step * np.arange(size), axis),
    "ConcatD": lambda *parts, concat_dim, N: np.concatenate(parts, concat_dim),
    "GatherV2": lambda x, positions, axis: x.take(positions, int(axis)),
    "GatherElements": lambda x, positions, dim: np.take_along_axis(x, positions, dim),
    "GatherND": lambda x, tuples: x[tuple(np.moveaxis(tuples, -1, 0))],
    "ScatterElements": _scatter,
    "ReduceSum": _reduction(np.sum),
    "ReduceProd": _reduction(np.prod),
    "ReduceMean": _reduction(np.mean),
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
    "ArgMaxV2": lambda x, axis: x.argmax(int(axis)),
    "ArgMinV2": lambda x, axis: x.argmin(int(axis)),
    "CumSum": lambda x, axis: x.cumsum(int(axis)),
    "BatchMatMulV2": np.matmul,
    "Einsum": lambda *operands, equation, N: np.einsum(equation, *operands, optimize=True),
}


def run(
    program: list[Step], results: list[Step], inputs: list[Any], value_of: Callable[[Term], int]
) -> list[_Array]:
    last_reader = {source: step for step in program for source in step.inputs}
    ops: dict[str, Callable[..., Any]] = {**_OPS, "Input": inputs.__getitem__}
    values: dict[Step, _Array] = {}
    for step in program:
        function = ops[step.op]
        arguments = [*(values[source] for source in step.inputs), *map(value_of, step.sizes)]
        values[step] = np.asarray(function(*arguments, **step.attrs)).astype(step.dtype, copy=False)
        for source in set(step.inputs).difference(results):
            if last_reader[source] is step:
                del values[source]
    return [values[result] for result in results]
