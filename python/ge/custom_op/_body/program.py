"""The steps that a body is traced into. compiler/custom_ops/body.cc replays them."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from ge import _op_messages
from ge._op_messages import Attr, EndingKind, GivesSteps, TensorValue
from ge.custom_op import _attributes
from ge.custom_op._symbolic import terms
from ge.custom_op._symbolic.paths import Path, give_up
from ge.custom_op._symbolic.terms import Term
from ge.graph.types import NUMPY_NAMES, DataType

MAX_STEPS = 20_000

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
    """One built-in op or one of formulas.py, and the tensor that it gives."""

    op: str
    inputs: tuple[Step, ...]
    attrs: dict[str, Any]
    sizes: tuple[Term, ...]
    dtype: np.dtype[Any]
    dims: tuple[Term, ...]
    # Its type is the model's or the author's choice, and not merely what NumPy defaults to.
    chosen_type: bool
    line: str  # Of the body, for profiles.


@dataclass(frozen=True)
class Program:
    steps: list[Step]
    results: list[Step]


_recording: ContextVar[tuple[list[Step], float, Callable[[], str]]] = ContextVar("recording")


@contextlib.contextmanager
def recording(line: Callable[[], str], max_steps: float = MAX_STEPS) -> Iterator[list[Step]]:
    steps: list[Step] = []
    token = _recording.set((steps, max_steps, line))
    try:
        yield steps
    finally:
        _recording.reset(token)


def emit(
    op: str,
    inputs: Sequence[Step],
    dtype: Any,
    dims: Sequence[Term],
    sizes: Sequence[Term] = (),
    *,
    chosen_type: bool = False,
    **attrs: Any,
) -> Step:
    data_type(np.dtype(dtype))
    steps, max_steps, line = _recording.get()
    if len(steps) == max_steps:
        give_up(f"it takes more than {max_steps} steps")
    step = Step(
        op, tuple(inputs), attrs, tuple(sizes), np.dtype(dtype), tuple(dims), chosen_type, line()
    )
    steps.append(step)
    return step


def repeat(step: Step, inputs: Sequence[Step], dtype: Any = None) -> Step:
    """The same op on other inputs."""
    dtype = step.dtype if dtype is None else dtype
    return emit(step.op, inputs, dtype, step.dims, step.sizes, **step.attrs)


def constant(array: np.ndarray[Any, Any], *, chosen_type: bool) -> Step:
    copy = array.astype(array.dtype.newbyteorder("="), order="C")
    return emit("Const", [], copy.dtype, copy.shape, chosen_type=chosen_type, value=copy)


def cast(step: Step, dtype: Any, *, chosen_type: bool = False) -> Step:
    kind = data_type(np.dtype(dtype))
    return emit("Cast", [step], dtype, step.dims, chosen_type=chosen_type, dst_type=kind)


def pruned(steps: list[Step], results: list[Step]) -> Program:
    live = set(results)
    for step in reversed(steps):
        if step in live:
            live.update(step.inputs)
    if not live <= set(steps):
        give_up("it uses an array from an earlier call")
    return Program([step for step in steps if step in live], results)


def rewritten(
    source: Program,
    rewrite: Callable[[Step, list[Step]], Step],
    more_results: Callable[[], list[Step]] = list,
) -> Program:
    """`rewrite` gets each step with its rewritten inputs, and emits what stands for it."""

    def build() -> Program:
        with recording(lambda: step.line, math.inf) as steps:
            made: dict[Step, Step] = {}
            for step in source.steps:
                made[step] = rewrite(step, [made[x] for x in step.inputs])
            return pruned(steps, [made[y] for y in source.results] + more_results())

    path = Path([])
    path.run(build)
    if path.result is None:
        raise path.error or RuntimeError(path.obstacle)
    result: Program = path.result
    return result


def _encode_attr(value: Any) -> Attr:
    if not isinstance(value, np.ndarray):
        return _attributes.encode(value)
    dtype, dims = int(_DATA_TYPES[value.dtype.name]), list(value.shape)
    return "Tensor", TensorValue(dtype=dtype, dims=dims, hex=value.tobytes().hex())


def encode(program: Program, table: terms.Table, branches: str = "") -> GivesSteps:
    numbers = {step: number for number, step in enumerate(program.steps)}
    encoded: list[_op_messages.Step] = [
        {
            "op": step.op,
            "inputs": [numbers[source] for source in step.inputs],
            "attrs": {name: _encode_attr(value) for name, value in step.attrs.items()},
            "sizes": [table.add(size) for size in step.sizes],
            "line": step.line,
        }
        for step in program.steps
    ]
    results = [numbers[result] for result in program.results]
    return {"kind": EndingKind.STEPS, "steps": encoded, "results": results, "branches": branches}
