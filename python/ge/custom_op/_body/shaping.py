"""The functions that rearrange elements."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ge.custom_op._body.array import (
    Array,
    as_array,
    as_tuple,
    axes_of,
    axis_of,
    broadcast_dims,
    expect_equal,
    implements,
    is_traced,
    is_weak,
    promoted,
)
from ge.custom_op._body.program import emit
from ge.custom_op._symbolic import terms
from ge.custom_op._symbolic.numbers import unwrap, wrap
from ge.custom_op._symbolic.terms import Term


def _view(op: str, x: Array, dims: Sequence[Term], sizes: Sequence[Term]) -> Array:
    return Array(emit(op, [x.step], x.dtype, dims, sizes), view_of=x)


def with_dims(x: Array, dims: Sequence[Term]) -> Array:
    return Array(x.step, view_of=x) if tuple(dims) == x.dims else _view("Reshape", x, dims, dims)


def sizes_of(shape: Any) -> list[Term]:
    if any(size < 0 for size in as_tuple(shape)):
        raise ValueError("negative dimensions are not allowed")
    return [unwrap(size) for size in as_tuple(shape)]


def _missing_size(dims: Sequence[Term], known: Sequence[Term]) -> Term:
    """Sizes that appear on both sides cancel, so that a fixed size stays one."""
    left, divisors = list(dims), []
    for size in known:
        if size in left and size != 0:
            left.remove(size)
        else:
            divisors.append(size)
    total, divisor = wrap(terms.product(left)), wrap(terms.product(divisors))
    if divisor == 0 or total % divisor != 0:
        raise ValueError(f"cannot split {total} elements into parts of {divisor}")
    return unwrap(total // divisor)


@implements(np.reshape)
def reshape(a: Any, shape: Any) -> Array:
    x, dims = as_array(a), [unwrap(size) for size in as_tuple(shape)]
    known = sizes_of([wrap(size) for size in dims if size != -1])
    if len(known) + 1 < len(dims):
        raise ValueError("only one size of a new shape can be -1")
    if -1 in dims:
        dims[dims.index(-1)] = _missing_size(x.dims, known)
    elif math.prod(map(wrap, dims)) != x.size:
        raise ValueError(f"cannot reshape {x.size} elements into {tuple(map(wrap, dims))}")
    return with_dims(x, dims)


@implements(np.ravel)
def ravel(a: Any) -> Array:
    return reshape(a, -1)


@implements(np.transpose)
def transpose(a: Array, axes: Any = None) -> Array:
    order = [*reversed(range(a.ndim))] if axes is None else axes_of(axes, a.ndim)
    if sorted(order) != [*range(a.ndim)]:
        raise ValueError(f"the axes {order} do not fit an array of rank {a.ndim}")
    if order == sorted(order):
        return Array(a.step, view_of=a)
    return _view("Transpose", a, [a.dims[axis] for axis in order], order)


@implements(np.swapaxes)
def _swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    order = [*range(a.ndim)]
    order[axis1], order[axis2] = order[axis2], order[axis1]
    return transpose(a, order)


@implements(np.moveaxis)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    moved = dict(zip(axes_of(destination, a.ndim), axes_of(source, a.ndim), strict=True))
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return transpose(a, [moved[i] if i in moved else next(others) for i in range(a.ndim)])


@implements(np.expand_dims)
def expand_dims(a: Any, axis: Any) -> Array:
    x = as_array(a)
    rank = x.ndim + len(as_tuple(axis))
    new, old = axes_of(axis, rank), iter(x.dims)
    return with_dims(x, [1 if i in new else next(old) for i in range(rank)])


@implements(np.squeeze)
def squeeze(a: Array, axis: Any = None) -> Array:
    dropped = [i for i in axes_of(axis, a.ndim) if a.shape[i] == 1]
    if axis is not None and len(dropped) != len(as_tuple(axis)):
        raise ValueError("cannot squeeze an axis whose size is not 1")
    return with_dims(a, [size for i, size in enumerate(a.dims) if i not in dropped])


def stretched(x: Array, dims: Sequence[Term]) -> Array:
    if x.ndim > len(dims):
        raise ValueError(f"cannot broadcast an array of rank {x.ndim} to rank {len(dims)}")
    broadcast_dims(x.dims, dims)
    if tuple(dims) == x.dims:
        return Array(x.step, view_of=x)
    return _view("BroadcastTo", x, dims, dims)


@implements(np.broadcast_to)
def broadcast_to(array: Any, shape: Any) -> Array:
    return stretched(as_array(array), sizes_of(shape))


def _common_size(sizes: Sequence[Term]) -> Term:
    fixed = {size for size in sizes if isinstance(size, int)}
    if len(fixed) > 1:
        raise ValueError(f"cannot join arrays whose sizes on another axis are {sorted(fixed)}")
    for size in sizes:
        expect_equal(size, sizes[0])
    return fixed.pop() if fixed else sizes[0]


@implements(np.concatenate)
def concatenate(arrays: Any, axis: int | None = 0) -> Array:
    parts = promoted(*(ravel(x) if axis is None else as_array(x) for x in arrays))
    axis = axis_of(axis or 0, parts[0].ndim)
    dims = [
        unwrap(sum(map(wrap, sizes))) if i == axis else _common_size(sizes)
        for i, sizes in enumerate(zip(*(part.dims for part in parts), strict=True))
    ]
    steps = [part.step for part in parts if part.dims[axis] != 0] or [parts[0].step]
    if len(steps) == 1:
        return Array(steps[0])
    return Array(emit("ConcatD", steps, parts[0].dtype, dims, concat_dim=axis, N=len(steps)))


@implements(np.stack)
def stack(arrays: Any, axis: int = 0) -> Array:
    return concatenate([expand_dims(x, axis) for x in arrays], axis)


def _at_least(value: Any, rank: int) -> Array:
    x = as_array(value)
    return with_dims(x, (1,) * (rank - x.ndim) + x.dims)


@implements(np.hstack)
def _hstack(tup: Any) -> Array:
    parts = [_at_least(x, 1) for x in tup]
    return concatenate(parts, min(parts[0].ndim - 1, 1))


@implements(np.vstack)
def _vstack(tup: Any) -> Array:
    return concatenate([_at_least(x, 2) for x in tup])


def along(x: Array, axis: int, index: Any) -> Array:
    return x[(*[slice(None)] * axis_of(axis, x.ndim), index)]


def _cut(x: Array, axis: int, edges: Sequence[Any]) -> list[Array]:
    return [along(x, axis, slice(*pair)) for pair in itertools.pairwise([None, *edges, None])]


@implements(np.array_split)
def _array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if not isinstance(indices_or_sections, int | np.integer):
        return _cut(ary, axis, list(indices_or_sections))
    size, longer = divmod(ary.shape[axis], indices_or_sections)
    extras = (wrap(terms.minimum(i, unwrap(longer))) for i in range(1, indices_or_sections))
    return _cut(ary, axis, [i * size + extra for i, extra in enumerate(extras, 1)])


@implements(np.split)
def _split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    if isinstance(indices_or_sections, int | np.integer) and ary.shape[axis] % indices_or_sections:
        raise ValueError(f"cannot split {ary.shape[axis]} into {indices_or_sections} equal parts")
    return _array_split(ary, indices_or_sections, axis)


def _repeated(x: Array, counts: Sequence[Term], *, each_element: bool) -> Array:
    order = 1 if each_element else -1
    spaced = [size for dim in x.dims for size in (dim, 1)[::order]]
    pairs = list(zip(x.dims, counts, strict=True))
    full = stretched(with_dims(x, spaced), [size for pair in pairs for size in pair[::order]])
    return Array(with_dims(full, [terms.mul(*pair) for pair in pairs]).step)


@implements(np.tile)
def _tile(A: Any, reps: Any) -> Array:
    counts = sizes_of(reps)
    x = _at_least(A, len(counts))
    return _repeated(x, [1] * (x.ndim - len(counts)) + counts, each_element=False)


@implements(np.repeat)
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Array:
    x = ravel(a) if axis is None else as_array(a)
    axis = axis_of(axis or 0, x.ndim)
    if len(as_tuple(repeats)) != 1:
        return along(x, axis, np.repeat(np.arange(x.shape[axis]), repeats))
    counts = [sizes_of(repeats)[0] if i == axis else 1 for i in range(x.ndim)]
    return _repeated(x, counts, each_element=True)


@implements(np.flip)
def _flip(m: Array, axis: Any = None) -> Array:
    flipped = axes_of(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if i in flipped else 1) for i in range(m.ndim))]


@implements(np.roll)
def _roll(a: Any, shift: Any, axis: Any = None) -> Array:
    x = as_array(a)
    if axis is None:
        return with_dims(_roll(ravel(x), shift, 0), x.dims)
    axes, shifts = as_tuple(axis), as_tuple(shift)
    for i, distance in zip(axes, shifts * len(axes) if len(shifts) == 1 else shifts, strict=True):
        edge = terms.mod(unwrap(-distance), terms.maximum(x.dims[i], 1))
        x = with_dims(concatenate(_cut(x, i, [wrap(edge)])[::-1], i), x.dims)
    return x


@implements(np.diff)
def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    for _ in range(n):
        later, earlier = along(a, axis, slice(1, None)), along(a, axis, slice(-1))
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.copy)
def _copy(a: Array) -> Array:
    return Array(as_array(a).step)


implements(np.shape)(lambda a: as_array(a).shape)
implements(np.iscomplexobj)(lambda x: as_array(x).dtype.kind == "c")
implements(np.isrealobj)(lambda x: as_array(x).dtype.kind != "c")
implements(np.ndim)(lambda a: as_array(a).ndim)
implements(np.size)(lambda a, axis=None: as_array(a).size if axis is None else a.shape[axis])


@implements(np.result_type)
def _result_type(*values: Any) -> np.dtype[Any]:
    plain = (
        x.__class__() if is_weak(x) else as_array(x).dtype if is_traced(x) else x for x in values
    )
    return np.result_type(*plain)
