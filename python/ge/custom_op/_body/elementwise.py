"""Ufuncs, and the other functions that work on each element alone."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ge.custom_op._body.array import (
    UFUNC_METHODS,
    UFUNCS,
    Array,
    as_array,
    broadcast_dims,
    implements,
    narrowed,
    operand,
    promoted,
)
from ge.custom_op._body.program import emit
from ge.custom_op._symbolic.paths import give_up

_Rule = Callable[..., Any]  # It gets arrays of one type.

# The ufuncs that are one built-in op.
SAME_AS_OP = {
    "negative": "Neg",
    "absolute": "Abs",
    "sign": "Sign",
    "sqrt": "Sqrt",
    "exp": "Exp",
    "log": "Log",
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
    "power": "Pow",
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
    return _apply("SelectV2", as_array(condition, np.bool_), *promoted(x, y))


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
    return where(_rounds_the_other_way(rest, b), rest + b, rest)


def _floor_divide(a: Array, b: Array) -> Any:
    rest = _fmod(a, b)
    correction = as_array(_rounds_the_other_way(rest, b), a.dtype)
    if a.dtype.kind != "f":
        return _apply("RealDiv", a, b) - correction
    # Not floor(a / b): the quotient may round up to an integer, as 1 / 0.1 does.
    return where(b == 0, a / b, np.rint((a - rest) / b) - correction)


def _log1p(x: Any) -> Any:
    total = 1 + x
    # The quotient makes up for the digits of x that the sum has lost.
    return where((total == 1) | (x == np.inf), x, np.log(total) * (x / (total - 1)))


def _expm1(x: Any) -> Any:
    half = np.tanh(0.5 * x)
    return where(abs(x) < 0.5, 2 * half / (1 - half), np.exp(x) - 1)


def _logaddexp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + _log1p(np.exp(-abs(where(a == b, 0, a - b))))


def _hypot(a: Any, b: Any) -> Any:
    large, small = np.maximum(abs(a), abs(b)), np.minimum(abs(a), abs(b))
    ratio = where(large == small, 1, small / large)
    return large * np.sqrt(1 + ratio * ratio)


def _shift(direction: str) -> _Rule:
    return lambda a, b: _apply("BitShift", a, b, direction=direction)


_RULES: dict[str, _Rule] = {
    **{name: _builtin(op) for name, op in SAME_AS_OP.items()},
    "positive": lambda x: Array(x.step),
    "fabs": abs,
    "square": lambda x: x * x,
    "reciprocal": lambda x: _apply("RealDiv", as_array(1, x.dtype), x),
    "trunc": lambda x: where(x < 0, np.ceil(x), np.floor(x)),
    "exp2": lambda x: 2**x,
    "expm1": _expm1,
    "log2": lambda x: np.log(x) / math.log(2),
    "log10": lambda x: np.log(x) / math.log(10),
    "log1p": _log1p,
    "logaddexp": _logaddexp,
    "hypot": _hypot,
    "deg2rad": lambda x: x * (math.pi / 180),
    "rad2deg": lambda x: x * (180 / math.pi),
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


def _call_ufunc(ufunc: Any, *inputs: Any, dtype: Any = None) -> Array:
    operands = [operand(x) if dtype is None else as_array(x).astype(dtype) for x in inputs]
    name = ufunc.__name__
    if name.startswith("logical_"):
        types = [np.dtype(bool)]
    else:
        given = (x.dtype if isinstance(x, Array) else x.__class__ for x in operands)
        types = ufunc.resolve_dtypes((*given, None))[:-1]
    if len(set(types)) > 1:
        give_up("it compares a uint64 with a signed integer")
    common = narrowed(types[0], operands)
    result: Array = _RULES[name](*(as_array(x, common) for x in operands))
    return result


def _outer(name: str) -> Callable[[Any, Any], Array]:
    def outer(a: Any, b: Any) -> Array:
        a, b = as_array(a), as_array(b)
        return _call_ufunc(getattr(np, name), a[(..., *[None] * b.ndim)], b)

    return outer


UFUNCS.update(dict.fromkeys(_RULES, _call_ufunc))
UFUNC_METHODS.update({(name, "outer"): _outer(name) for name in ("add", "subtract", "multiply")})


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    result: Any = Array(as_array(a).step)
    for limit, ufunc in (
        (a_min, np.maximum),
        (min, np.maximum),
        (a_max, np.minimum),
        (max, np.minimum),
    ):
        result = result if limit is None else ufunc(result, limit)
    return result


@implements(np.round, np.around)
def _round(a: Array, decimals: int = 0) -> Any:
    if a.dtype.kind != "f" and decimals >= 0:
        return Array(a.step)
    if a.dtype.kind != "f":
        give_up("it rounds integers")
    factor = 10.0 ** abs(decimals)
    return np.rint(a * factor) / factor if decimals >= 0 else np.rint(a / factor) * factor


@implements(np.nan_to_num)
def _nan_to_num(x: Any, *, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if x.dtype.kind != "f":
        return Array(x.step)
    largest = float(np.finfo(x.dtype).max)
    finite = where(x == np.inf, largest if posinf is None else posinf, x)
    finite = where(x == -np.inf, -largest if neginf is None else neginf, finite)
    return where(np.isnan(x), nan, finite)
