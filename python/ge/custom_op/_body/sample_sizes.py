"""The sizes at which the trace of a body is compared with plain calls."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from ge.custom_op._body.program import Step
from ge.custom_op._symbolic import samples, terms
from ge.custom_op._symbolic.terms import Term

Sizes = tuple[int, ...]

# Past what 16-bit integers, float16 and bytes can count, and with many divisors.
LONG_AXES = (69_120, 2_304, 288)
_MAX_LONG_AXES = 4
_BUDGET = 2**21  # The work, in elements, that a sample may take unless the least one takes more.


def _work(step: Step, dims: dict[Step, list[int]]) -> float:
    """Roughly, and counted in the elements of an addition."""
    count = math.prod(dims[step])
    if step.op == "BatchMatMulV2":
        return count * (1 + dims[step.inputs[0]][-1] / 16)
    if step.op == "Einsum":  # By default, NumPy loops over all the labels at once.
        labels = step.attrs["equation"].partition("->")[0].replace(",", "")
        sizes = sorted(zip(labels, (size for x in step.inputs for size in dims[x]), strict=True))
        return math.prod(dict(sizes).values())
    return 64 * count if step.op == "DFT" else count


class SamplePlan:
    """The sizes that lead one way through a body, and that are cheap enough to try."""

    def __init__(
        self,
        starts: list[Sizes],
        zeros: list[Term],
        steps: list[Step],
        is_taken: Callable[[Sizes], bool],
    ) -> None:
        self._starts, self._zeros, self._is_taken = starts, zeros, is_taken
        self._table = terms.Table()
        self._rows = {step: [*map(self._table.add, step.dims)] for step in steps}

    def _cost(self, sizes: Sizes) -> float:
        values = self._table.evaluate(sizes)
        if values is None:
            return math.inf
        dims = {step: [values[row] for row in rows] for step, rows in self._rows.items()}
        return sum(_work(step, dims) for step in dims)

    def is_costly(self, sizes: Sizes) -> bool:
        return self._cost(sizes) > _BUDGET

    def _usable(self, sizes: Sizes) -> bool:
        return all(sizes) and self._is_taken(sizes)

    def small(self) -> Iterator[Sizes]:
        """Small ones first, but those with a 1 or a 2 last: they would hide a mix-up of axes."""
        points = dict.fromkeys(samples.fitted(self._starts, self._zeros))
        most = None
        for sizes in sorted(points, key=lambda sizes: (min(sizes, default=0) < 3, sum(sizes))):
            if self._usable(sizes):
                cost = self._cost(sizes)
                most = most or max(_BUDGET, 16 * cost)
                if cost <= most:
                    yield sizes

    def long(self, small: Sizes, lengths: Sequence[int]) -> Iterator[Sizes]:
        """For each open size, the small point with that size as large as it can be."""
        found = {small}
        for axis in range(len(small))[-_MAX_LONG_AXES:]:
            starts = [(*small[:axis], length, *small[axis + 1 :]) for length in lengths]
            points = samples.fitted(starts, self._zeros)
            sizes = next((x for x in points if self._usable(x) and not self.is_costly(x)), small)
            if sizes not in found:
                found.add(sizes)
                yield sizes
