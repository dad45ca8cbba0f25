"""Explores each way through a function, by running it once for each.

A comparison that the earlier ones do not decide forks: this run takes one answer, and a later run
repeats the answers so far and takes the other.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NoReturn

from ge import _user_code
from ge._bridge import Assumptions, Expr, ExprLimitError
from ge.custom_op._symbolic import terms
from ge.custom_op._symbolic.terms import Bounds, Term

MAX_PATHS = 512
MAX_BRANCHES = 128  # On one path.

# In text a term is a number that no message holds by chance, so that "%d" can print it too.
_FIRST_MARK = 7_319_046_285_000_000_000
_MARK = re.compile(r"(7319046285\d{9})")

_Answers = list[tuple[Term, bool]]


class Untraceable(BaseException):
    """Ends a trace. It is no Exception, so that the user's handlers let it through."""


class Path:
    """One run of the function: what it assumed of the sizes, and how it ended."""

    def __init__(self, script: _Answers) -> None:
        self.result: Any = None
        self.error: Exception | None = None
        self.error_text = ""
        self.obstacle: str | None = None  # Why it could not be traced.
        self.answers: _Answers = []
        self.branch_lines: list[str] = []
        self.limits: list[Term] = []  # Conditions under which its float arithmetic is exact.
        self.zeros: list[Term] = []  # Terms that are 0 for the usual sizes on this path.
        # Set while a body is traced, where a number that is no size may become a tensor.
        self.as_array: Callable[[Any], Any] | None = None
        self._script = script
        self._assumptions = Assumptions()
        self._printed: list[Term] = []
        self._printed_at = ""

    def condition(self) -> Term:
        return terms.all_of(asked if yes else terms.negate(asked) for asked, yes in self.answers)

    def bounds(self, term: Term) -> Bounds:
        """Tighter than the term's own, by what this path has assumed."""
        return (term, term) if isinstance(term, int) else self._assumptions.bounds(term)

    def is_less(self, a: Term, b: Term) -> bool:
        constant, factors = terms.linear(_difference(a, b))
        if not factors:
            return constant < 0
        subject, scale = _without_common_factor(factors)
        if scale > 0:
            return self._is_below(subject, -(constant // scale))
        return not self._is_below(subject, constant // -scale + 1)

    def is_equal(self, a: Term, b: Term) -> bool:
        constant, factors = terms.linear(_difference(a, b))
        if not factors:
            return constant == 0
        subject, scale = _without_common_factor(factors)
        value, remainder = divmod(-constant, scale)
        low, high = self.bounds(subject)
        if remainder or not low <= value <= high or low == high:
            return not remainder and low == value == high
        if self._ask(terms.equal(subject, value)):
            self._assumptions.assume(subject, value, value)
            self.zeros.append(terms.sub(subject, value))
            return True
        self._assumptions.assume(subject, low + (low == value), high - (high == value))
        return False

    def _is_below(self, subject: Expr, limit: int) -> bool:
        low, high = self.bounds(subject)
        if high < min(limit, terms.UNBOUNDED) or low >= limit:
            return high < limit
        below = self._ask(terms.less(subject, limit))
        self._assumptions.assume(subject, *((low, limit - 1) if below else (limit, high)))
        return below

    def _ask(self, condition: Term) -> bool:
        for asked, answer in self.answers:
            if asked == condition:
                return answer
        position = len(self.answers)
        if position == MAX_BRANCHES:
            give_up("it loops for as long as an open size says")
        asked, answer = (
            self._script[position] if position < len(self._script) else (condition, True)
        )
        if asked != condition:
            give_up("it does not do the same each time that it is called")
        self.answers.append((condition, answer))
        self.branch_lines.append(_current_line())
        return answer

    def limit(self, term: Term, bits: int) -> None:
        """Has it checked at run time that the term's magnitude is below 2**bits."""
        low, high = self.bounds(term)
        if low <= -(2**bits):
            self.limits.append(terms.less(-(2**bits), term))
        if high >= 2**bits:
            self.limits.append(terms.less(term, 2**bits))

    def mark(self, term: Term) -> int:
        """What stands for the term in text. The path must now end by raising."""
        self._printed_at = self._printed_at or _current_line()
        self._printed.append(term)
        return _FIRST_MARK + len(self._printed) - 1

    def split_text(self, text: str) -> tuple[list[str], list[Term]]:
        """The pieces of `text` between its marks, and the terms that these stand for."""
        pieces = _MARK.split(text)
        return pieces[::2], [self._printed[int(mark) - _FIRST_MARK] for mark in pieces[1::2]]

    def run(self, function: Callable[[], Any]) -> None:
        token = _current.set(self)
        try:
            self.result = function()
        except Untraceable:
            pass  # give_up has left the reason, which outlives even a bare `except`.
        except ExprLimitError as error:
            line = _user_code.raised_at(error, quoted=True)
            self.obstacle = self.obstacle or f"{error}\n  {line}"
        except (RecursionError, MemoryError) as error:
            self.obstacle = self.obstacle or f"it ran into a {type(error).__name__}"
        except Exception as error:
            self.error, self.error_text = error, _user_code.describe(error)
        finally:
            _current.reset(token)
        if self._printed and self.error is None and self.obstacle is None:
            reason = "it makes text of an open size, which only `raise` and `print` may do"
            self.obstacle = f"{reason}\n  {self._printed_at}"

    def other_scripts(self) -> list[_Answers]:
        forks = range(len(self._script), len(self.answers))
        return [[*self.answers[:fork], (self.answers[fork][0], False)] for fork in forks]


def _difference(a: Term, b: Term) -> Term:
    """Of the same sign as `a - b`."""
    return terms.sub(_next_to(b, a), _next_to(a, b))


def _next_to(other: Term, term: Term) -> Term:
    """Moves a constant up to the other term's bounds, so that `n < 10**30` does not overflow."""
    if isinstance(other, int) or not isinstance(term, int):
        return term
    low, high = other.bounds()
    return min(max(term, low - 1), high + 1) if max(-low, high) < 2**62 else term


def _without_common_factor(factors: dict[Expr, int]) -> tuple[Expr, int]:
    """So that `2 * n - 6 < 0` and `n >= 3` are questions about the same term."""
    scale = math.gcd(*factors.values()) * (1 if next(iter(factors.values())) > 0 else -1)
    subject: Term = 0
    for part, factor in factors.items():
        subject = terms.add(subject, terms.mul(factor // scale, part))
    assert isinstance(subject, Expr)
    return subject, scale


_current: ContextVar[Path] = ContextVar("path")


def is_tracing() -> bool:
    """False on any other thread that runs the user's code meanwhile."""
    return _current.get(None) is not None


def current() -> Path:
    try:
        return _current.get()
    except LookupError:
        raise RuntimeError("a traced value expired when its callback returned") from None


def _current_line() -> str:
    frame = _user_code.user_frame()
    return _user_code.quote(frame, frame.f_lineno)


def give_up(reason: str) -> NoReturn:
    path = current()
    path.obstacle = path.obstacle or f"{reason}\n  {_current_line()}"
    raise Untraceable(path.obstacle)


def explore(function: Callable[[], Any]) -> list[Path]:
    """Paths whose conditions exclude each other, and of which one holds for any sizes."""
    paths: list[Path] = []
    scripts: list[_Answers] = [[]]
    while scripts:
        if len(paths) == MAX_PATHS:
            whole = Path([])
            whole.obstacle = next(
                (path.obstacle for path in paths if path.obstacle),
                f"it has more than {MAX_PATHS} branches\n  {paths[-1].branch_lines[-1]}",
            )
            return [whole]
        path = Path(scripts.pop())
        path.run(function)
        scripts += path.other_scripts()
        paths.append(path)
    return paths
