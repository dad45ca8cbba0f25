"""Sizes at which a trace is compared with plain calls."""

from __future__ import annotations

import random
from collections.abc import Iterable

from ge._bridge import Expr
from ge._op_messages import TermKind
from ge.custom_op._symbolic import terms
from ge.custom_op._symbolic.terms import Term

_RANDOM_POINTS = 200
_MAX_BOUNDARIES = 200
_LARGEST_BITS = 24


def points(size_count: int, constants: Iterable[int]) -> list[tuple[int, ...]]:
    """Values for all the sizes: small ones, those around the trace's constants, and random ones."""
    near = {abs(constant) + offset for constant in constants for offset in (-1, 0, 1)}
    near = {value for value in near | set(range(9)) if 0 <= value <= 2**_LARGEST_BITS}
    boundaries = sorted(near)[:_MAX_BOUNDARIES]
    generator = random.Random(0)

    def draw() -> int:
        kind = generator.random()
        if kind < 0.5:
            return generator.choice(boundaries)
        if kind < 0.7:
            return generator.choice(boundaries) * generator.randrange(2, 6)
        return generator.getrandbits(generator.randrange(1, _LARGEST_BITS))

    def point() -> tuple[int, ...]:
        # Ops often need some sizes to be equal, which chance alone would seldom give.
        pool = [draw() for _ in range(generator.randint(1, max(size_count, 1) * 2))]
        return tuple(generator.choice(pool) for _ in range(size_count))

    uniform = [(value,) * size_count for value in boundaries]
    return list(dict.fromkeys(uniform + [point() for _ in range(_RANDOM_POINTS)]))


def fitted(starts: Iterable[tuple[int, ...]], zeros: Iterable[Term]) -> list[tuple[int, ...]]:
    """Moves each point so that the terms become 0, as far as a size can be solved for in each."""
    moves: dict[int, tuple[Term, int]] = {}  # For a size, the term that it zeroes and its factor.
    # Those with the fewest sizes first, so that each of the others finds one that is still free.
    for zero in sorted(dict.fromkeys(zeros), key=lambda term: len(terms.linear(term)[1])):
        for part, factor in terms.linear(zero)[1].items():
            if terms.kind(part) is TermKind.SIZE and part.number() not in moves:
                moves[part.number()] = zero, factor
                break
    moved = []
    for start in starts:
        sizes = list(start)
        for number, (zero, factor) in [*moves.items()] * 2:
            if values := Expr.evaluate([zero], sizes):
                sizes[number] = min(max(0, sizes[number] - values[0] // factor), terms.LARGEST_SIZE)
        moved.append(tuple(sizes))
    return moved
