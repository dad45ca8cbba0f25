"""Checks of what users pass in."""

import operator
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import TypeVar

T = TypeVar("T")
E = TypeVar("E", bound=IntEnum)


def expect(value: object, kind: type[T], what: str) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{what} must be {kind.__name__}, not {type(value).__name__}")
    return value


def expect_name(value: object, what: str) -> str:
    if not expect(value, str, what):
        raise ValueError(f"{what} must not be empty")
    return str(value)


def expect_index(value: int, what: str) -> int:
    index = operator.index(value)
    if index < 0:
        raise ValueError(f"{what} must not be negative, but is {index}")
    return index


def expect_member(value: int, kind: type[E], what: str) -> E:
    """An enum's member, given as itself or as its number."""
    if not isinstance(value, kind) and type(value) is not int:
        raise TypeError(f"{what} must be {kind.__name__}, not {type(value).__name__}")
    return kind(value)


def expect_ints(values: Iterable[int]) -> list[int]:
    return [operator.index(value) for value in values]


def expect_options(options: Mapping[str, str] | None) -> dict[str, str]:
    if options is not None and not isinstance(options, Mapping):
        raise TypeError(f"options must be a dict, not {type(options).__name__}")
    return {
        expect(key, str, "an option's name"): expect(value, str, f"the option '{key}'")
        for key, value in (options or {}).items()
    }
