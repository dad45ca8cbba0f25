"""Explored paths as the compiler reads them: a table of terms, and how each path ends."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ge._op_host import Json
from ge.custom_op._symbolic import terms
from ge.custom_op._symbolic.paths import Path


class MalformedResultError(Exception):
    """A callback returned what its prototype does not allow."""


def encode(paths: list[Path], table: terms.Table, of_result: Callable[[Any], Json]) -> list[Json]:
    return [
        {"when": table.add(path.condition()), **_ending(path, table, of_result)} for path in paths
    ]


def _ending(path: Path, table: terms.Table, of_result: Callable[[Any], Json]) -> Json:
    if path.obstacle is not None:
        return {"untraceable": path.obstacle}
    exact = {"exact_if": table.add(terms.all_of(dict.fromkeys(path.limits)))}
    if path.error is None:
        return exact | of_result(path.result)
    if isinstance(path.error, MalformedResultError):
        return exact | {"malformed": str(path.error)}
    texts, values = path.split_text(path.error_text)
    return exact | {"raises": texts, "values": [table.add(value) for value in values]}


def reply(table: terms.Table, paths: list[Json]) -> Json:
    if any(abs(constant) >= 2**63 for constant in table.constants()):
        return refusal("it computes with a number that does not fit in 64 bits")
    return {"terms": table.rows, "paths": paths}


def refusal(reason: str) -> Json:
    return {"terms": [["const", 1]], "paths": [{"when": 0, "untraceable": reason}]}


def taken_path(paths: list[Json], values: list[int]) -> int | None:
    """The path that these values lead down, if it was traced and its arithmetic holds."""
    number = next(number for number, path in enumerate(paths) if values[path["when"]])
    return (
        None if "untraceable" in paths[number] or not values[paths[number]["exact_if"]] else number
    )
