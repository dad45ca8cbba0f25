"""Gives a classifier's results their ONNX form again, from an OM's numbers and its metadata."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypeAlias

import numpy as np

from ge.onnxruntime._metadata import NodeArg

Run: TypeAlias = Callable[[Mapping[str, Any]], list[Any]]


def with_labels(
    run: Run, outputs: list[NodeArg], custom: dict[str, str], own_keys: Collection[str]
) -> Run:
    """Changes the types in `outputs` to match, and takes the labels out of `custom`.

    `own_keys` are those that the model had before it was compiled.
    """

    def take(key: str) -> list[Any]:
        with contextlib.suppress(KeyError, ValueError):
            if key not in own_keys and isinstance(labels := json.loads(custom[key]), list):
                del custom[key]
                return labels
        return []

    converters: dict[int, Callable[[Any], Any]] = {}
    for index, output in enumerate(outputs):
        if keys := take(f"zipmap.{output.name}"):
            key_type = "string" if isinstance(keys[0], str) else "int64"
            outputs[index] = NodeArg(output.name, f"seq(map({key_type},{output.type}))", [])
            converters[index] = _as_maps(keys)
        elif output.type == "tensor(int64)" and (names := take(f"labels.{output.name}")):
            output.type = "tensor(string)"
            converters[index] = _as_strings(names)

    def run_with_labels(feeds: Mapping[str, Any]) -> list[Any]:
        results = run(feeds)
        for index, convert in converters.items():
            results[index] = convert(results[index])
        return results

    return run_with_labels if converters else run


def _as_maps(keys: list[Any]) -> Callable[[Any], Any]:
    return lambda rows: [dict(zip(keys, x, strict=True)) for x in np.atleast_2d(rows).tolist()]


def _as_strings(names: list[Any]) -> Callable[[Any], Any]:
    table = np.array(names, object)
    return lambda numbers: np.asarray(table[numbers], object)
