"""The functions that combine the elements along some axes, matrix products among them."""

from __future__ import annotations

import collections
import functools
import math
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ge.custom_op._body import shaping
from ge.custom_op._body.array import (
    UFUNC_METHODS,
    UFUNCS,
    Array,
    as_array,
    as_tuple,
    axes_of,
    axis_of,
    broadcast_dims,
    implements,
    promoted,
    rounding_once,
)
from ge.custom_op._body.program import emit
from ge.custom_op._symbolic.numbers import typed
from ge.custom_op._symbolic.paths import give_up
from ge.custom_op._symbolic.terms import Term


def _combined(
    op: str, arrays: list[Array], dims: Sequence[Term], sizes: Sequence[Term] = (), **attrs: Any
) -> Array:
    def combine(*parts: Array) -> Array:
        return Array(emit(op, [x.step for x in parts], parts[0].dtype, dims, sizes, **attrs))

    return rounding_once(combine, *arrays)


def _reduce(op: str, x: Array, axis: Any, keepdims: bool) -> Array:
    axes = axes_of(axis, x.ndim)
    if len(set(axes)) != len(axes):
        raise ValueError("an axis is named twice")
    if not axes:
        return Array(x.step)
    dims = [1 if i in axes else size for i, size in enumerate(x.dims) if keepdims or i not in axes]
    return _combined(op, [x], dims, axes, keep_dims=bool(keepdims))


def _for_summing(a: Any, dtype: Any) -> Array:
    x = as_array(a)
    if dtype is not None:
        return x.astype(dtype)
    return x if x.dtype.kind == "f" else as_array(x, np.uint64 if x.dtype.kind == "u" else np.int64)


@implements(np.sum)
def _sum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    return _reduce("ReduceSum", _for_summing(a, dtype), axis, keepdims)


@implements(np.prod)
def _prod(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    is_shape = isinstance(a, tuple | list) and all(isinstance(size, int) for size in a)
    if is_shape and not axis and (dtype is None or np.dtype(dtype) == np.int64):
        return typed(math.prod(a))  # The result may well be used as a size.
    return _reduce("ReduceProd", _for_summing(a, dtype), axis, keepdims)


def _as_float(a: Any) -> Array:
    x = as_array(a)
    return x if x.dtype.kind == "f" else as_array(x, np.float64)


def _count(x: Array, axis: Any) -> Any:
    return math.prod(x.shape[i] for i in axes_of(axis, x.ndim))


def _average(x: Array, axis: Any, dtype: Any, keepdims: bool, ddof: Any = 0) -> Array:
    terms = _as_float(x) if dtype is None else _for_summing(x, dtype)
    if ddof == 0 and terms.dtype in (np.float32, np.float64):
        return _reduce("ReduceMean", terms, axis, keepdims)
    # NumPy rounds the sum to its type, but not the count.
    total = as_array(_reduce("ReduceSum", terms, axis, keepdims), np.float64)
    return as_array(total / np.maximum(as_array(_count(x, axis)) - ddof, 0), terms.dtype)


@implements(np.mean)
def _mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Array:
    x = as_array(a)
    if dtype is not None:
        return _average(x, axis, dtype, keepdims)
    return rounding_once(lambda terms: _average(terms, axis, None, keepdims), x)


@implements(np.var)
def _var(
    a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False
) -> Array:
    x = as_array(a)
    deviations = x - _average(x, axis, dtype, keepdims=True)
    return _average(deviations * deviations, axis, dtype, keepdims, ddof)


@implements(np.std)
@functools.wraps(_var)
def _std(*arguments: Any, **options: Any) -> Any:
    return np.sqrt(_var(*arguments, **options))


def _without_empty_axes(a: Any, axis: Any) -> Array:
    """Also bools as numbers, which is how the built-in ops take them."""
    x = as_array(a)
    if any(x.shape[i] == 0 for i in axes_of(axis, x.ndim)):
        raise ValueError("an empty axis has no greatest or least element")
    return as_array(x, np.uint8) if x.dtype == bool else x


def _extreme(op: str) -> Callable[..., Array]:
    def extreme(a: Any, axis: Any = None, *, keepdims: bool = False) -> Array:
        result = _reduce(op, _without_empty_axes(a, axis), axis, keepdims)
        return as_array(result, as_array(a).dtype)

    return extreme


_max = implements(np.max, np.amax)(_extreme("ReduceMax"))
_min = implements(np.min, np.amin)(_extreme("ReduceMin"))


def _arg_extreme(op: str) -> Callable[..., Array]:
    def position(a: Array, axis: int | None = None, *, keepdims: bool = False) -> Array:
        x = _without_empty_axes(shaping.ravel(a) if axis is None else a, axis)
        along = axis_of(axis or 0, x.ndim)
        dims = [*x.dims[:along], *x.dims[along + 1 :]]
        result = Array(emit(op, [x.step, as_array(along).step], np.int64, dims))
        return shaping.expand_dims(result, axes_of(axis, a.ndim)) if keepdims else result

    return position


implements(np.argmax)(_arg_extreme("ArgMaxV2"))
implements(np.argmin)(_arg_extreme("ArgMinV2"))


@implements(np.count_nonzero)
def _count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _sum(as_array(a, np.bool_), axis, keepdims=keepdims)


@implements(np.any)
def _any(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _count_nonzero(a, axis, keepdims=keepdims) > 0


@implements(np.all)
def _all(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _count_nonzero(~as_array(a, np.bool_), axis, keepdims=keepdims) == 0


@implements(np.cumsum)
def _cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Array:
    x = _for_summing(shaping.ravel(a) if axis is None else a, dtype)
    along = as_array(axis_of(axis or 0, x.ndim)).step
    return rounding_once(lambda y: Array(emit("CumSum", [y.step, along], y.dtype, y.dims)), x)


@implements(np.linalg.norm)
def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = _as_float(x)
    of_vectors = len(axes_of(axis, x.ndim)) == 1
    if ord is None or ord == ("fro", 2)[of_vectors]:
        if axis is not None:
            return np.sqrt(_sum(x * x, axis, keepdims=keepdims))
        # NumPy takes a dot product here, which does not round the squares of float16.
        return np.sqrt(rounding_once(lambda y: _sum(y * y, keepdims=keepdims), x))
    if not of_vectors or ord not in (1, np.inf):
        give_up(f"it calls np.linalg.norm with ord={ord}")
    return (_sum if ord == 1 else _max)(abs(x), axis, keepdims=keepdims)


def _on_first_axis(function: Callable[..., Any]) -> Callable[..., Any]:
    def method(array: Any, axis: Any = 0, *, keepdims: bool = False) -> Any:
        return function(array, axis, keepdims=keepdims)

    return method


_REDUCE_METHODS: dict[str, Callable[..., Any]] = {
    "add": _sum,
    "multiply": _prod,
    "maximum": _max,
    "minimum": _min,
    "logical_or": _any,
    "logical_and": _all,
}
UFUNC_METHODS.update({(name, "reduce"): _on_first_axis(f) for name, f in _REDUCE_METHODS.items()})


def _factors(*values: Any) -> list[Array]:
    arrays = promoted(*map(as_array, values))
    if arrays[0].dtype == bool:
        give_up("it takes a matrix product of bools")
    return arrays


def _matmul(_ufunc: Any, x1: Any, x2: Any) -> Array:
    a, b = _factors(x1, x2)
    if not a.ndim or not b.ndim:
        raise ValueError("matmul does not take scalars")
    depth = b.shape[-2:][0]
    if a.shape[-1] != depth:
        raise ValueError(f"matmul cannot multiply {a.shape[-1]} columns with {depth} rows")
    dims = [*broadcast_dims(a.dims[:-2], b.dims[:-2]), *a.dims[-2:-1], *b.dims[1:][-1:]]
    return _combined("BatchMatMulV2", [a, b], dims)


UFUNCS["matmul"] = _matmul


@implements(np.tensordot)
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    x, y = _factors(a, b)
    if isinstance(axes, int):
        axes = range(-axes, 0), range(axes)
    count = len(as_tuple(axes[0]))
    x, y = (
        shaping.moveaxis(x, axes[0], range(-count, 0)),
        shaping.moveaxis(y, axes[1], range(count)),
    )
    rows, depth, columns = x.shape[: x.ndim - count], x.shape[x.ndim - count :], y.shape[count:]
    if depth != y.shape[:count]:
        raise ValueError(f"cannot sum over axes of the sizes {depth} and {y.shape[:count]}")
    left = shaping.reshape(x, (math.prod(rows), math.prod(depth)))
    right = shaping.reshape(y, (math.prod(depth), math.prod(columns)))
    return shaping.with_dims(left @ right, shaping.sizes_of(rows + columns))


@implements(np.dot)
def _dot(a: Any, b: Any) -> Any:
    x, y = as_array(a), as_array(b)
    if not x.ndim or not y.ndim:
        return x * y
    return x @ y if y.ndim <= 2 else _tensordot(x, y, (-1, -2))


@implements(np.outer)
def _outer(a: Any, b: Any) -> Any:
    return shaping.ravel(a)[:, None] * shaping.ravel(b)


def _explicit_labels(subscripts: str, ranks: list[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with unused letters in place of "..."."""
    left, arrow, result = subscripts.replace(" ", "").partition("->")
    operands = left.split(",")
    widths = [
        rank - len(text.replace("...", "")) for text, rank in zip(operands, ranks, strict=True)
    ]
    spare = "".join(letter for letter in string.ascii_letters if letter not in subscripts)
    batch = spare[: max(widths)]
    if not arrow:
        counts = collections.Counter(filter(str.isalpha, left))
        result = "..." + "".join(sorted(letter for letter in counts if counts[letter] == 1))
    labels = [
        text.replace("...", batch[len(batch) - width :])
        for text, width in zip(operands, widths, strict=True)
    ]
    return labels, result.replace("...", batch)


@implements(np.einsum)
def _einsum(subscripts: Any, *operands: Any, optimize: Any = False) -> Array:
    if not isinstance(subscripts, str):
        give_up("it calls np.einsum with lists in place of an equation")
    arrays = _factors(*operands)
    labels, result = _explicit_labels(subscripts, [x.ndim for x in arrays])
    sizes: dict[str, Term] = collections.defaultdict(lambda: 1)
    for text, x in zip(labels, arrays, strict=True):
        for letter, size in zip(text, x.dims, strict=True):
            (sizes[letter],) = broadcast_dims([sizes[letter]], [size])
    dims, equation = [sizes[letter] for letter in result], f"{','.join(labels)}->{result}"
    step = _combined("Einsum", arrays, dims, equation=equation, N=len(arrays)).step
    rearranges = len(arrays) == 1 and set(labels[0]) == set(result)
    return Array(step, view_of=arrays[0] if rearranges else None)
