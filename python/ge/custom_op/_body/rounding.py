"""Makes a program err as another implementation of its ops might, to show how much that matters.

IEEE arithmetic gives the same bits everywhere. Functions such as exp do not, nor do sums, whose
order is free. Here each of those is moved by more than two implementations can differ.
"""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from ge.custom_op._body import program, shaping
from ge.custom_op._body.array import Array, as_array
from ge.custom_op._body.constructors import iota
from ge.custom_op._body.formulas import FORMULAS
from ge.custom_op._body.program import Program, Step, emit
from ge.custom_op._symbolic import terms
from ge.custom_op._symbolic.numbers import larger

NOISE_LENGTH = 1021
_LAST_PLACES = 16

_FUNCTIONS = frozenset(
    [
        *("Exp", "Expm1", "Log", "Log1p", "Pow", "Erf", "Sigmoid", "Sin", "Cos", "Tan"),
        *("Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh", *FORMULAS),
    ]
)
# A base, and the last of its powers whose logarithm every implementation gets exactly.
_EXACT_POWERS = {"log2": (2, 64), "log10": (10, 10)}
_SUMS = ("ReduceSum", "ReduceMean", "ReduceProd", "CumSum", "BatchMatMulV2", "Einsum", "DFT")
_COMPARISONS = ("Equal", "Less", "LessEqual", "Greater", "GreaterEqual")
_EXTREMES = ("Maximum", "Minimum", "ReduceMax", "ReduceMin")


class _Perturber:
    def __init__(self, noise_port: int) -> None:
        self._port = noise_port
        self._uses = 0
        self._doubts: list[Any] = []
        self._undisturbed: dict[Step, Step] = {}

    @functools.cached_property
    def _noise(self) -> Array:
        return Array(emit("Input", [], np.float64, [NOISE_LENGTH], [self._port]))

    def _noise_like(self, y: Array) -> Any:
        self._uses += 1
        positions = (iota(terms.product(y.dims)) + 37 * self._uses) % NOISE_LENGTH
        return as_array(shaping.with_dims(np.take(self._noise, positions), y.dims), y.dtype)

    def _moved(self, y: Array, error: Any) -> Any:
        return np.where(np.isfinite(y), y + error * self._noise_like(y), y)

    def _wild(self, where: Any, y: Array) -> Any:
        wild = as_array(1000 * self._noise_like(as_array(y, np.float64)), np.int64)
        return np.where(where, as_array(wild, y.dtype), y)

    def _unless(self, doubt: Any, y: Any) -> Any:
        """Any value at all, where NumPy leaves it to chance."""
        self._doubts.append(doubt)
        return self._wild(doubt, y)

    def _errors(self, step: Step, inputs: list[Step]) -> list[tuple[Any, Any]]:
        """For each input, its undisturbed value and how far it has been moved."""
        pairs = (
            [as_array(Array(x), np.float64) for x in (self._undisturbed[source], moved)]
            for source, moved in zip(step.inputs, inputs, strict=True)
        )
        return [(a, np.where(a == b, 0, abs(a - b))) for a, b in pairs]

    def _comparison(self, step: Step, inputs: list[Step], y: Array) -> Any:
        """A move may jump right over the values for which it comes out the other way."""
        (a, error), (b, other_error) = [*self._errors(step, inputs), (0, 0)][:2]
        is_near = abs(a - b) < 4 * (error + other_error)
        return np.where(is_near, self._noise_like(as_array(y, np.float64)) > 0, y)

    def _remainder(self, step: Step, inputs: list[Step], y: Array) -> Any:
        """Or it may land on the same value, some periods further on."""
        (_, error), (period, _) = self._errors(step, inputs)
        return self._wild(8 * error > abs(period), y)

    def _function(self, op: str, x: Array, y: Any) -> Any:
        limits = np.finfo(y.dtype)
        underflow = np.where(x == 0, 0, limits.tiny)  # One may give 0 for a subnormal result.
        error = abs(y) * float(_LAST_PLACES * limits.eps) + underflow
        if op == "logaddexp":  # It is a sum, which may cancel.
            error = error + float(_LAST_PLACES * limits.eps)
        if op in _EXACT_POWERS:
            base, last = _EXACT_POWERS[op]
            error = np.where(x == base ** np.clip(np.rint(y), 0, last), 0, error)
        return self._moved(y, error)

    def _sum(self, step: Step, inputs: list[Step], y: Array) -> Any:
        x, first = Array(inputs[0]), step.inputs[0]
        # NumPy may keep a running total in float16.
        from_half = first.op == "Cast" and first.inputs[0].dtype == np.float16
        limits = np.finfo(np.float16 if from_half else y.dtype)
        reduced = [x.shape[axis] for axis in step.sizes if isinstance(axis, int)]
        count = as_array(math.prod(reduced or [functools.reduce(larger, x.shape, 1)]), y.dtype)

        def summed(*operands: Any) -> Any:
            if step.op == "DFT":
                return np.sum(operands[0], (-2, -1), keepdims=True)
            op = "ReduceSum" if step.op == "ReduceProd" else step.op
            return Array(program.repeat(replace(step, op=op), [term.step for term in operands]))

        if step.op == "ReduceProd":
            size = abs(y)
            in_range = summed(abs(np.log(np.where(x == 0, 1, abs(x))))) < -math.log(limits.tiny)
        else:
            size = summed(*(abs(Array(term)) for term in inputs))
            total = size * count if step.op in ("ReduceMean", "DFT") else size
            in_range = total < float(limits.max) / 2
        error = size * float(limits.eps) * (_LAST_PLACES + count / 4)
        moved = self._moved(y, error + float(np.finfo(y.dtype).tiny))
        # In every other run, what may have cancelled does so exactly.
        cancels = (abs(y) < error) & (self._noise[0] > 0)
        return self._unless(~in_range, np.where(cancels, 0, moved))

    def _cast(self, step: Step, x: Any) -> Any:
        if x.dtype == np.float64 and step.dtype == np.float16:  # It passes through float32.
            x = self._moved(x, abs(x) * float(np.finfo(np.float32).eps))
        y = as_array(x, step.dtype)
        if step.dtype.kind not in "iu":
            return y
        limits = np.iinfo(step.dtype)
        return self._unless(~((x > limits.min - 1.0) & (x < limits.max + 1.0)), y)

    def perturb(self, step: Step, inputs: list[Step]) -> Step:
        self._undisturbed[step] = program.repeat(step, [self._undisturbed[x] for x in step.inputs])
        y: Any = Array(program.repeat(step, inputs))
        if step.op in _COMPARISONS or (step.op == "Cast" and step.dtype == bool):
            y = self._comparison(step, inputs, y)
        elif step.op == "Mod":
            y = self._remainder(step, inputs, y)
        elif step.op == "Cast" and inputs[0].dtype.kind == "f":
            y = self._cast(step, Array(inputs[0]))
        elif step.dtype.kind == "f" and step.op in _FUNCTIONS:
            y = self._function(step.op, Array(inputs[0]), y)
        elif step.dtype.kind == "f" and step.op in _SUMS:
            y = self._sum(step, inputs, y)
        elif step.dtype.kind == "f" and step.op in _EXTREMES:  # Either zero may win.
            y = np.where(y == 0, 0 * self._noise_like(y), y)
        return as_array(y).step

    def doubt(self) -> list[Step]:
        return [as_array(sum(np.count_nonzero(doubt) for doubt in self._doubts)).step]


def perturbed(source: Program, noise_port: int) -> Program:
    """It reads one more input, of NOISE_LENGTH numbers between -1 and 1, and has one more result.

    That counts the values which NumPy leaves to chance: those of sums that may overflow on the way,
    and of floats that are cast to an integer type which cannot hold them.
    """
    perturber = _Perturber(noise_port)
    return program.rewritten(source, perturber.perturb, perturber.doubt)
