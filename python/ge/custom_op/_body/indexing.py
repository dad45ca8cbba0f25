"""Reading and writing through an index."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ge.custom_op._body import shaping
from ge.custom_op._body.array import (
    INDEXING,
    Array,
    as_array,
    axis_of,
    broadcast_dims,
    implements,
    is_traced,
)
from ge.custom_op._body.constructors import iota
from ge.custom_op._body.elementwise import where
from ge.custom_op._body.program import emit
from ge.custom_op._symbolic import paths, terms
from ge.custom_op._symbolic.numbers import unwrap, wrap
from ge.custom_op._symbolic.paths import give_up
from ge.custom_op._symbolic.terms import Term

_ALL = slice(None)


@dataclass(frozen=True)
class _Window:
    """The part of one axis that a slice or an integer selects."""

    start: Term
    size: Term
    step: int = 1


def _from_start(position: Term, size: Term, least: Term, most: Term) -> Term:
    if isinstance(position, int):  # The ends of a slice may be of any magnitude.
        position = min(max(position, -2 * terms.LARGEST_SIZE), 2 * terms.LARGEST_SIZE)
    low, high = paths.current().bounds(position)
    forward, backward = (
        terms.minimum(position, most),
        terms.maximum(terms.add(position, size), least),
    )
    if low >= 0 or high < 0:
        return forward if low >= 0 else backward
    return terms.select(terms.less(position, 0), backward, forward)


def _window(item: Any, x: Array, axis: int) -> _Window:
    size = x.dims[axis]
    if not isinstance(item, slice):
        if not -x.shape[axis] <= item < x.shape[axis]:
            raise IndexError(f"index {item} is outside axis {axis}, whose size is {x.shape[axis]}")
        return _Window(_from_start(unwrap(item), size, -terms.LARGEST_SIZE, terms.LARGEST_SIZE), 1)
    step = 1 if item.step is None else operator.index(item.step)
    if step == 0:
        raise ValueError("a slice's step cannot be zero")
    limits = (0, size) if step > 0 else (-1, terms.sub(size, 1))
    start, stop = (
        default if given is None else _from_start(unwrap(given), size, *limits)
        for given, default in zip(
            (item.start, item.stop), limits[:: 1 if step > 0 else -1], strict=True
        )
    )
    low, high = (start, stop) if step > 0 else (stop, start)
    length = terms.sub(high, terms.minimum(low, high))
    return _Window(start, terms.ceil_div(length, abs(step)), step)


def _sliced(x: Array, axis: int, window: _Window) -> Array:
    if window == _Window(0, x.dims[axis]):
        return x
    dims = [*x.dims[:axis], window.size, *x.dims[axis + 1 :]]
    sizes = [axis, window.start, window.size, window.step]
    return Array(emit("Slice", [x.step], x.dtype, dims, sizes))


def _is_basic(item: Any) -> bool:
    return _gives_a_view(item) and item is not ... and not isinstance(item, Array)


def _gives_a_view(item: Any) -> bool:
    """A traced integer scalar does, though it takes a gather to read through it."""
    plain = isinstance(item, slice | int | np.integer) and type(item) is not bool
    return plain or item is None or item is ...


def _index_arrays(item: Any) -> list[Array]:
    if not is_traced(item):
        known = np.asarray(item)
        if known.dtype == bool and known.ndim:
            return [as_array(positions) for positions in known.nonzero()]
        item = known if known.size else known.astype(np.int64)
    array = as_array(item)
    if array.dtype == bool:
        give_up("it selects by a mask, whose count depends on the data; np.where keeps the shape")
    if array.dtype.kind == "f":
        raise IndexError("an array that is used as an index must hold integers")
    return [as_array(array, np.int64)]


def _items(x: Array, index: Any) -> list[Any]:
    """One for each axis, and None for each new one."""
    items: list[Any] = []
    for item in index if isinstance(index, tuple) else (index,):
        items += [item] if item is ... or _is_basic(item) else _index_arrays(item)
    ellipses = [i for i, item in enumerate(items) if item is ...] or [len(items)]
    missing = x.ndim - sum(item is not None and item is not ... for item in items)
    if missing < 0 or len(ellipses) > 1:
        raise IndexError(f"too many indices for an array of rank {x.ndim}")
    return [*items[: ellipses[0]], *[_ALL] * missing, *items[ellipses[0] + 1 :]]


def _windows(x: Array, items: list[Any]) -> list[_Window]:
    return [_window(item, x, axis) for axis, item in enumerate(i for i in items if i is not None)]


def _read_basic(x: Array, items: list[Any]) -> Array:
    for axis, window in enumerate(_windows(x, items)):
        x = _sliced(x, axis, window)
    sizes = iter(x.dims)
    dims = [1 if item is None else next(sizes) for item in items]
    kept = (item is None or isinstance(item, slice) for item in items)
    return shaping.with_dims(x, [size for size, keep in zip(dims, kept, strict=True) if keep])


def _gather(x: Array, positions: Array, axis: int) -> Array:
    dims = [*x.dims[:axis], *positions.dims, *x.dims[axis + 1 :]]
    return Array(emit("GatherV2", [x.step, positions.step, as_array(axis).step], x.dtype, dims))


def _read_advanced(x: Array, items: list[Any]) -> Array:
    axes = [i for i, item in enumerate(items) if item is not None and not isinstance(item, slice)]
    x = _read_basic(x, [_ALL if i in axes else item for i, item in enumerate(items)])
    arrays = [as_array(items[axis], np.int64) for axis in axes]
    if len(axes) == 1:
        return _gather(x, arrays[0], axes[0])
    dims = broadcast_dims(*(array.dims for array in arrays))
    tuples = shaping.stack([shaping.stretched(array, dims) for array in arrays], -1)
    x = shaping.moveaxis(x, axes, range(len(axes)))
    picked = Array(emit("GatherND", [x.step, tuples.step], x.dtype, [*dims, *x.dims[len(axes) :]]))
    # The new axes take the place of adjacent indices, and otherwise come first.
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0
    return shaping.moveaxis(picked, range(len(dims)), range(first, first + len(dims)))


def read(x: Array, index: Any) -> Array:
    given = index if isinstance(index, tuple) else (index,)
    items = _items(x, given)
    result = _read_basic(x, items) if all(map(_is_basic, items)) else _read_advanced(x, items)
    if not result.ndim and not any(item is ... for item in given):
        return Array(result.step, scalar=True)
    is_view = all(map(_gives_a_view, given))
    return Array(result.step, view_of=x, index=given) if is_view else Array(result.step)


def _scatter(x: Array, positions: Array, values: Array, axis: int) -> Array:
    inputs = [x.step, shaping.stretched(positions, values.dims).step, values.step]
    return Array(emit("ScatterElements", inputs, x.dtype, x.dims, axis=axis))


def _replace(x: Array, windows: list[_Window], values: Array, axis: int = 0) -> Array:
    if axis == x.ndim:
        return values
    window, size = windows[axis], x.dims[axis]
    inner = _replace(_sliced(x, axis, window), windows, values, axis + 1)
    if window.step != 1:
        positions = iota(window.size) * window.step + as_array(wrap(window.start))
        return _scatter(x, positions[(..., *[None] * (x.ndim - axis - 1))], inner, axis)
    end = terms.add(window.start, window.size)
    before, after = _Window(0, window.start), _Window(end, terms.sub(size, end))
    return shaping.concatenate([_sliced(x, axis, before), inner, _sliced(x, axis, after)], axis)


def _fitted(value: Any, like: Array) -> Array:
    values = as_array(value, like.dtype)
    values = shaping.squeeze(values, range(values.ndim - like.ndim))
    return shaping.stretched(values, like.dims)


def written(x: Array, index: Any, value: Any) -> Array:
    """What `x` is after `x[index] = value`."""
    if isinstance(index, Array) and index.dtype == bool and as_array(value).ndim == 0:
        if index.shape != x.shape[: index.ndim]:
            raise IndexError(f"a mask of the shape {index.shape} does not fit the shape {x.shape}")
        mask = index[(..., *[None] * (x.ndim - index.ndim))]
        return shaping.stretched(where(mask, as_array(value, x.dtype), x), x.dims)
    items = _items(x, index)
    values = _fitted(value, read(x, tuple(items)))
    if all(map(_is_basic, items)):
        windows = _windows(x, items)
        return _replace(x, windows, shaping.with_dims(values, [w.size for w in windows]))
    positions = read(shaping.with_dims(iota(terms.product(x.dims)), x.dims), tuple(items))
    flat = _scatter(shaping.ravel(x), shaping.ravel(positions), shaping.ravel(values), 0)
    return shaping.with_dims(flat, x.dims)


INDEXING.update(read=read, written=written)


@implements(np.take)
def _take(a: Any, indices: Any, axis: int | None = None) -> Array:
    x = shaping.ravel(a) if axis is None else as_array(a)
    return _gather(x, as_array(indices, np.int64), axis_of(axis or 0, x.ndim))


@implements(np.take_along_axis)
def _take_along_axis(arr: Any, indices: Any, axis: int = -1) -> Array:
    x, positions = as_array(arr), as_array(indices, np.int64)
    axis = axis_of(axis, x.ndim)
    others = broadcast_dims(*([*y.dims[:axis], *y.dims[axis + 1 :]] for y in (x, positions)))
    x, positions = (
        shaping.stretched(y, [*others[:axis], y.dims[axis], *others[axis:]]) for y in (x, positions)
    )
    inputs = [x.step, positions.step]
    return Array(emit("GatherElements", inputs, x.dtype, positions.dims, dim=axis))
