"""Explored paths as the compiler reads them: a table of terms, and how each path ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ge._op_messages import Ending, EndingKind, TermKind, TraceAnswer, TracedPath, Untraceable
from ge.custom_op._symbolic import terms
from ge.custom_op._symbolic.paths import Path


class MalformedResultError(Exception):
    """A callback returned what its prototype does not allow."""


def encode(
    paths: list[Path], table: terms.Table, of_result: Callable[[Any], Ending]
) -> list[TracedPath]:
    return [_encode_path(path, table, of_result) for path in paths]


def _encode_path(path: Path, table: terms.Table, of_result: Callable[[Any], Ending]) -> TracedPath:
    when = table.add(path.condition())
    if path.obstacle is not None:
        return untraceable(when, path.obstacle)
    exact_if = table.add(terms.all_of(dict.fromkeys(path.limits)))
    ending = of_result(path.result) if path.error is None else _failure(path, table)
    return {"when": when, "exact_if": exact_if, "ending": ending}


def _failure(path: Path, table: terms.Table) -> Ending:
    if isinstance(path.error, MalformedResultError):
        return {"kind": EndingKind.MALFORMED, "problem": str(path.error)}
    texts, values = path.split_text(path.error_text)
    return {"kind": EndingKind.RAISES, "texts": texts, "values": [*map(table.add, values)]}


def untraceable(when: int, reason: str) -> TracedPath:
    return {"when": when, "ending": Untraceable(kind=EndingKind.UNTRACEABLE, problem=reason)}


def reply(table: terms.Table, paths: list[TracedPath]) -> TraceAnswer:
    if any(abs(constant) >= 2**63 for constant in table.constants()):
        return refusal("it computes with a number that does not fit in 64 bits")
    return {"terms": table.rows, "paths": paths}


def refusal(reason: str) -> TraceAnswer:
    return {"terms": [(TermKind.CONST, [1])], "paths": [untraceable(0, reason)]}


def taken_path(paths: list[TracedPath], values: list[int]) -> int | None:
    """The path that these values lead down, if it was traced and its arithmetic holds."""
    number, path = next((number, path) for number, path in enumerate(paths) if values[path["when"]])
    traced = path["ending"]["kind"] is not EndingKind.UNTRACEABLE
    return number if traced and values[path["exact_if"]] else None
