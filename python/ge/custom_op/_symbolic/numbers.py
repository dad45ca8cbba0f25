"""The int and the float that a traced function gets in place of an open size.

They are no subclasses of int and float, whose values C code would read unseen. Whatever asks for a
value comes through a method here, and ends the trace.
"""

from __future__ import annotations

import contextlib
import dis
import math
import operator
import sys
from collections.abc import Callable
from fractions import Fraction
from typing import Any, NoReturn

from ge import _user_code
from ge._bridge import ExprLimitError
from ge.custom_op._symbolic import paths, ratio, terms
from ge.custom_op._symbolic.paths import give_up
from ge.custom_op._symbolic.ratio import Ratio
from ge.custom_op._symbolic.terms import Term

_MAX_CASES = 16  # An int with so few possible values forks for each, as in table[n % 4].
_LARGEST_EXPONENT = 16

_Binary = Callable[[Any, Any], Any]


def wrap(term: Term) -> Any:
    if isinstance(term, int):
        return term
    low, high = paths.current().bounds(term)
    return low if low == high else SymInt(term)


def unwrap(value: Any) -> Term:
    return value.term if isinstance(value, SymInt) else operator.index(value)


def _forward(op: _Binary) -> _Binary:
    return lambda self, other: calculate(op, self, other)


def _reflected(op: _Binary) -> _Binary:
    return lambda self, other: calculate(op, other, self)


class Symbolic:
    """What SymInt and SymFloat share."""

    __slots__ = ("typed",)

    # It stands for NumPy's int64 or float64, whose type does not yield to that of an array.
    typed: bool

    __add__, __radd__ = _forward(operator.add), _reflected(operator.add)
    __sub__, __rsub__ = _forward(operator.sub), _reflected(operator.sub)
    __mul__, __rmul__ = _forward(operator.mul), _reflected(operator.mul)
    __truediv__, __rtruediv__ = _forward(operator.truediv), _reflected(operator.truediv)
    __floordiv__, __rfloordiv__ = _forward(operator.floordiv), _reflected(operator.floordiv)
    __mod__, __rmod__ = _forward(operator.mod), _reflected(operator.mod)
    __pow__, __rpow__ = _forward(operator.pow), _reflected(operator.pow)
    __lt__, __le__ = _forward(operator.lt), _forward(operator.le)
    __gt__, __ge__ = _forward(operator.gt), _forward(operator.ge)

    def __eq__(self, other: object) -> Any:
        return calculate(operator.eq, self, other)

    def __ne__(self, other: object) -> Any:
        return calculate(operator.ne, self, other)

    def __divmod__(self, other: Any) -> Any:
        return calculate(operator.floordiv, self, other), calculate(operator.mod, self, other)

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __pos__(self) -> Any:
        return self

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __hash__(self) -> NoReturn:
        give_up("it uses an open size as a key, or looks for it in a set")

    def __float__(self) -> NoReturn:
        give_up("it needs the value of an open size")

    def __format__(self, specification: str) -> str:
        return repr(self)

    def __deepcopy__(self, memo: object) -> Any:
        return self

    def __copy__(self) -> Any:
        return self

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("__") and hasattr(self.__class__, name):
            give_up(f"it uses .{name} of an open size")
        raise AttributeError(f"'{self.__class__.__name__}' object has no attribute '{name}'")

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        numbers = [_from_numpy(x) for x in inputs]
        plain = method == "__call__" and not options
        if plain and ufunc.__name__ in _UFUNCS and all(map(_is_number, numbers)):
            return typed(_UFUNCS[ufunc.__name__](*numbers))
        if as_array := paths.current().as_array:
            return as_array(self).__array_ufunc__(ufunc, method, *inputs, **options)
        give_up(f"it calls np.{ufunc.__name__} on an open size")


class SymInt(Symbolic):
    __slots__ = ("term",)

    def __init__(self, term: Term, *, typed: bool = False) -> None:
        self.term, self.typed = term, typed

    @property  # type: ignore[misc]
    def __class__(self) -> type[int]:  # type: ignore[override]
        """Makes isinstance(size, int) true in every module."""
        return int

    __lshift__, __rlshift__ = _forward(operator.lshift), _reflected(operator.lshift)
    __rshift__, __rrshift__ = _forward(operator.rshift), _reflected(operator.rshift)
    __and__ = __rand__ = _forward(operator.and_)
    __or__ = __ror__ = _forward(operator.or_)
    __xor__ = __rxor__ = _forward(operator.xor)

    def __neg__(self) -> Any:
        return -1 * self

    def __invert__(self) -> Any:
        return -1 - self

    def __abs__(self) -> Any:
        return larger(self, -self)

    def __trunc__(self) -> Any:
        return SymInt(self.term)

    __floor__ = __ceil__ = __trunc__

    def __round__(self, digits: int | None = None) -> Any:
        if digits is None or digits >= 0:
            return SymInt(self.term) if digits is None else self
        return _like(wrap(terms.mul(Ratio(self.term, 10**-digits).round(), 10**-digits)), self)

    def bit_length(self) -> int:
        magnitude, bits = abs(self), 0
        while magnitude >= 2**bits:
            bits += 1
        return bits

    def __index__(self) -> int:
        path = paths.current()
        low, high = path.bounds(self.term)
        if high - low < _MAX_CASES:
            return next((value for value in range(low, high) if self == value), high)
        if _is_formatting_for_raise():
            return path.mark(self.term)
        give_up("it needs the value of an open size")

    def __repr__(self) -> str:
        return "?" if _user_code.is_printing() else str(paths.current().mark(self.term))


class SymFloat(Symbolic):
    __slots__ = ("origin", "ratio")

    def __init__(self, value: Ratio, origin: tuple[Any, ...], *, typed: bool = False) -> None:
        self.ratio, self.typed = value, typed
        self.origin = origin  # The operator that gave it, and then the operands.

    @property  # type: ignore[misc]
    def __class__(self) -> type[float]:  # type: ignore[override]
        return float

    def __neg__(self) -> Any:
        return SymFloat(self.ratio.negated(), (operator.neg, self), typed=self.typed)

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __floor__(self) -> Any:
        return wrap(self.ratio.floor())

    def __ceil__(self) -> Any:
        return wrap(self.ratio.ceil())

    def __trunc__(self) -> Any:
        return wrap(self.ratio.trunc())

    def __round__(self, digits: int | None = None) -> Any:
        if digits is not None:
            give_up("it rounds a float to decimal places")
        return wrap(self.ratio.round())

    def __int__(self) -> NoReturn:
        give_up("it needs the value of an open size")

    def is_integer(self) -> bool:
        return bool(self == math.floor(self))

    def __repr__(self) -> str:
        return f"{wrap(self.ratio.numerator)}/{wrap(self.ratio.denominator)}"


def _is_formatting_for_raise() -> bool:
    """Whether the user's code is at the % of `raise Error("%d" % n)`."""
    frame = _user_code.user_frame()
    ahead = [step for step in dis.get_instructions(frame.f_code) if step.offset >= frame.f_lasti]
    if not ahead or not (ahead[0].opname == "BINARY_MODULO" or ahead[0].argrepr == "%"):
        return False
    following = (step.opname for step in ahead[1:] if "CALL" not in step.opname)
    return next(following, None) == "RAISE_VARARGS"


def _is_number(value: Any) -> bool:
    """A traced scalar of a body is none, though it passes isinstance."""
    return issubclass(type(value), int | float | Symbolic)


def _retyped(value: Symbolic, *, typed: bool) -> Symbolic:
    if isinstance(value, SymFloat):
        return SymFloat(value.ratio, value.origin, typed=typed)
    return SymInt(unwrap(value), typed=typed)


def _from_numpy(value: Any) -> Any:
    """NumPy's 64-bit scalars as Python's. Narrower ones round and wrap differently, and stay."""
    if isinstance(value, Symbolic):
        return _retyped(value, typed=False) if value.typed else value
    np = sys.modules.get("numpy")
    if np and issubclass(type(value), np.generic | np.ndarray) and value.shape == ():
        return value.item() if value.dtype.name in ("int64", "float64", "bool") else value
    return value


def typed(value: Any) -> Any:
    """The reverse."""
    if isinstance(value, Symbolic):
        return _retyped(value, typed=True)
    if _is_number(value):
        return sys.modules["numpy"].asarray(value)[()]
    return value.in_form(scalar=True)


def _like(result: Any, *operands: Any) -> Any:
    """What is computed from one of NumPy's scalars is another."""
    return typed(result) if any(_from_numpy(x) is not x for x in operands) else result


def to_float(value: Any) -> Any:
    return _from_numpy(value) * 1.0 if isinstance(value, Symbolic) else float(value)


def _extreme(of_terms: Callable[[Term, Term], Term], builtin: _Binary) -> _Binary:
    """Of ints it is a term, and makes no branch."""

    def choose(a: Any, b: Any) -> Any:
        kinds = {type(_from_numpy(a)), type(_from_numpy(b))}
        if SymInt in kinds and all(issubclass(kind, SymInt | int) for kind in kinds):
            with contextlib.suppress(ExprLimitError):  # A comparison may still decide it.
                return _like(wrap(of_terms(unwrap(_from_numpy(a)), unwrap(_from_numpy(b)))), a, b)
        return builtin(a, b)

    return choose


smaller = _extreme(terms.minimum, min)
larger = _extreme(terms.maximum, max)

_UFUNCS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "negative": operator.neg,
    "absolute": abs,
    "minimum": smaller,
    "maximum": larger,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "floor": lambda x: x if isinstance(x, int) else to_float(math.floor(x)),
    "ceil": lambda x: x if isinstance(x, int) else to_float(math.ceil(x)),
}

_COMPARISONS: dict[_Binary, Callable[[paths.Path, Term, Term], bool]] = {
    operator.lt: lambda path, a, b: path.is_less(a, b),
    operator.gt: lambda path, a, b: path.is_less(b, a),
    operator.le: lambda path, a, b: not path.is_less(b, a),
    operator.ge: lambda path, a, b: not path.is_less(a, b),
    operator.eq: lambda path, a, b: path.is_equal(a, b),
    operator.ne: lambda path, a, b: not path.is_equal(a, b),
}


def calculate(op: _Binary, a: Any, b: Any) -> Any:
    """`op(a, b)`, where at least one of the two is symbolic."""
    x, y = _from_numpy(a), _from_numpy(b)
    return _like(_on_numbers(op, x, y), a, b) if _is_number(x) and _is_number(y) else NotImplemented


def _on_numbers(op: _Binary, a: Any, b: Any) -> Any:
    result = None
    if isinstance(a, int) and isinstance(b, int) and op is not operator.truediv:
        try:
            result = _on_ints(op, a, b)
        except ExprLimitError as error:
            give_up(str(error))
    else:
        with contextlib.suppress(ExprLimitError):
            result = _compare_floats(op, a, b) if op in _COMPARISONS else _on_floats(op, a, b)
    if result is not None:
        return result
    if op is operator.pow and isinstance(b, int) and isinstance(a, int):
        if b > 0:
            give_up("it raises an open size to a power that does not fit in 64 bits")
        b = to_float(b)
    if as_array := paths.current().as_array:
        result = op(as_array(a), as_array(b))
        return result if op in _COMPARISONS else result.as_number()
    give_up("this arithmetic on an open size has no exact form in integers")


def _on_ints(op: _Binary, a: Any, b: Any) -> Any:
    x, y = unwrap(a), unwrap(b)
    if op in _COMPARISONS:
        return _COMPARISONS[op](paths.current(), x, y)
    if op in (operator.floordiv, operator.mod) and b == 0:
        raise ZeroDivisionError("integer division or modulo by zero")
    if op in _ON_TERMS:
        return wrap(_ON_TERMS[op](x, y))
    if op is operator.pow:
        exponent = operator.index(b)
        return wrap(terms.product([x] * exponent)) if 0 <= exponent <= _LARGEST_EXPONENT else None
    if op is operator.lshift:
        return a * (1 << operator.index(b))
    if op is operator.rshift:
        return a // (1 << operator.index(b))
    return _with_mask(op, a, b) if isinstance(y, int) else None


_ON_TERMS: dict[_Binary, Callable[[Term, Term], Term]] = {
    operator.add: terms.add,
    operator.sub: terms.sub,
    operator.mul: terms.mul,
    operator.floordiv: terms.div,
    operator.mod: terms.mod,
}


def _with_mask(op: _Binary, value: Any, mask: int) -> Any:
    """&, | and ^ with a constant, as in (n + 7) & ~7."""
    rest, common = (~mask if mask < 0 else mask), 0
    while rest:  # Takes one run of set bits each time round.
        lowest = rest & -rest
        above = (rest + lowest) & ~rest
        common += value % above - value % lowest
        rest &= -above
    if mask < 0:
        common = value - common
    if op is operator.and_:
        return common
    return value + mask - (common if op is operator.or_ else 2 * common)


def _ratio_of(value: Any) -> Ratio | None:
    if isinstance(value, SymFloat):
        return value.ratio
    return ratio.exact(unwrap(value)) if isinstance(value, int) else ratio.of_float(value)


def _is_plain_float(value: Any) -> bool:
    return isinstance(value, float) and not isinstance(value, Symbolic)


def _compare_floats(op: _Binary, a: Any, b: Any) -> bool | None:
    x, y = _ratio_of(a), _ratio_of(b)
    if x and y:
        pair = x.compared_with(y)
        return None if pair is None else _COMPARISONS[op](paths.current(), *pair)
    # Comparisons come with the symbolic operand first.
    if not (x and _is_plain_float(b)):
        return None
    if not math.isfinite(b):
        return bool(op(0.0, b))
    if x.roundings:
        return None
    assert isinstance(x.denominator, int)
    limit = Fraction(b) * x.denominator
    doubled = math.floor(limit) + math.ceil(limit)
    return _COMPARISONS[op](paths.current(), terms.mul(2, x.numerator), doubled)


_ON_RATIOS: dict[_Binary, Callable[[Ratio, Ratio], Ratio | None]] = {
    operator.add: ratio.add,
    operator.sub: lambda a, b: ratio.add(a, b.negated()),
    operator.mul: ratio.multiply,
    operator.truediv: ratio.divide,
    operator.floordiv: ratio.floor_divide,
    operator.mod: ratio.modulo,
}


def _on_floats(op: _Binary, a: Any, b: Any) -> SymFloat | None:
    if op is operator.mul and _is_plain_float(a):
        a, b = b, a
    x, y = _ratio_of(a), _ratio_of(b)
    result = None
    if x and y and op in _ON_RATIOS:
        result = _ON_RATIOS[op](x, y)
    elif x and _is_plain_float(b) and op in (operator.mul, operator.truediv):
        result = ratio.scale(x, b, inverse=op is operator.truediv)
    return None if result is None else SymFloat(result, (op, a, b))
