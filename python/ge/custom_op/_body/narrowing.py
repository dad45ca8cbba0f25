"""Computes in float32 what NumPy widens to float64 only because a tensor meets one of its defaults.

A default is what comes from sizes and Python numbers alone, and is itself always computed in full.
What it widens is narrowed only if nothing that follows would magnify a rounding error, or has a
float64 for any other reason.
"""

from __future__ import annotations

import numpy as np

from ge.custom_op._body import program
from ge.custom_op._body.program import Program, Step
from ge.graph.types import DataType

_FLOAT32 = np.finfo(np.float32)
_NARROW_RESULTS = (DataType.DT_FLOAT, DataType.DT_FLOAT16, DataType.DT_BF16)

# The others compare, round, wrap round a period or accumulate.
_SMOOTH = frozenset(
    [
        *("Add", "Sub", "Mul", "RealDiv", "Neg", "Abs", "Maximum", "Minimum", "SelectV2", "Cast"),
        *("Sqrt", "Pow", "Exp", "Expm1", "Log", "Log1p", "Tanh", "Sigmoid", "Erf"),
        *("log2", "log10", "hypot", "logaddexp"),
        *("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "BatchMatMulV2", "Einsum", "DFT"),
        *("Reshape", "Transpose", "BroadcastTo", "Slice", "ConcatD", "OverlappingWindows"),
        *("GatherV2", "GatherElements", "GatherND", "ScatterElements"),
    ]
)


def _fits_float32(step: Step) -> bool:
    if step.op != "Const" or step.dtype != np.float64:
        return True
    sizes = np.abs(step.attrs["value"])
    sizes = sizes[np.isfinite(sizes) & (sizes != 0)]
    return bool(((float(_FLOAT32.tiny) <= sizes) & (sizes <= float(_FLOAT32.max))).all())


def _classify(steps: list[Step]) -> tuple[set[Step], set[Step]]:
    """The defaults, and the steps that are float64 only because of them."""
    defaults: set[Step] = set()
    widened: set[Step] = set()
    for step in steps:
        if step.chosen_type or not _fits_float32(step):
            continue
        is_wide = step.dtype == np.float64
        # A mask only picks among numbers, be they 0 and 1.
        sources = [x for x in step.inputs if not (is_wide and x.dtype == bool)]
        floats = [x for x in sources if x.dtype.kind == "f"]
        if is_wide and step.op == "Cast" and floats:
            widened.add(step)
        elif defaults.issuperset(sources):
            defaults.add(step)
        elif is_wide and (tensors := set(floats) - defaults) and tensors <= widened:
            widened.add(step)
    return defaults, widened


def _narrowable(source: Program, result_types: list[int]) -> set[Step]:
    if not any(step.dtype == np.float64 for step in source.steps):
        return set()
    defaults, widened = _classify(source.steps)
    pairs = zip(source.results, result_types, strict=False)
    precise = {result for result, kind in pairs if kind not in _NARROW_RESULTS}
    for step in reversed(source.steps):
        is_chosen = step.dtype == np.float64 and step not in widened and step not in defaults
        if step in precise or is_chosen or step.op not in _SMOOTH or step.dtype.kind != "f":
            precise.add(step)
            precise.update(step.inputs)
    return widened - precise


def narrowed(source: Program, result_types: list[int]) -> Program | None:
    """None if there is nothing to narrow."""
    narrowable = _narrowable(source, result_types)

    def narrow(step: Step, inputs: list[Step]) -> Step:
        if step not in narrowable:
            return program.repeat(step, inputs)
        if step.op == "Cast":
            return program.cast(inputs[0], np.float32)
        return program.repeat(step, [*map(_in_float32, inputs)], np.float32)

    return program.rewritten(source, narrow) if narrowable else None


def _in_float32(step: Step) -> Step:
    return program.cast(step, np.float32) if step.dtype == np.float64 else step
