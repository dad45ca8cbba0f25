"""Complex numbers, as two real arrays, and the Fourier transforms that give them."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from ge.custom_op._body import shaping
from ge.custom_op._body.array import (
    ON_COMPLEX,
    Array,
    as_array,
    axis_of,
    broadcast_dims,
    call,
    implements,
    is_traced,
    is_weak,
)
from ge.custom_op._body.program import emit
from ge.custom_op._symbolic.numbers import unwrap, wrap
from ge.custom_op._symbolic.paths import give_up
from ge.custom_op._symbolic.terms import Term


class Complex(Array):
    """Its parts have one type and shape. They do the work of views and of changes in place."""

    def __init__(self, real: Array, imaginary: Array) -> None:
        self.parts = real, imaginary
        self.is_scalar = real.is_scalar

    @property
    def step(self) -> NoReturn:
        give_up("it has complex numbers where only real ones can be; take np.abs, .real or .imag")

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(self.parts[0].dtype, np.complex64)

    @property
    def dims(self) -> tuple[Term, ...]:
        return self.parts[0].dims

    def in_form(self, *, scalar: bool) -> Array:
        if self.is_scalar == (scalar and not self.ndim):
            return self
        return Complex(*(part.in_form(scalar=scalar) for part in self.parts))

    def astype(self, dtype: Any, *, copy: bool = True) -> Array:
        return _astype(self, np.dtype(dtype), copy=copy)

    def __getitem__(self, index: Any) -> Array:
        return Complex(*(part[index] for part in self.parts))

    def __setitem__(self, index: Any, value: Any) -> None:
        # Both are read before either is written, as the value may be a view of this array.
        values = [as_array(part).copy() for part in _parts(value)]
        for part, new in zip(self.parts, values, strict=True):
            part[index] = new


def _parts(value: Any) -> tuple[Any, Any]:
    if isinstance(value, Complex):
        return value.parts
    if is_traced(value):
        return value, 0
    value = value if is_weak(value) else np.asanyarray(value)
    return (value.real, value.imag) if np.iscomplexobj(value) else (value, 0)


def _joined(real: Any, imaginary: Any) -> Complex:
    dims = broadcast_dims(real.dims, imaginary.dims)
    return Complex(*(Array(shaping.stretched(part, dims).step) for part in (real, imaginary)))


def _promoted(*values: Any) -> list[Array]:
    """The real and the imaginary part of each, all in one type."""
    given = (
        x if is_weak(x) or hasattr(x, "dtype") or is_traced(x) else np.asarray(x) for x in values
    )
    dtype = np.finfo(call(np.result_type, *given, 1j)).dtype
    return [as_array(part, dtype) for value in values for part in _parts(value)]


def _astype(value: Array, dtype: np.dtype[Any], *, copy: bool) -> Array:
    if dtype.kind != "c":
        give_up("it casts complex numbers to real ones; take np.abs or .real")
    if value.dtype == dtype and not copy:
        return value
    parts = (as_array(part).astype(np.finfo(dtype).dtype) for part in _parts(value))
    return _joined(*parts).in_form(scalar=value.is_scalar)


def _product(multiply: Callable[[Any, Any], Any]) -> Callable[..., Complex]:
    return lambda a, b, c, d: _joined(
        multiply(a, c) - multiply(b, d), multiply(a, d) + multiply(b, c)
    )


_times = _product(operator.mul)


def _matmul(_ufunc: Any, left: Any, right: Any) -> Complex:
    a, b, c, d = _promoted(left, right)
    if not np.iscomplexobj(right):
        return _joined(a @ c, b @ c)
    return _product(operator.matmul)(a, b, c, d) if np.iscomplexobj(left) else _joined(a @ c, a @ d)


def _divide(a: Any, b: Any, c: Any, d: Any) -> Complex:
    """Smith's method, which squares nothing: both sides are turned so that |c| >= |d|."""
    turn = abs(c) < abs(d)
    a, b, c, d = (np.where(turn, x, y) for x, y in ((b, a), (-a, b), (d, c), (-c, d)))
    ratio = np.where(d == 0, 0, d / c)
    scale = 1 / np.where(c == 0, 0, c + d * ratio)
    return _joined((a + b * ratio) * scale, (b - a * ratio) * scale)


def _exp(a: Any, b: Any) -> Complex:
    size = np.exp(a)
    return _joined(size * np.cos(b), np.where(b == 0, b, size * np.sin(b)))


def _power(_ufunc: Any, base: Any, exponent: Any) -> Complex:
    if is_traced(exponent) or np.ndim(exponent) or exponent != 2:
        give_up("it raises a complex number to another power than 2, or to a complex one")
    return _times(*_promoted(base, exponent)[:2] * 2)


def _on_parts(rule: Callable[..., Any]) -> Callable[..., Any]:
    return lambda _ufunc, *inputs: rule(*_promoted(*inputs))


_UFUNC_RULES: dict[str, Callable[..., Any]] = {
    "add": lambda a, b, c, d: _joined(a + c, b + d),
    "subtract": lambda a, b, c, d: _joined(a - c, b - d),
    "multiply": _times,
    "divide": _divide,
    "negative": lambda a, b: _joined(-a, -b),
    "conjugate": lambda a, b: _joined(a, -b),
    "square": lambda a, b: _times(a, b, a, b),
    "absolute": np.hypot,
    "exp": _exp,
}


def _linear(function: Any, a: Any, *args: Any, **options: Any) -> Complex:
    return Complex(*(call(function, part, *args, **options) for part in _parts(a)))


def _of_several(function: Any, arrays: Any, axis: Any = 0) -> Complex:
    parts = _promoted(*arrays)
    pairs = [_joined(*pair).parts for pair in zip(parts[::2], parts[1::2], strict=True)]
    return Complex(*(call(function, list(side), axis) for side in zip(*pairs, strict=True)))


def _where(condition: Any, x: Any, y: Any) -> Complex:
    a, b, c, d = _promoted(x, y)
    return _joined(np.where(condition, a, c), np.where(condition, b, d))


_LINEAR = (
    *(np.reshape, np.ravel, np.transpose, np.swapaxes, np.moveaxis, np.expand_dims, np.squeeze),
    *(np.broadcast_to, np.roll, np.tile, np.repeat, np.take, np.take_along_axis, np.copy),
    *(np.sum, np.mean, np.cumsum),
)
ON_COMPLEX.update({name: _on_parts(rule) for name, rule in _UFUNC_RULES.items()})
ON_COMPLEX.update({"matmul": _matmul, "power": _power, "astype": _astype, np.where: _where})
ON_COMPLEX.update({function: functools.partial(_linear, function) for function in _LINEAR})
ON_COMPLEX.update({f: functools.partial(_of_several, f) for f in (np.concatenate, np.stack)})


@implements(np.real)
def _real(val: Any) -> Array:
    return as_array(_parts(val)[0])


@implements(np.imag)
def _imag(val: Any) -> Any:
    return val.parts[1] if isinstance(val, Complex) else np.zeros_like(as_array(val))


@implements(np.angle)
def _angle(z: Any) -> Any:
    real, imaginary = _parts(z)
    return np.arctan2(imaginary, real)


def _transform(*, inverse: bool, onesided: bool) -> Callable[..., Any]:
    to_real = inverse and onesided

    def transform(a: Any, n: Any = None, axis: int = -1, norm: str | None = None) -> Any:
        given = as_array(a) if is_traced(a) else _joined(*_promoted(a))
        if onesided and not inverse and np.iscomplexobj(a):
            raise TypeError("np.fft.rfft takes real numbers")
        if norm not in (None, "backward", "ortho", "forward"):
            raise ValueError(f"a transform has no norm '{norm}'")
        axis = axis_of(axis, given.ndim)
        size = given.shape[axis]
        length = wrap(unwrap(n)) if n is not None else 2 * (size - 1) if to_real else size
        if length < 1:
            raise ValueError(f"a transform cannot have {length} points")
        parts = _promoted(given)[: 2 if np.iscomplexobj(a) else 1]
        x = shaping.stack([shaping.moveaxis(part, axis, -1) for part in parts], -1)
        count = length // 2 + 1 if onesided and not inverse else length
        dims = [*x.dims[:-2], unwrap(count), 1 if to_real else 2]
        inputs = [x.step, as_array(length).step]
        y: Any = Array(emit("DFT", inputs, x.dtype, dims, inverse=+inverse, onesided=+onesided))
        if norm in ("ortho", "forward"):
            scale = length**0.5 if norm == "ortho" else length
            y = y * scale if inverse else y / scale
        results = [shaping.moveaxis(y[..., i], -1, axis).copy() for i in range(y.shape[-1])]
        if not to_real:
            return Complex(*results)
        return as_array(results[0], np.float16 if given.dtype == np.float16 else None)

    return transform


implements(np.fft.fft)(_transform(inverse=False, onesided=False))
implements(np.fft.ifft)(_transform(inverse=True, onesided=False))
implements(np.fft.rfft)(_transform(inverse=False, onesided=True))
implements(np.fft.irfft)(_transform(inverse=True, onesided=True))
