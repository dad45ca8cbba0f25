"""Ufuncs, and the other functions that work on each element alone."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ge.custom_op._body import formulas
from ge.custom_op._body.array import (
    UFUNC_METHODS,
    UFUNCS,
    Array,
    as_array,
    broadcast_dims,
    common_type,
    implements,
    is_weak,
    operand,
    rounding_once,
)
from ge.custom_op._body.program import emit
from ge.custom_op._symbolic.numbers import larger, smaller
from ge.custom_op._symbolic.paths import give_up

_Rule = Callable[..., Any]  # It gets arrays of one type.

# The ufuncs that are one built-in op.
_SAME_AS_OP = {
    "negative": "Neg",
    "absolute": "Abs",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "expm1": "Expm1",
    "log": "Log",
    "log1p": "Log1p",
    "sin": "Sin",
    "cos": "Cos",
    "tan": "Tan",
    "arcsin": "Asin",
    "arccos": "Acos",
    "arctan": "Atan",
    "sinh": "Sinh",
    "cosh": "Cosh",
    "tanh": "Tanh",
    "arcsinh": "Asinh",
    "arccosh": "Acosh",
    "arctanh": "Atanh",
    "floor": "Floor",
    "ceil": "Ceil",
    "rint": "Round",
    "isnan": "IsNan",
    "invert": "BitwiseNot",
    "logical_not": "LogicalNot",
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "RealDiv",
    "maximum": "Maximum",
    "minimum": "Minimum",
    "equal": "Equal",
    "less": "Less",
    "less_equal": "LessEqual",
    "greater": "Greater",
    "greater_equal": "GreaterEqual",
    "logical_and": "LogicalAnd",
    "logical_or": "LogicalOr",
    "bitwise_and": "BitwiseAnd",
    "bitwise_or": "BitwiseOr",
    "bitwise_xor": "BitwiseXor",
    "erf": "Erf",
    "expit": "Sigmoid",
}
_GIVE_BOOL = {"IsNan", "Equal", "Less", "LessEqual", "Greater", "GreaterEqual"}
_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
_ON_BOOLS = {
    "Add": "LogicalOr",
    "Maximum": "LogicalOr",
    "BitwiseOr": "LogicalOr",
    "Mul": "LogicalAnd",
    "Minimum": "LogicalAnd",
    "BitwiseAnd": "LogicalAnd",
    "BitwiseNot": "LogicalNot",
}


def _apply(op: str, *arrays: Array, **attrs: Any) -> Array:
    dtype = np.bool_ if op in _GIVE_BOOL else arrays[-1].dtype
    dims = broadcast_dims(*(x.dims for x in arrays))
    return Array(emit(op, [x.step for x in arrays], dtype, dims, **attrs))


@implements(np.where)
def where(condition: Any, x: Any, y: Any) -> Any:
    choices = [operand(x), operand(y)]
    dtype = common_type(choices)
    if dtype.kind in "iu":  # Here NumPy wraps a Python int that is too large.
        choices = [as_array(choice) for choice in choices]
    return _apply("SelectV2", as_array(condition, np.bool_), *(as_array(z, dtype) for z in choices))


def _builtin(op: str) -> _Rule:
    def rule(*arrays: Array) -> Any:
        kind = arrays[0].dtype.kind
        if op == "IsNan" and kind != "f":
            return np.zeros_like(arrays[0], dtype=bool)
        if op in ("Floor", "Ceil") and kind != "f":
            return Array(arrays[0].step)
        if kind != "b" or op.startswith("Logical") or op == "Equal":
            return _apply(op, *arrays)
        if op in _ON_BOOLS:
            return _apply(_ON_BOOLS[op], *arrays)
        return as_array(_apply(op, *(as_array(x, np.uint8) for x in arrays)), np.bool_)

    return rule


def _fmod(a: Array, b: Array) -> Array:
    return _apply("Mod", a, b, fmod=1)


def _rounds_the_other_way(rest: Any, b: Any) -> Any:
    return (rest != 0) & ((rest < 0) != (b < 0))


def _remainder(a: Array, b: Array) -> Any:
    rest = _fmod(a, b)
    rest = where(_rounds_the_other_way(rest, b), rest + b, rest)
    if a.dtype.kind != "f":
        return rest
    return where(rest == 0, where(b < 0, as_array(-0.0, a.dtype), 0), rest)


def _floor_divide(a: Array, b: Array) -> Any:
    rest = _fmod(a, b)
    correction = as_array(_rounds_the_other_way(rest, b), a.dtype)
    if a.dtype.kind != "f":
        return _apply("RealDiv", a, b) - correction
    # Not floor(a / b): the quotient may round up to an integer, as 1 / 0.1 does.
    quotient = (a - rest) / b - correction
    whole = np.floor(quotient)
    nearest = where(quotient - whole > 0.5, whole + 1, whole)
    return where(b == 0, a / b, where(quotient == 0, a / b * 0, nearest))


def _power(base: Array, exponent: Array) -> Any:
    if base.dtype.kind == "i":
        if exponent.step.op != "Const":
            exponent = _apply("Exponent", exponent)  # The OM checks that it is not negative.
        elif (exponent.step.attrs["value"] < 0).any():
            raise ValueError("an integer cannot be raised to a negative power")
    return _apply("Pow", base, exponent)


def _sign(x: Array) -> Any:
    return _apply("Sign", x) + 0 if x.dtype.kind == "f" else _apply("Sign", x)  # Never -0.


def _ratio(x: Array, numerator: float, denominator: float) -> Any:
    return x * (x.dtype.type(numerator) / x.dtype.type(denominator)).item()


def _shift(direction: str) -> _Rule:
    return lambda a, b: _apply("BitShift", a, b, direction=direction)


_RULES: dict[str, _Rule] = {
    **{name: _builtin(op) for name, op in _SAME_AS_OP.items()},
    "positive": lambda x: Array(x.step),
    "fabs": abs,
    "square": lambda x: x * x,
    "reciprocal": lambda x: as_array(1 / x, x.dtype),
    "trunc": lambda x: where(x < 0, np.ceil(x), np.floor(x)),
    "exp2": lambda x: 2**x,
    "sign": _sign,
    "power": _power,
    "conjugate": lambda x: Array(x.step),
    **{name: functools.partial(_apply, name) for name in formulas.FORMULAS},
    "deg2rad": lambda x: _ratio(x, math.pi, 180),
    "rad2deg": lambda x: _ratio(x, 180, math.pi),
    "isinf": lambda x: abs(x) == np.inf,
    "isfinite": lambda x: abs(x) < np.inf,
    "fmax": lambda a, b: where((a >= b) | np.isnan(b), a, b),
    "fmin": lambda a, b: where((a <= b) | np.isnan(b), a, b),
    "fmod": _fmod,
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "not_equal": lambda a, b: ~(a == b),
    "logical_xor": lambda a, b: ~(a == b),
    "left_shift": _shift("LEFT"),
    "right_shift": _shift("RIGHT"),
}


def _working_type(ufunc: Any, operands: list[Any], dtype: Any) -> np.dtype[Any]:
    if ufunc.__name__.startswith("logical_"):
        return np.dtype(bool)
    given = [x.__class__ if is_weak(x) else x.dtype for x in operands]
    wanted = {} if dtype is None else {"signature": (*[None] * len(given), np.dtype(dtype))}
    *types, _ = ufunc.resolve_dtypes((*given, None), **wanted)
    if len(set(types)) > 1:
        give_up("it compares a uint64 with a signed integer")
    common: np.dtype[Any] = types[0]
    if ufunc.__name__ in _COMPARISONS and common.kind in "iu" and common.itemsize < 8:
        # A Python int is compared by its value, even one that the other's type cannot hold.
        limits = np.iinfo(common)
        if any(
            is_weak(x) and not (type(x) is int and limits.min <= x <= limits.max) for x in operands
        ):
            return np.dtype(np.int64)
    return common


def _call_ufunc(ufunc: Any, *inputs: Any, dtype: Any = None) -> Array:
    operands = [*map(as_array if all(map(is_weak, inputs)) else operand, inputs)]
    common, name = _working_type(ufunc, operands, dtype), ufunc.__name__
    arrays = [as_array(x, common) for x in operands]
    # As in NumPy, where -inf then gives NaN.
    if name == "power" and common != np.float16 and _is_one_half(arrays[1]):
        name, arrays = "sqrt", arrays[:1]
    result = rounding_once(_RULES[name], *arrays)
    return result if dtype is None else result.astype(dtype)


def _is_one_half(x: Array) -> bool:
    return x.step.op == "Const" and not x.ndim and bool(x.step.attrs["value"] == 0.5)


def _outer(name: str) -> Callable[[Any, Any], Array]:
    def outer(a: Any, b: Any) -> Array:
        a, b = as_array(a), as_array(b)
        return _call_ufunc(getattr(np, name), a[(..., *[None] * b.ndim)], b)

    return outer


UFUNCS.update(dict.fromkeys(_RULES, _call_ufunc))
UFUNC_METHODS.update({(name, "outer"): _outer(name) for name in ("add", "subtract", "multiply")})


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    x = as_array(a)
    low, high = (a_min if min is None else min), (a_max if max is None else max)
    if x.dtype.kind in "iu":  # A Python int may lie beyond the type's range.
        limits = np.iinfo(x.dtype)
        if is_weak(low) and isinstance(low, int) and x.dtype != np.int64:
            low = larger(low, limits.min)
        if is_weak(high) and isinstance(high, int) and limits.bits < 64:
            high = smaller(high, limits.max)
    given = [operand(limit) for limit in (low, high) if limit is not None]
    result: Any = Array(as_array(x, common_type([x, *given])).step)
    result = result if low is None else np.maximum(result, low)
    return result if high is None else np.minimum(result, high)


@implements(np.round, np.around)
def _round(a: Any, decimals: int = 0) -> Any:
    x = as_array(a)
    if x.dtype.kind in "iu":
        rounded = x if decimals >= 0 else as_array(_round(x.astype(np.float64), decimals), x.dtype)
        return Array(rounded.step)
    if decimals == 0:
        return np.rint(x)
    factor = 10.0 ** abs(decimals)
    return np.rint(x * factor) / factor if decimals > 0 else np.rint(x / factor) * factor


@implements(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    x = as_array(x)
    if x.dtype.kind != "f":
        return Array(x.step)
    largest, result = float(np.finfo(x.dtype).max), x
    for found, value in (
        (x == np.inf, largest if posinf is None else posinf),
        (x == -np.inf, -largest if neginf is None else neginf),
        (np.isnan(x), nan),
    ):
        result = where(found, as_array(value, x.dtype), result)
    return result
