"""The ufuncs that are no built-in op, and whose formula depends on the width of the floats.

Each stays one step until narrowing.py has settled that width. Like the C library's, each is exact
where its result is a small integer, and right at infinities and NaN.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ge.custom_op._body import program
from ge.custom_op._body.array import Array
from ge.custom_op._body.program import Program, Step


def _logarithm(base: int) -> Callable[[Any], Any]:
    farthest = math.floor(1022 / math.log2(base))  # Of the powers that are normal float64s.

    def logarithm(x: Any) -> Any:
        rough = np.log(x.astype(np.float64)) / math.log(base)
        if x.dtype != np.float64:
            return rough.astype(x.dtype)
        # The nearest power is split off, so that only a small rest is rounded.
        whole = np.clip(np.rint(rough), -farthest, farthest)
        return whole + np.log(x / base**whole) / math.log(base)

    return logarithm


def _hypot(a: Any, b: Any) -> Any:
    x, y = abs(a.astype(np.float64)), abs(b.astype(np.float64))
    if a.dtype == np.float64:
        # A power of two keeps the squares in range, and rounds nothing.
        large = np.maximum(x, y)
        scale = np.where(large > 2.0**500, 2.0**-600, np.where(large < 2.0**-450, 2.0**600, 1))
        x, y = x * scale, y * scale
        length = np.sqrt(x * x + y * y) / scale
    else:
        length = np.sqrt(x * x + y * y).astype(a.dtype)
    return np.where(np.isinf(a) | np.isinf(b), np.inf, length)


def _cbrt(x: Any) -> Any:
    size = abs(x.astype(np.float64))
    root = size ** (1 / 3)
    if x.dtype == np.float64:
        root = root - (root - size / (root * root)) / 3  # One third is no float, so Newton's step.
        whole = np.rint(root)
        root = np.where(whole * whole * whole == size, whole, root)
    return np.where((x == 0) | np.isinf(x), x, np.where(x < 0, -root, root).astype(x.dtype))


def _has_sign_bit(x: Any) -> Any:
    return (x < 0) | (1 / x < 0)


def _arctan2(y: Any, x: Any) -> Any:
    rise, run = abs(y), abs(x)
    angle = np.arctan(np.where(rise == run, np.sign(rise), rise / run))  # For 0 / 0 and inf / inf.
    angle = np.where(_has_sign_bit(x), math.pi - angle, angle)
    return np.where(_has_sign_bit(y), -angle, angle)


def _logaddexp(a: Any, b: Any) -> Any:
    return np.maximum(a, b) + np.log1p(np.exp(-abs(np.where(a == b, 0, a - b))))


FORMULAS: dict[str, Callable[..., Any]] = {
    "log2": _logarithm(2),
    "log10": _logarithm(10),
    "hypot": _hypot,
    "cbrt": _cbrt,
    "arctan2": _arctan2,
    "logaddexp": _logaddexp,
}


def _truncated(x: Any, dtype: np.dtype[Any]) -> Any:
    """C leaves a float out of range undefined. This is what NumPy gives for one on x86-64."""
    x = x.astype(np.float32) if x.dtype == np.float16 else x
    signed: Any = np.int32 if np.can_cast(dtype, np.int32) else np.int64
    least = float(np.iinfo(signed).min)
    wrapped = np.where(x < -least, x, least).astype(signed).astype(dtype, copy=False)
    if dtype != np.uint64:
        return wrapped
    return np.where(x >= -least, np.where(x < 2.0**64, x, 0).astype(dtype), wrapped)


def _truncates(step: Step) -> bool:
    return step.op == "Cast" and step.inputs[0].dtype.kind == "f" and step.dtype.kind in "iu"


def expanded(source: Program) -> Program:
    """In built-in ops alone."""

    def spell(step: Step, inputs: list[Step]) -> Step:
        if step.op in FORMULAS:
            result: Array = FORMULAS[step.op](*map(Array, inputs))
        elif _truncates(step):
            result = _truncated(Array(inputs[0]), step.dtype)
        else:
            return program.repeat(step, inputs)
        return result.step

    has_formulas = any(step.op in FORMULAS or _truncates(step) for step in source.steps)
    return program.rewritten(source, spell) if has_formulas else source
