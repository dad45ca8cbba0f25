"""Traces a body, and has the trace checked against plain calls."""

from __future__ import annotations

import contextlib
import functools
import io
import math
import sys
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ge import _user_code
from ge._op_messages import GivesSteps, TensorRef, TraceAnswer
from ge.custom_op import _outcomes
from ge.custom_op._body import (  # noqa: F401
    check,
    complex_arrays,
    defaults,
    eager,
    formulas,
    indexing,
    narrowing,
    program,
    reductions,
)
from ge.custom_op._body.array import FUNCTIONS, Array, as_array, call, dispatch, is_traced
from ge.custom_op._body.program import Program, Step
from ge.custom_op._body.sample_sizes import SamplePlan
from ge.custom_op._call import Call, dims_of
from ge.custom_op._implementation import Body
from ge.custom_op._symbolic import bytecode, paths, samples, standins, terms
from ge.custom_op._symbolic.paths import Path

_MATH_UFUNCS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in ["sqrt", "exp", "log2", "log10"]},
    **{name: getattr(np, name) for name in ["sin", "cos", "tan", "tanh"]},
    "log": lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base),
    "pow": np.power,
}
_BLANKS = (np.zeros, np.ones, np.empty, np.full)
_SCALAR_TYPES = (np.float16, np.float32, np.float64, np.int32, np.int64)


def _routed(real: Any, traced: Callable[..., Any], always: bool = False) -> Callable[..., Any]:
    makes_defaults = real in defaults.MAKERS

    def route(*arguments: Any, **options: Any) -> Any:
        if not paths.is_tracing():
            return real(*arguments, **options)
        if always or is_traced([*arguments, *options.values()]):
            return dispatch(real.__name__, traced, *arguments, **options)
        if makes_defaults:
            return defaults.derive(real, arguments, options)
        return real(*arguments, **options)

    return route


def _scalar_type(real: type) -> Any:
    def convert(x: Any) -> Array:
        return as_array(x, real).astype(real).in_form(scalar=True)

    return standins.type_standin(real, _routed(real, convert))


def _on_doubles(ufunc: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *numbers: ufunc(*(as_array(x, np.float64) for x in numbers)).as_number()


def _length(value: Any) -> Any:
    return value.shape[0] if isinstance(value, Array) and value.ndim else len(value)


@functools.cache
def _standins(always_traced: Sequence[Any], identifies_types: bool) -> standins.Standins:
    functions = {
        **{real: real for real in defaults.MAKERS},
        **{real: functools.partial(call, real) for real in FUNCTIONS},
        **{getattr(math, name): _on_doubles(ufunc) for name, ufunc in _MATH_UFUNCS.items()},
    }
    types = [(real, _scalar_type(real)) for real in _SCALAR_TYPES]
    return [
        *standins.for_sizes([] if identifies_types else types),
        *((real, standins.WhereCalled(standin)) for real, standin in types if identifies_types),
        (len, _length),
        *((real, _routed(real, f, real in always_traced)) for real, f in functions.items()),
    ]


@dataclass
class _Traced:
    program: Program
    all_steps: list[Step]  # A plain call also pays for those that no result needs.
    branches: list[str]


def _trace_once(body: Body, node: Call) -> _Traced:
    path = paths.current()
    path.as_array = as_array
    sizes = [terms.size(i) for i in range(node.open_sizes)]
    ports = (port for port, desc in enumerate(node.operands) if desc)

    def make_input(desc: TensorRef) -> Array:
        dtype, dims = program.numpy_type(desc["dtype"]), dims_of(desc, sizes)
        return Array(program.emit("Input", [], dtype, dims, [next(ports)], chosen_type=True))

    with program.recording(functools.partial(_user_code.line_within, sys._getframe())) as steps:
        results = [as_array(result).step for result in eager.call(body, node, make_input)]
        return _Traced(program.pruned(steps, results), steps, path.branch_lines)


def _explore(body: Body, node: Call, always_traced: Sequence[Any]) -> list[Path]:
    namespaces = standins.user_namespaces(body.definition)
    identifies_types = bytecode.may_identify_scalar_types(body.definition, namespaces)
    with standins.installed(body.definition, _standins(always_traced, identifies_types)):
        explored = paths.explore(lambda: _trace_once(body, node))
    for path in explored:
        # Most likely NumPy or Python has balked at a stand-in.
        if isinstance(path.error, TypeError | AttributeError) and not path.obstacle:
            line = _user_code.raised_at(path.error, quoted=True)
            path.obstacle = f"it raises {path.error_text} when it is traced\n  {line}"
    return explored


def _check_path(body: Body, node: Call, path: Path, result_types: list[int]) -> None:
    """Leaves the path with the program to ship, or with an obstacle."""
    traced: _Traced = path.result
    table = terms.Table()
    taken = table.add(terms.all_of([path.condition(), *dict.fromkeys(path.limits)]))
    for step in traced.program.steps:  # Sizes near their constants make good samples.
        for size in step.sizes:
            table.add(size)
    plan = SamplePlan(
        samples.points(node.open_sizes, table.constants()),
        path.zeros,
        traced.all_steps,
        lambda sizes: bool((values := table.evaluate(sizes)) and values[taken]),
    )
    narrowed = narrowing.narrowed(traced.program, result_types)
    try:
        chosen = check.Check(body, node, traced.program, narrowed).choose(plan)
        traced.program = formulas.expanded(chosen)
    except check.TraceMismatchError as disagreement:
        path.obstacle = str(disagreement)


def trace(body: Body, node: Call, result_types: list[int]) -> TraceAnswer:
    # A blank array of a fixed size is best a constant, unless traced values are written into it.
    explored = _explore(body, node, ())
    if any(path.obstacle for path in explored):
        explored = _explore(body, node, _BLANKS)
    with (
        contextlib.redirect_stdout(io.StringIO()),
        warnings.catch_warnings(),
        np.errstate(all="ignore"),
    ):
        warnings.simplefilter("ignore")
        for path in explored:
            if path.result is not None and path.result.program.results and not path.obstacle:
                _check_path(body, node, path, result_types)
    table = terms.Table()

    def encode(traced: _Traced) -> GivesSteps:
        branches = "\n  ".join(dict.fromkeys(traced.branches))
        return program.encode(traced.program, table, branches)

    return _outcomes.reply(table, _outcomes.encode(explored, table, encode))
