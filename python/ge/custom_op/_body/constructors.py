"""The functions that make arrays. NumPy's protocols miss most, so user modules get stand-ins."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from ge.custom_op._body import shaping
from ge.custom_op._body.array import Array, as_array, axes_of, implements
from ge.custom_op._body.elementwise import where
from ge.custom_op._body.program import emit
from ge.custom_op._symbolic import terms
from ge.custom_op._symbolic.numbers import larger, unwrap, wrap
from ge.custom_op._symbolic.paths import give_up
from ge.custom_op._symbolic.terms import Term


def iota(count: Term) -> Array:
    return Array(emit("Iota", [], np.int64, [count], [count]))


def _typed(x: Any, dtype: Any) -> Any:
    return x if dtype is None else x.astype(dtype, copy=False)


@implements(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    integers = all(isinstance(x, int | np.integer) for x in (start, stop, step))
    count = -((start - stop) // step) if integers else math.ceil((stop - start) / step)
    values: Any = iota(unwrap(larger(0, count)))
    if not integers or unwrap(step) != 1:
        values = values * step
    if not integers or unwrap(start) != 0:
        values = values + start
    return _typed(values, dtype)


@implements(np.linspace)
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, *, dtype: Any = None
) -> Any:
    if as_array(start).ndim or as_array(stop).ndim or np.dtype(dtype).kind != "f":
        give_up("it calls np.linspace for something other than a vector of floats")
    fractions = iota(shaping.sizes_of(num)[0]) / larger(num - bool(endpoint), 1)
    return _typed(start + fractions * (stop - start), dtype)


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Array:
    return Array(shaping.broadcast_to(as_array(fill_value, dtype), shape).step)


@implements(np.zeros, np.empty)
def _zeros(shape: Any, dtype: Any = None) -> Array:
    return full(shape, 0, np.dtype(dtype))


@implements(np.ones)
def _ones(shape: Any, dtype: Any = None) -> Array:
    return full(shape, 1, np.dtype(dtype))


@implements(np.full_like)
def _full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    like = as_array(a)
    value = as_array(fill_value, like.dtype if dtype is None else dtype)
    if like.step.chosen_type or dtype is not None:
        value = value.astype(value.dtype)
    return full(like.shape if shape is None else shape, value)


@implements(np.zeros_like, np.empty_like)
def _zeros_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    return _full_like(a, 0, dtype, shape=shape)


@implements(np.ones_like)
def _ones_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Array:
    return _full_like(a, 1, dtype, shape=shape)


@implements(np.asarray, np.asanyarray)
def _asarray(a: Any, dtype: Any = None) -> Any:
    return _typed(as_array(a), dtype)


@implements(np.ascontiguousarray)
def _ascontiguousarray(a: Any, dtype: Any = None) -> Array:
    x = _asarray(a, dtype)
    return shaping.with_dims(x, x.dims or [1])


@implements(np.array)
def _array(object: Any, dtype: Any = None) -> Array:
    return Array(_asarray(object, dtype).step)


def _diagonals(rows: Any, columns: Any) -> Any:
    """For each element of a matrix, how far it lies above the main diagonal."""
    height, width = shaping.sizes_of((rows, rows if columns is None else columns))
    return iota(width) - iota(height)[:, None]


@implements(np.eye)
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    return as_array(_diagonals(N, M) == k, np.dtype(dtype))


@implements(np.tri)
def _tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Array:
    return as_array(_diagonals(N, M) <= k, np.dtype(dtype))


@implements(np.tril)
def _tril(m: Any, k: Any = 0) -> Any:
    return where(_diagonals(m.shape[-2:][0], m.shape[-1]) <= k, m, m.dtype.type(0))


@implements(np.triu)
def _triu(m: Any, k: Any = 0) -> Any:
    return where(_diagonals(m.shape[-2:][0], m.shape[-1]) >= k, m, m.dtype.type(0))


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
            full((*x.shape[:axis], width, *x.shape[axis + 1 :]), value, x.dtype)
            for width, value in zip(widths, values, strict=True)
        )
        x = shaping.concatenate([before, x, after], axis)
    return Array(x.step)


@implements(np.lib.stride_tricks.sliding_window_view)
def _sliding_window_view(x: Array, window_shape: Any, axis: Any = None) -> Array:
    axes = axes_of(axis, x.ndim)
    windows = x
    for i, width in zip(axes, shaping.sizes_of(window_shape), strict=True):
        count = terms.add(terms.sub(windows.dims[i], width), 1)
        if wrap(count) < 1:
            raise ValueError(f"a window of {wrap(width)} is longer than its axis")
        gathered = shaping.along(windows, i, iota(count)[:, None] + iota(width))
        windows = shaping.moveaxis(gathered, i + 1, -1)
    return Array(windows.step, view_of=x)
