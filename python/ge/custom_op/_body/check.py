"""Compiles a trace as the OM will hold it, runs it, and compares that with plain calls."""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from ge import _bridge, _user_code
from ge._op_messages import TensorRef, TraceAnswer
from ge.custom_op._body import eager, formulas, program, rounding, sample_values
from ge.custom_op._body.program import Program
from ge.custom_op._body.sample_sizes import LONG_AXES, SamplePlan, Sizes
from ge.custom_op._body.sample_values import Values
from ge.custom_op._call import Call, dims_of
from ge.custom_op._implementation import Body
from ge.custom_op._symbolic import terms
from ge.error import GeError
from ge.graph import _elements

_Array = np.ndarray[Any, Any]

_SMALL_SAMPLES = 2
_MAX_ATTEMPTS = 60
_MAX_STALLED_RUNS = 10
_MIN_ELEMENTS_TO_NARROW = 256  # Inputs of fewer elements leave out some of the harsh values.
_MAX_CANCELLED = 0.01  # The share of results that may have lost their digits by chance.
_TOLERANCES = {2: 2e-3, 4: 1e-4, 8: 1e-9}  # By the bytes of a float.


class TraceMismatchError(Exception):
    """Says why a trace cannot be trusted."""


class _Compiled:
    def __init__(self, source: Program, inputs: list[TensorRef]) -> None:
        table = terms.Table()
        ending = program.encode(formulas.expanded(source), table)
        answer = json.dumps(
            TraceAnswer(terms=table.rows, paths=[{"when": table.add(1), "ending": ending}])
        )
        open_sizes = range(-1, -1 - sum(len(desc["dims"]) for desc in inputs), -1)
        types = [
            (program.data_type(program.numpy_type(desc["dtype"])), dims_of(desc, open_sizes))
            for desc in inputs
        ]
        try:
            self._model = _bridge.BodyModel(types, answer, len(source.results))
        except GeError as error:
            raise TraceMismatchError(f"its trace cannot be compiled\n  {error}") from None

    def run(self, inputs: Sequence[_Array]) -> list[_Array] | None:
        """None if the runtime refuses them."""
        try:
            results = self._model.run([_elements.from_array(x, None, None) for x in inputs])
        except (GeError, ValueError):
            return None
        return [*map(_elements.to_array, results)]


def _stand_in(dims: list[int]) -> TensorRef:
    return {"dtype": program.data_type(np.dtype(np.float64)), "dims": [*dims], "addr": 0}


def _equal(a: _Array, b: _Array) -> Any:
    return (a == b) | ((a != a) & (b != b))


def _close(traced: _Array, plain: _Array, slack: Any = 0) -> Any:
    plain = plain.astype(traced.dtype, copy=False) if traced.dtype.kind == "f" else plain
    close = _equal(traced, plain)
    if traced.dtype.kind != "f" or close.all():
        return close
    # Next to larger results, one that is nearly 0 may have cancelled.
    some = np.abs(plain.flat[:: 1 + plain.size // 1000])
    some = np.sort(some[np.isfinite(some)])
    typical = min(float(some[len(some) // 2]), 1) if len(some) else 0
    # Results may be large, so this is done in place.
    sizes = np.array(plain, np.result_type(traced, np.float32))
    errors = np.abs(sizes - traced)
    np.abs(sizes, out=sizes)
    sizes += typical
    sizes *= _TOLERANCES[traced.itemsize]
    return close | ((errors <= sizes + slack) & (sizes < np.inf))


def _alike(traced: list[_Array], plain: list[_Array]) -> bool:
    return [(y.shape, y.dtype.kind) for y in traced] == [(y.shape, y.dtype.kind) for y in plain]


def _agree(traced: list[_Array] | None, plain: list[_Array], spared: float = 0) -> bool:
    """But for the share `spared` of each result's elements."""
    if traced is None or not _alike(traced, plain):
        return False
    pairs = zip(traced, plain, strict=True)
    return all(np.count_nonzero(~_close(a, b)) <= spared * a.size for a, b in pairs)


def _explained(traced: _Array, plain: _Array, moved: _Array) -> Any:
    """Where the two differ by no more than the rounding that gave `moved` can account for."""
    changed = ~_equal(moved, traced)
    if traced.dtype.kind != "f":
        return changed
    spread = np.abs(moved.astype(np.float64) - traced)
    # What rounding moves that far has no digits left that could be compared.
    chaotic = changed & ~(spread < np.abs(traced) / 20)
    return chaotic | _close(traced, plain, 4 * spread)


class Check:
    """Of one way through a body. `narrowed` is what it prefers to `wide`, if that agrees too."""

    def __init__(self, body: Body, node: Call, wide: Program, narrowed: Program | None) -> None:
        self._body, self._node = body, node
        self._wide, self._narrowed = wide, narrowed
        self._descs = node.operands
        self._inputs = [desc or _stand_in([]) for desc in self._descs]
        self._failure: str | None = None  # Of the first plain call that raised.

    def choose(self, plan: SamplePlan) -> Program:
        """The program to ship. Raises TraceMismatchError."""
        compared = []
        for sizes in itertools.islice(plan.small(), _MAX_ATTEMPTS):
            compared += [sizes] if self._compare(sizes, Values.MILD) else []
            if len(compared) == _SMALL_SAMPLES or (compared and plan.is_costly(sizes)):
                break
        if not compared:
            if self._failure:
                reason = "no plain call succeeded, so its trace cannot be checked"
                raise TraceMismatchError(f"{reason}\n  {self._failure}")
            return self._wide
        for sizes in plan.long(compared[0], LONG_AXES):
            self._compare(sizes, Values.MILD)
        harsh = (Values.EXACT, Values.EXTREME)
        # Where it can be had, an axis is long enough to hold all of the values.
        roomy = [*itertools.islice(plan.long(compared[0], LONG_AXES[-1:]), 1), compared[0]]
        for values in harsh[plan.is_costly(compared[0]) :]:  # The last has the values of both.
            any(self._compare(sizes, values) for sizes in roomy)
        return (
            self._narrowed
            if self._narrowed and self._keeps_small_differences(roomy[0])
            else self._wide
        )

    def _keeps_small_differences(self, sizes: Sizes) -> bool:
        """Whether float32 keeps the digits of differences, as of times since some epoch."""
        sample = self._plain_call(sizes, Values.CLUSTERED)
        if sample is None or max(x.size for x in sample[0]) < _MIN_ELEMENTS_TO_NARROW:
            return False
        return _agree(self._narrowed_model.run(sample[0]), sample[1], _MAX_CANCELLED)

    @functools.cached_property
    def _wide_model(self) -> _Compiled:
        return _Compiled(self._wide, self._inputs)

    @functools.cached_property
    def _narrowed_model(self) -> _Compiled:
        assert self._narrowed is not None
        return _Compiled(self._narrowed, self._inputs)

    @functools.cached_property
    def _perturbed_model(self) -> _Compiled:
        perturbed = rounding.perturbed(self._wide, len(self._inputs))
        return _Compiled(perturbed, [*self._inputs, _stand_in([rounding.NOISE_LENGTH])])

    def _plain_call(self, sizes: Sizes, values: Values) -> tuple[list[_Array], list[_Array]] | None:
        """The inputs and the results. Integers may be indices or powers, so smaller ones may do."""
        types = [program.numpy_type(desc["dtype"]) for desc in self._inputs]
        limits: list[int | None] = [9, 2, 0] if values is Values.MILD else [None, 9, 2, 0]
        for max_int in limits if any(dtype.kind in "iu" for dtype in types) else [0]:
            inputs = [
                sample_values.make(dtype, dims_of(desc, sizes), values, seed, max_int)
                for seed, (dtype, desc) in enumerate(zip(types, self._inputs, strict=True))
            ]
            copies = (x.copy() for x, desc in zip(inputs, self._descs, strict=True) if desc)
            try:
                results = eager.call(self._body, self._node, lambda _: next(copies))  # noqa: B023
            except MemoryError:  # It says nothing of the body, so it must not be cached.
                raise
            except Exception as error:  # Such as for sizes that do not broadcast.
                self._failure = self._failure or _user_code.describe(error)
                if not isinstance(error, IndexError) and max_int is not None:
                    break
            else:
                return inputs, [*map(np.asarray, results)]
        return None

    def _compare(self, sizes: Sizes, values: Values) -> bool:
        """False if there was nothing to compare."""
        sample = self._plain_call(sizes, values)
        if sample is None:
            return False
        inputs, plain = sample
        harsh = values is not Values.MILD
        spared = _MAX_CANCELLED if harsh else 0
        if self._narrowed is None or not _agree(self._narrowed_model.run(inputs), plain, spared):
            self._narrowed = None
            traced = self._wide_model.run(inputs)
            if traced is None:
                tolerable = harsh  # A run that is refused gives no wrong result.
            else:
                tolerable = _agree(traced, plain) or self._is_rounding(inputs, traced, plain, harsh)
            if not tolerable:
                raise TraceMismatchError(
                    f"for the shapes {self._node.shapes_text(sizes)} and {values.value} "
                    "a plain call gives another result"
                )
        return any(result.size for result in plain) or not sizes

    def _is_rounding(
        self, inputs: list[_Array], traced: list[_Array], plain: list[_Array], harsh: bool
    ) -> bool:
        """Whether the sample is so ill-conditioned that rounding accounts for each difference."""
        if not _alike(traced, plain):
            return False
        settled = [_close(a, b) for a, b in zip(traced, plain, strict=True)]
        left: list[int] = []  # How many differences each run has left unexplained.
        while left.count(left[-1] if left else 0) <= _MAX_STALLED_RUNS:
            # Each pattern is followed by its opposite.
            drawn = 2 * sample_values.fractions(rounding.NOISE_LENGTH, len(left) // 2) - 1
            noise = (-1) ** len(left) * (drawn + np.sign(drawn)) / 2
            moved = self._perturbed_model.run([*inputs, noise])
            if moved is None or (harsh and moved[-1]):
                return True
            settled = [
                done | _explained(*three)
                for done, *three in zip(settled, traced, plain, moved[:-1], strict=True)
            ]
            left.append(sum(int(np.count_nonzero(~done)) for done in settled))
            if not left[-1]:
                return True
        return False
