"""Integer terms over open sizes, and the flat table in which they reach the compiler.

Terms are interned, so `==` on them is identity: it proves that two are equal, and `!=` proves
nothing. A condition is a term that is 0 or 1. Both sides of a select are evaluated, so dividing by
zero gives 0, as it does in the runtime.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias
from weakref import WeakValueDictionary

from ge._op_messages import TermKind, TermRow

LARGEST_SIZE = 2**48

Term: TypeAlias = "int | Node"
Bounds: TypeAlias = tuple[int, int]

_OPERATIONS: dict[str, Callable[..., int]] = {
    "sum": lambda *terms: sum(terms),
    "product": lambda a, b: a * b,
    "div": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "min": min,
    "max": max,
    "broadcast": lambda a, b: b if a == 1 else a,
    "equal": lambda a, b: int(a == b),
    "less": lambda a, b: int(a < b),
    "select": lambda condition, a, b: a if condition else b,
}


class Node:
    """A term that is not a constant. The operand of a "size" is its number."""

    __slots__ = ("__weakref__", "bounds", "op", "operands", "order")

    def __init__(self, op: str, operands: tuple[Term, ...], bounds: Bounds) -> None:
        self.op = op
        self.operands = operands
        self.bounds = bounds
        # Made of ints alone, whose hashes are the same in every process.
        self.order: int = hash((*op.encode(), *map(_order, operands)))


_interned: WeakValueDictionary[tuple[str, tuple[Term, ...]], Node] = WeakValueDictionary()


def _order(term: Term) -> int:
    return term if isinstance(term, int) else term.order


def bounds(term: Term) -> Bounds:
    return (term, term) if isinstance(term, int) else term.bounds


def combine_bounds(op: str, operands: Sequence[Bounds]) -> Bounds:
    """Inclusive bounds of an operation, from those of its operands."""
    lows, highs = zip(*operands, strict=True)
    if all(low == high for low, high in operands):
        value = _OPERATIONS[op](*lows)
        return value, value
    if op in ("sum", "min", "max"):
        return _OPERATIONS[op](*lows), _OPERATIONS[op](*highs)
    if op == "product" or (op == "div" and (lows[1] > 0 or highs[1] < 0)):
        corners = [_OPERATIONS[op](a, b) for a in operands[0] for b in operands[1]]
        return min(corners), max(corners)
    if op == "div":
        largest = max(-lows[0], highs[0])
        return (0 if min(lows) >= 0 else -largest), largest
    if op == "mod":
        return min(0, lows[1] + 1), max(0, highs[1] - 1)
    if op == "less":
        return int(highs[0] < lows[1]), int(lows[0] < highs[1])
    if op == "equal":
        return 0, int(max(lows) <= min(highs))
    if op == "select" and lows[0] == highs[0]:
        return operands[1 if lows[0] else 2]
    return min(lows[-2:]), max(highs[-2:])


def _node(op: str, *operands: Term) -> Term:
    low, high = (0, LARGEST_SIZE) if op == "size" else combine_bounds(op, [*map(bounds, operands)])
    if low == high:
        return low
    return _interned.setdefault((op, operands), Node(op, operands, (low, high)))


def size(number: int) -> Term:
    return _node("size", number)


def linear(term: Term) -> tuple[int, dict[Node, int]]:
    """The term as a constant, and a factor for each of some terms that are not sums."""
    constant, factors = 0, {}
    for part in term.operands if isinstance(term, Node) and term.op == "sum" else (term,):
        if isinstance(part, int):
            constant = part
        elif part.op == "product" and isinstance(factor := part.operands[0], int):
            assert isinstance(part.operands[1], Node)
            factors[part.operands[1]] = factor
        else:
            factors[part] = 1
    return constant, factors


def from_linear(constant: int, factors: dict[Node, int]) -> Term:
    parts = [
        node if factors[node] == 1 else _node("product", factors[node], node)
        for node in sorted(factors, key=_order)
        if factors[node]
    ]
    if constant or not parts:
        parts.append(constant)
    return parts[0] if len(parts) == 1 else _node("sum", *parts)


def add(a: Term, b: Term) -> Term:
    (constant, factors), (other_constant, other_factors) = linear(a), linear(b)
    for node, factor in other_factors.items():
        factors[node] = factors.get(node, 0) + factor
    return from_linear(constant + other_constant, factors)


def sub(a: Term, b: Term) -> Term:
    return add(a, mul(-1, b))


def mul(a: Term, b: Term) -> Term:
    if isinstance(b, int):
        a, b = b, a
    if isinstance(a, int):
        constant, factors = linear(b)
        return from_linear(a * constant, {node: a * factor for node, factor in factors.items()})
    return _node("product", *sorted((a, b), key=_order))


def product(terms: Iterable[Term]) -> Term:
    result: Term = 1
    for term in terms:
        result = mul(result, term)
    return result


def _exact_quotient(a: Term, b: Term) -> Term | None:
    """`a // b`, if the constant `b` divides all of `a` but its constant."""
    constant, factors = linear(a)
    if not isinstance(b, int) or b == 0 or math.gcd(*factors.values()) % b:
        return None
    return from_linear(constant // b, {node: factor // b for node, factor in factors.items()})


def div(a: Term, b: Term) -> Term:
    quotient = _exact_quotient(a, b)
    return _node("div", a, b) if quotient is None else quotient


def mod(a: Term, b: Term) -> Term:
    quotient = _exact_quotient(a, b)
    return _node("mod", a, b) if quotient is None else sub(a, mul(quotient, b))


def ceil_div(a: Term, b: Term) -> Term:
    """For a positive `b`."""
    return div(add(a, sub(b, 1)), b)


def _at_most(a: Term, b: Term) -> bool:
    if bounds(sub(b, a))[0] >= 0:
        return True
    if isinstance(a, Node) and a.op == "div":  # As in x[: n // 2].
        return min(bounds(operand)[0] for operand in a.operands) >= 0 and _at_most(a.operands[0], b)
    return False


def minimum(a: Term, b: Term) -> Term:
    return a if _at_most(a, b) else b if _at_most(b, a) else _node("min", a, b)


def maximum(a: Term, b: Term) -> Term:
    return b if _at_most(a, b) else a if _at_most(b, a) else _node("max", a, b)


def absolute(a: Term) -> Term:
    return maximum(a, mul(-1, a))


def broadcast(a: Term, b: Term) -> Term:
    """The size that two sizes broadcast to, given that they do."""
    if a == b or b == 1 or (isinstance(a, int) and a != 1):
        return a
    return b if a == 1 or isinstance(b, int) else _node("broadcast", a, b)


def equal(a: Term, b: Term) -> Term:
    difference = sub(a, b)
    return int(difference == 0) if isinstance(difference, int) else _node("equal", a, b)


def less(a: Term, b: Term) -> Term:
    difference = sub(a, b)
    return int(difference < 0) if isinstance(difference, int) else _node("less", a, b)


def select(condition: Term, a: Term, b: Term) -> Term:
    if isinstance(condition, int) or a == b:
        return a if condition else b
    return _node("select", condition, a, b)


def negate(condition: Term) -> Term:
    return equal(condition, 0)


def all_of(conditions: Iterable[Term]) -> Term:
    result: Term = 1
    for condition in conditions:
        result = condition if result == 1 else select(result, condition, 0)
    return result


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
                row: TermRow = TermKind.CONST, [top]
            elif top.op == "size":
                row = TermKind.SIZE, [number for number in top.operands if isinstance(number, int)]
            elif missing := [operand for operand in top.operands if operand not in self._row_of]:
                pending += [top, *missing]
                continue
            else:
                row = TermKind(top.op), [self._row_of[operand] for operand in top.operands]
            self._row_of[top] = len(self.rows)
            self.rows.append(row)
        return self._row_of[term]

    def constants(self) -> list[int]:
        return [operands[0] for op, operands in self.rows if op is TermKind.CONST]

    def evaluate(self, sizes: Sequence[int]) -> list[int]:
        """The value of each row."""
        values: list[int] = []
        const, size = TermKind.CONST, TermKind.SIZE
        for op, operands in self.rows:
            if op is const:
                values.append(operands[0])
            elif op is size:
                values.append(sizes[operands[0]])
            else:
                values.append(_OPERATIONS[op](*[values[row] for row in operands]))
        return values
