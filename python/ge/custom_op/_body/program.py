"""The steps that a body is traced into. compiler/custom_ops/body.cc replays them."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from ge._op_host import Json
from ge.custom_op import _attributes
from ge.custom_op._symbolic import terms
from ge.custom_op._symbolic.paths import give_up
from ge.custom_op._symbolic.terms import Term
from ge.graph.types import NUMPY_NAMES, DataType

MOST_STEPS = 20_000

_DATA_TYPES = {name: data_type for data_type, name in NUMPY_NAMES.items()}


def numpy_type(number: int) -> np.dtype[Any]:
    """NumPy has no bfloat16, so a body gets float32 in its place."""
    return np.dtype("float32" if number == DataType.DT_BF16 else NUMPY_NAMES[DataType(number)])


def data_type(dtype: np.dtype[Any]) -> DataType:
    if dtype.kind not in "biuf" or dtype.name not in _DATA_TYPES:
        give_up(f"it uses the type {dtype}")
    return _DATA_TYPES[dtype.name]


@dataclass(frozen=True, eq=False)
class Step:
    """One built-in op, and the tensor that it gives."""

    op: str
    inputs: tuple[Step, ...]
    attrs: dict[str, Any]
    sizes: tuple[Term, ...]
    dtype: np.dtype[Any]
    dims: tuple[Term, ...]
    # Its type is that of an input or one that the author named, not one of NumPy's defaults.
    chosen_type: bool


steps: ContextVar[list[Step]] = ContextVar("steps")


def emit(
    op: str,
    inputs: Sequence[Step],
    dtype: Any,
    dims: Sequence[Term],
    sizes: Sequence[Term] = (),
    *,
    chosen_type: bool | None = None,
    **attrs: Any,
) -> Step:
    data_type(np.dtype(dtype))
    if len(steps.get()) == MOST_STEPS:
        give_up(f"it takes more than {MOST_STEPS} steps")
    if chosen_type is None:
        chosen_type = any(step.chosen_type and step.dtype == dtype for step in inputs)
    step = Step(op, tuple(inputs), attrs, tuple(sizes), np.dtype(dtype), tuple(dims), chosen_type)
    steps.get().append(step)
    return step


def constant(array: np.ndarray[Any, Any]) -> Step:
    copy = array.astype(array.dtype.newbyteorder("="), order="C")
    return emit("Const", [], copy.dtype, copy.shape, value=copy)


def _encode_attr(value: Any) -> list[Any]:
    if not isinstance(value, np.ndarray):
        return _attributes.encode(value)
    dtype, dims = int(_DATA_TYPES[value.dtype.name]), list(value.shape)
    return ["Tensor", {"dtype": dtype, "dims": dims, "hex": value.tobytes().hex()}]


def needed(program: list[Step], results: list[Step]) -> list[Step]:
    live = set(results)
    for step in reversed(program):
        if step in live:
            live.update(step.inputs)
    if not live <= set(program):
        give_up("it uses an array from an earlier call")
    return [step for step in program if step in live]


def encode(program: list[Step], results: list[Step], table: terms.Table) -> Json:
    numbers = {step: number for number, step in enumerate(program)}
    encoded = [
        {
            "op": step.op,
            "inputs": [numbers[source] for source in step.inputs],
            "attrs": {name: _encode_attr(value) for name, value in step.attrs.items()},
            "sizes": [table.add(size) for size in step.sizes],
        }
        for step in program
    ]
    return {"steps": encoded, "results": [numbers[result] for result in results]}
