"""Integer terms over open sizes, and the flat table in which they reach the compiler.

A term is an int or one of the compiler's expressions, whose algebra is in compiler/ir/expr.h. So
`==` proves that two are equal, and `!=` proves nothing. A condition is a term that is 0 or 1.
An operation raises ExprLimitError where a constant would not fit in 64 bits.
"""

from __future__ import annotations

import functools
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from ge import _bridge
from ge._bridge import Expr
from ge._op_messages import TermKind, TermRow

LARGEST_SIZE = _bridge.LARGEST_SIZE
UNBOUNDED = 2**63 - 1  # The upper bound of a term that may overflow.

Term: TypeAlias = int | Expr
Bounds: TypeAlias = tuple[int, int]  # Inclusive. The extremes of int64 stand for no bound.

_KINDS = list(TermKind)

size, add, sub, mul, div, mod = Expr.size, Expr.add, Expr.sub, Expr.mul, Expr.div, Expr.mod
ceil_div, minimum, maximum, broadcast = Expr.ceil_div, Expr.minimum, Expr.maximum, Expr.broadcast
equal, less, select = Expr.equal, Expr.less, Expr.select


def kind(term: Term) -> TermKind:
    return TermKind.CONST if isinstance(term, int) else _KINDS[term.kind()]


def product(terms: Iterable[Term]) -> Term:
    one: Term = 1
    return functools.reduce(mul, terms, one)


def absolute(a: Term) -> Term:
    return maximum(a, mul(-1, a))


def negate(condition: Term) -> Term:
    return equal(condition, 0)


def all_of(conditions: Iterable[Term]) -> Term:
    result: Term = 1
    for condition in conditions:
        result = select(result, condition, 0)
    return result


def linear(term: Term) -> tuple[int, dict[Expr, int]]:
    """Reads a sum as its constant and the coefficient of each other part, in the sum's order."""
    constant, coefficients = 0, {}
    is_sum = isinstance(term, Expr) and kind(term) is TermKind.SUM
    for part in term.operands() if isinstance(term, Expr) and is_sum else [term]:
        if isinstance(part, int):
            constant = part
            continue
        first = part.operands()[0] if kind(part) is TermKind.PRODUCT else 1
        coefficient = first if isinstance(first, int) else 1
        base = div(part, coefficient)
        assert isinstance(base, Expr)
        coefficients[base] = coefficient
    return constant, coefficients


class Table:
    """Rows of an operation and the earlier rows that it reads; "const" and "size" hold a number."""

    def __init__(self) -> None:
        self.rows: list[TermRow] = []
        self._row_of: dict[Term, int] = {}

    def add(self, term: Term) -> int:
        pending = [term]
        while pending:
            top = pending.pop()
            if top in self._row_of:
                continue
            if isinstance(top, int):
                numbers = [top]
            elif kind(top) is TermKind.SIZE:
                numbers = [top.number()]
            elif missing := [x for x in top.operands() if x not in self._row_of]:
                pending += [top, *missing]
                continue
            else:
                numbers = [self._row_of[operand] for operand in top.operands()]
            self._row_of[top] = len(self.rows)
            self.rows.append((kind(top), numbers))
        return self._row_of[term]

    def constants(self) -> list[int]:
        return [term for term in self._row_of if isinstance(term, int)]

    def evaluate(self, sizes: Sequence[int]) -> list[int] | None:
        """The value of each row; None if one overflows, for which a run would be refused."""
        return Expr.evaluate(self._row_of, sizes)
