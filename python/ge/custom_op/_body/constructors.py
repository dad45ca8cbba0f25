"""The functions that make arrays. NumPy's protocols miss most, so user modules get stand-ins."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ge.custom_op._body import shaping
from ge.custom_op._body.array import Array, as_array, axes_of, common_type, implements, operand
from ge.custom_op._body.elementwise import where
from ge.custom_op._body.program import emit
from ge.custom_op._symbolic import terms
from ge.custom_op._symbolic.numbers import larger, unwrap, wrap
from ge.custom_op._symbolic.paths import give_up
from ge.custom_op._symbolic.terms import Term


def iota(count: Term) -> Array:
    return Array(emit("Iota", [], np.int64, [count], [count]))


def _typed(x: Array, dtype: Any) -> Array:
    return x if dtype is None else x.astype(dtype, copy=False)


@implements(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    integers = all(isinstance(x, int | np.integer) for x in (start, stop, step))
    if integers:
        start, stop, step = (wrap(unwrap(x)) for x in (start, stop, step))
    count = -((start - stop) // step) if integers else math.ceil((stop - start) / step)
    positions = iota(unwrap(larger(0, count)))
    if integers and (dtype is None or np.dtype(dtype).kind in "iu"):
        values: Any = positions if unwrap(step) == 1 else positions * step
        return _typed(values if unwrap(start) == 0 else values + start, dtype)
    # NumPy rounds the first two values to the result's type, and steps by their difference.
    kind = np.dtype(dtype)
    first, second = (as_array(x, kind) for x in (start, start + step))
    working = np.float32 if kind == np.float16 else kind
    delta = as_array(second, working) - as_array(first, working)
    values = as_array(as_array(first, working) + as_array(positions, working) * delta, kind)
    return _typed(where(positions == 1, second, values), dtype)


@implements(np.linspace)
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None
) -> Any:
    kind = common_type([operand(start), operand(stop), 1.0])
    first, last = as_array(start, kind), as_array(stop, kind)
    if first.ndim or last.ndim:
        give_up("it calls np.linspace between arrays")
    positions = iota(shaping.sizes_of(num)[0])
    steps = as_array(larger(wrap(unwrap(num)) - bool(endpoint), 1), kind)
    counts, span = as_array(positions, kind), last - first
    # The first form is for a step that underflows.
    values: Any = where(span / steps == 0, counts / steps * span, counts * (span / steps)) + first
    if endpoint:
        values = where(positions == larger(num - 1, 1), last, values)
    return _typed(np.floor(values) if np.dtype(dtype).kind in "iu" else values, dtype)


def _converted(value: Any, dtype: Any) -> Array:
    """For a function with a `dtype`, which refuses a Python int that the type cannot hold."""
    return _typed(value if isinstance(value, Array) else as_array(value, dtype), dtype)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    return Array(shaping.broadcast_to(_converted(fill_value, dtype), shape).step)


@implements(np.zeros, np.empty)
def _zeros(shape: Any, dtype: Any = None) -> Array:
    return full(shape, 0.0, dtype)


@implements(np.ones)
def _ones(shape: Any, dtype: Any = None) -> Array:
    return full(shape, 1.0, dtype)


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    like = as_array(a)
    dtype = like.dtype if dtype is None else dtype
    return full(like.shape if shape is None else shape, fill_value, dtype)


@implements(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    return _full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def _ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    return _full_like(a, 1, dtype, shape=shape)


@implements(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None) -> Any:
    return _converted(a, dtype)


@implements(np.ascontiguousarray)
def _ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    x = _asarray(a, dtype)
    return shaping.with_dims(x, x.dims or [1])


@implements(np.array)
def _array(object: Any, dtype: Any = None) -> Any:
    return _converted(object, dtype).copy()


def _diagonals(rows: Any, columns: Any) -> Any:
    """For each element of a matrix, how far it lies above the main diagonal."""
    height, width = shaping.sizes_of((rows, rows if columns is None else columns))
    return iota(width) - iota(height)[:, None]


@implements(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Array:
    return _typed(as_array(_diagonals(N, M) == k, np.dtype(dtype)), dtype)


@implements(np.tri)
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = None) -> Array:
    return _typed(as_array(_diagonals(N, M) <= k, np.dtype(dtype)), dtype)


@implements(np.tril)
def _tril(m: Any, k: Any = 0) -> Any:
    return where(_diagonals(m.shape[-2:][0], m.shape[-1]) <= k, m, as_array(0, m.dtype))


@implements(np.triu)
def _triu(m: Any, k: Any = 0) -> Any:
    return where(_diagonals(m.shape[-2:][0], m.shape[-1]) >= k, m, as_array(0, m.dtype))


def _positions_for_padding(mode: str, size: Any, before: Any, after: Any) -> Any:
    if size == 0:
        raise ValueError(f"cannot pad an empty axis in the mode '{mode}'")
    positions = iota(unwrap(before + size + after)) - before
    if mode == "edge":
        return np.clip(positions, 0, size - 1)
    if mode == "wrap":
        return positions % size
    period = larger(2 * size - 2, 1)
    return np.minimum(positions % period, period - positions % period)


def _pairs(value: Any, rank: int) -> list[list[Any]]:
    """NumPy's forms: one value, one pair, or a pair for each axis."""
    rows = value.tolist() if isinstance(value, np.ndarray) else value
    rows = list(rows) if isinstance(rows, list | tuple) else [rows]
    rows = [list(row) for row in rows] if isinstance(rows[0], list | tuple) else [rows]
    return [row * 2 if len(row) == 1 else row for row in (rows * rank if len(rows) == 1 else rows)]


@implements(np.pad)
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Array:
    if mode not in ("constant", "edge", "reflect", "wrap"):
        give_up(f"it calls np.pad in the mode '{mode}'")
    x = as_array(array)
    pairs = zip(_pairs(pad_width, x.ndim), _pairs(constant_values, x.ndim), strict=True)
    for axis, (widths, values) in enumerate(pairs):
        if shaping.sizes_of(widths) == [0, 0]:
            continue
        if mode != "constant":
            x = shaping.along(x, axis, _positions_for_padding(mode, x.shape[axis], *widths))
            continue
        before, after = (
            full((*x.shape[:axis], width, *x.shape[axis + 1 :]), as_array(value, x.dtype))
            for width, value in zip(widths, values, strict=True)
        )
        x = shaping.concatenate([before, x, after], axis)
    return Array(x.step)


@implements(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Array:
    x = as_array(x)
    axes = axes_of(axis, x.ndim)
    windows = x
    for i, width in zip(axes, shaping.sizes_of(window_shape), strict=True):
        count = terms.add(terms.sub(windows.dims[i], width), 1)
        if wrap(count) < 1:
            raise ValueError(f"a window of {wrap(width)} is longer than its axis")
        dims = [*windows.dims[:i], count, width, *windows.dims[i + 1 :]]
        step = emit("OverlappingWindows", [windows.step], x.dtype, dims, [width], axis=i)
        windows = shaping.moveaxis(Array(step), i + 1, -1)
    return Array(windows.step, view_of=x)
