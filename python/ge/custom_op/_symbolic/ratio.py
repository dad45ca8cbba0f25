"""Float arithmetic on sizes, as integer terms that round exactly as Python's floats do.

A float matters to a shape only through how it compares with multiples of one half: that settles
floor, ceil, int and round. A Ratio is a float that compares with each of those just as its
fraction does. An operation after which that cannot be promised gives None, and the trace ends.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from fractions import Fraction

from ge.custom_op._symbolic import paths, terms
from ge.custom_op._symbolic.terms import Term

_MAX_ROUNDINGS = 8
_FINEST = 2**40  # The largest denominator of an exact float.
_TOP_BIT = 46  # Of the sizes that a decimal factor applies to.


@dataclass(frozen=True)
class Ratio:
    numerator: Term
    denominator: Term = 1  # Positive.
    # With none, the float is the fraction, and the denominator a power of two. Otherwise it is the
    # fraction wherever that is a multiple of one half, and elsewhere too near to it to cross one.
    roundings: int = 0
    halved: bool = False  # A half has been added, which uses up half of that margin.
    # Where the fraction is a multiple of one half, the side (-1 or 1) on which the float misses it.
    drift: Term = 0

    def _settled(self) -> tuple[Term, Term]:
        if self.drift == 0:
            return self.numerator, self.denominator
        return terms.add(terms.mul(4, self.numerator), self.drift), terms.mul(4, self.denominator)

    def negated(self) -> Ratio:
        return replace(
            self, numerator=terms.mul(-1, self.numerator), drift=terms.mul(-1, self.drift)
        )

    def floor(self) -> Term:
        return terms.div(*self._settled())

    def ceil(self) -> Term:
        return terms.ceil_div(*self._settled())

    def trunc(self) -> Term:
        if paths.current().bounds(self.numerator)[0] >= 0:
            return self.floor()
        return terms.select(terms.less(self.numerator, 0), self.ceil(), self.floor())

    def round(self) -> Term:
        numerator, denominator = self._settled()
        raised, doubled = terms.add(terms.mul(2, numerator), denominator), terms.mul(2, denominator)
        nearest = terms.div(raised, doubled)
        tie = terms.equal(terms.mod(raised, doubled), 0)
        return terms.sub(nearest, terms.select(tie, terms.mod(nearest, 2), 0))

    def compared_with(self, other: Ratio) -> tuple[Term, Term] | None:
        """Two integers that compare as the two floats do."""
        exact = self.roundings == other.roundings == 0
        if not (exact or _is_halves(self) or _is_halves(other)):
            return None
        (a, b), (c, d) = self._settled(), other._settled()
        return terms.mul(a, d), terms.mul(c, b)


def _is_halves(value: Ratio) -> bool:
    return value.roundings == 0 and value.denominator in (1, 2)


def exact(numerator: Term, denominator: Term = 1) -> Ratio | None:
    assert isinstance(denominator, int)
    if denominator > _FINEST:
        return None
    paths.current().limit(numerator, 53)
    return Ratio(numerator, denominator)


def of_float(value: float) -> Ratio | None:
    """Only for a float with few digits, as any float32 is: products with others must be exact."""
    if not math.isfinite(value):
        return None
    numerator, denominator = value.as_integer_ratio()
    return exact(numerator, denominator) if abs(numerator) < 2**32 else None


def _rounded(numerator: Term, denominator: Term, roundings: int, halved: bool) -> Ratio | None:
    if roundings > _MAX_ROUNDINGS:
        return None
    # Each rounding gets half the room of the one before, so that together they err by less than
    # 1 / (4 * denominator).
    paths.current().limit(numerator, 51 - roundings)
    return Ratio(numerator, denominator, roundings, halved)


def add(a: Ratio, b: Ratio) -> Ratio | None:
    if b.roundings:
        a, b = b, a
    if a.roundings == 0:
        common = terms.maximum(a.denominator, b.denominator)
        left, right = (terms.mul(x.numerator, terms.div(common, x.denominator)) for x in (a, b))
        return exact(terms.add(left, right), common)
    half = b.denominator == 2
    if a.drift != 0 or not _is_halves(b) or (half and a.halved):
        return None
    return _rounded(
        terms.add(terms.mul(a.numerator, b.denominator), terms.mul(b.numerator, a.denominator)),
        terms.mul(a.denominator, b.denominator),
        a.roundings + 1,
        a.halved or half,
    )


def multiply(a: Ratio, b: Ratio) -> Ratio | None:
    if a.roundings or b.roundings:
        return None
    return exact(terms.mul(a.numerator, b.numerator), terms.mul(a.denominator, b.denominator))


def divide(a: Ratio, b: Ratio) -> Ratio | None:
    if b.roundings or a.drift != 0 or (a.roundings and b.denominator != 1):
        return None
    path = paths.current()
    if path.is_equal(b.numerator, 0):
        raise ZeroDivisionError("division by zero")
    if path.is_less(b.numerator, 0):
        a, b = a.negated(), b.negated()
    numerator = terms.mul(a.numerator, b.denominator)
    denominator = terms.mul(a.denominator, b.numerator)
    if a.roundings == 0 and isinstance(denominator, int) and denominator.bit_count() == 1:
        return exact(numerator, denominator)
    return _rounded(numerator, denominator, a.roundings + 1, a.halved)


def floor_divide(a: Ratio, b: Ratio) -> Ratio | None:
    # Python takes the exact remainder first, so the quotient is never rounded.
    quotient = None if a.roundings else divide(a, b)
    return quotient and exact(quotient.floor())


def modulo(a: Ratio, b: Ratio) -> Ratio | None:
    quotient = floor_divide(a, b)
    whole = quotient and multiply(quotient, b)
    return whole and add(a, whole.negated())


def scale(a: Ratio, factor: float, *, inverse: bool = False) -> Ratio | None:
    """`a * factor` or `a / factor`, for a factor such as 0.7 that is a simple fraction, rounded."""
    if factor < 0:
        return scale(a.negated(), -factor, inverse=inverse)
    if a.roundings or not 0 < factor < 2**20:
        return None
    actual = Fraction(factor)
    meant = actual.limit_denominator(10**6)
    if float(meant) != factor:
        return None
    if inverse:
        actual, meant = 1 / actual, 1 / meant
    numerator = terms.mul(a.numerator, meant.numerator)
    denominator = terms.mul(a.denominator, meant.denominator)
    paths.current().limit(numerator, _TOP_BIT)
    drift = _drift(numerator, denominator, actual / meant - 1)
    return Ratio(numerator, denominator, roundings=2, drift=drift)


def _drift(numerator: Term, denominator: Term, error: Fraction) -> Term:
    """Why int(90 * 0.7) is 62: the product is 63 * (1 + error), and 63 is not the nearest float.

    That happens when the relative error exceeds half of a last place, which depends only on the
    leading digits of the result.
    """
    if abs(error) <= Fraction(1, 2**54):
        return 0
    halves = terms.mul(2, terms.absolute(numerator))
    digits = terms.div(halves, denominator)
    for shift in (32, 16, 8, 4, 2, 1):
        # Just below a power of two the last place is half as large.
        most = 2 ** (_TOP_BIT + 1 - shift) - (error > 0)
        shifted = terms.mul(terms.minimum(digits, most), 2**shift)  # Never overflows.
        digits = terms.select(terms.less(most, digits), digits, shifted)
    misses = terms.less(math.floor(Fraction(2**_TOP_BIT, 2**53) / abs(error)), digits)
    side = 1 if error > 0 else -1
    return terms.select(
        terms.all_of([terms.equal(terms.mod(halves, denominator), 0), misses]),
        terms.select(terms.less(numerator, 0), -side, side),
        0,
    )
