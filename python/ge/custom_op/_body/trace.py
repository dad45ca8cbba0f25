"""Traces a body, then checks the trace against plain calls on sample inputs."""

from __future__ import annotations

import contextlib
import io
import math
import random
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ge import _user_code
from ge._op_host import Json
from ge.custom_op import _outcomes
from ge.custom_op._body import eager, evaluate, indexing, program, reductions  # noqa: F401
from ge.custom_op._body.array import FUNCTIONS, Array, as_array, dispatch, is_traced
from ge.custom_op._body.program import Step
from ge.custom_op._call import Call, dims_of, flatten
from ge.custom_op._implementation import Body
from ge.custom_op._symbolic import paths, samples, standins, terms
from ge.custom_op._symbolic.paths import Path

_SAMPLES = 3
_MOST_ATTEMPTS = 60
_LARGEST_SAMPLE = 2**20  # Elements, unless the fixed sizes alone make it larger.
_PATTERN_LENGTH = 4099  # A prime, so that no two rows of a usual width are alike.

_MATH_UFUNCS = {
    name: name for name in ["sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "tanh"]
}
_MATH_UFUNCS["pow"] = "power"
_BLANKS = (np.zeros, np.ones, np.empty, np.full)
_SCALAR_TYPES = (np.float16, np.float32, np.float64, np.int32, np.int64)


def _routed(real: Any, traced: Callable[..., Any], always: bool = False) -> Callable[..., Any]:
    def route(*arguments: Any, **options: Any) -> Any:
        if paths.is_tracing() and (always or is_traced([*arguments, *options.values()])):
            return dispatch(real.__name__, traced, *arguments, **options)
        return real(*arguments, **options)

    return route


def _scalar_type(real: type) -> Any:
    return standins.type_standin(real, _routed(real, lambda x: as_array(x).astype(real)))


def _on_doubles(ufunc: Any) -> Callable[..., Any]:
    return lambda *numbers: ufunc(*(as_array(number, np.float64) for number in numbers))


def _length(value: Any) -> Any:
    return value.shape[0] if isinstance(value, Array) and value.ndim else len(value)


def _standins(always_traced: Sequence[Any]) -> standins.Standins:
    of_math = {getattr(math, a): _on_doubles(getattr(np, b)) for a, b in _MATH_UFUNCS.items()}
    functions = (FUNCTIONS | of_math).items()
    return [
        *standins.FOR_SIZES,
        (len, _length),
        *((real, _scalar_type(real)) for real in _SCALAR_TYPES),
        *((real, _routed(real, traced, real in always_traced)) for real, traced in functions),
    ]


@dataclass
class _Traced:
    steps: list[Step]
    results: list[Step]
    branches: list[str]


def _trace_once(body: Body, node: Call) -> _Traced:
    path = paths.current()
    path.as_array = as_array
    sizes = [terms.size(i) for i in range(node.open_sizes)]
    ports = (port for port, desc in enumerate(flatten(node.inputs)) if desc)

    def make_input(desc: Json) -> Array:
        dtype, dims = program.numpy_type(desc["dtype"]), dims_of(desc, sizes)
        return Array(program.emit("Input", [], dtype, dims, [next(ports)], chosen_type=True))

    token = program.steps.set([])
    try:
        results = [as_array(result).step for result in eager.call(body, node, make_input)]
        return _Traced(program.needed(program.steps.get(), results), results, path.branch_lines)
    finally:
        program.steps.reset(token)


def _explore(body: Body, node: Call, always_traced: Sequence[Any]) -> list[Path]:
    with standins.installed(body.definition, _standins(always_traced)):
        explored = paths.explore(lambda: _trace_once(body, node))
    for path in explored:
        # Most likely NumPy or Python has balked at a stand-in.
        if isinstance(path.error, TypeError | AttributeError) and not path.obstacle:
            line = _user_code.raised_at(path.error, quoted=True)
            path.obstacle = f"it raises {path.error_text} when it is traced\n  {line}"
    return explored


def trace(body: Body, node: Call) -> Json:
    # A blank array of a fixed size is best a constant, unless traced values are written into it.
    explored = _explore(body, node, always_traced=())
    if any(path.obstacle for path in explored):
        explored = _explore(body, node, always_traced=_BLANKS)
    table = terms.Table()

    def encode(traced: _Traced) -> Json:
        branches = "\n  ".join(dict.fromkeys(traced.branches))
        return program.encode(traced.steps, traced.results, table) | {"branches": branches}

    encoded = _outcomes.encode(explored, table, encode)
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        disagreement = _compare_with_plain_calls(body, node, explored, encoded, table)
    return _outcomes.refusal(disagreement) if disagreement else _outcomes.reply(table, encoded)


def _sample_points(node: Call, explored: list[Path], table: terms.Table) -> list[tuple[int, ...]]:
    """Small ones first, but sizes 0 and 1 last: those would hide a mix-up of axes."""

    def elements(sizes: Sequence[int]) -> int:
        return sum(math.prod(dims_of(desc, sizes)) for desc in flatten(node.inputs) if desc)

    starts = samples.points(node.open_sizes, table.constants())
    returning = [path for path in explored if path.result is not None][:_SAMPLES]
    points = [sizes for path in returning for sizes in samples.fitted(starts, path.zeros)]
    least = min(filter(None, map(elements, points)), default=0)
    most = max(_LARGEST_SAMPLE, 16 * least)
    fitting = [sizes for sizes in dict.fromkeys(points) if elements(sizes) <= most]
    return sorted(fitting, key=lambda sizes: (min(sizes, default=0) < 3, sum(sizes)))


def _sample_input(desc: Json, sizes: Sequence[int], seed: int, most_int: int) -> Any:
    generator, dtype = random.Random(seed), program.numpy_type(desc["dtype"])
    dims = dims_of(desc, sizes)
    count = min(math.prod(dims), _PATTERN_LENGTH)
    if dtype.kind == "f":
        # Mostly positive, so that logarithms and roots leave more than NaN to compare.
        pattern = [generator.uniform(-0.5, 1.5) for _ in range(count)]
    else:
        pattern = [generator.randint(0, 1 if dtype.kind == "b" else most_int) for _ in range(count)]
    return np.resize(np.array(pattern, dtype), dims)


def _plain_call(body: Body, node: Call, sizes: Sequence[int], most_int: int = 9) -> tuple[Any, Any]:
    """The inputs and the results."""
    descs = enumerate(flatten(node.inputs))
    inputs = [desc and _sample_input(desc, sizes, seed, most_int) for seed, desc in descs]
    copies = (x.copy() for x in inputs if x is not None)
    try:
        return inputs, eager.call(body, node, lambda _: next(copies))
    except IndexError:  # The integers are indices, so smaller ones may do.
        if most_int == 0:
            raise
        return _plain_call(body, node, sizes, most_int // 4)


def _evaluate(traced: _Traced, inputs: Any, table: terms.Table, values: list[int]) -> list[Any]:
    try:
        return evaluate.run(traced.steps, traced.results, inputs, lambda x: values[table.add(x)])
    except (ValueError, IndexError):
        return []


def _agree(traced: np.ndarray[Any, Any], plain: np.ndarray[Any, Any]) -> bool:
    if traced.shape != plain.shape or traced.dtype.kind != plain.dtype.kind:
        return False
    close = traced == plain
    if traced.dtype.kind == "f":
        tolerance = 5e-2 if traced.dtype == np.float16 else 1e-3
        typical = np.median(np.abs(plain[np.isfinite(plain)])) if np.isfinite(plain).any() else 0
        close = np.isclose(traced, plain, tolerance, tolerance * typical, equal_nan=True)
    # A float32 that stands for a float64 can tip a comparison or a rounding, now and then.
    return bool(np.count_nonzero(~close) <= np.size(close) // 1000)


def _compare_with_plain_calls(
    body: Body, node: Call, explored: list[Path], encoded: list[Json], table: terms.Table
) -> str | None:
    agreed, attempts, failure = 0, 0, None
    for sizes in _sample_points(node, explored, table):
        values = table.evaluate(sizes)
        number = _outcomes.taken_path(encoded, values)
        if number is None or explored[number].error is not None:
            continue
        if agreed == _SAMPLES or attempts == _MOST_ATTEMPTS:
            break
        attempts += 1
        traced = explored[number].result
        try:
            inputs, plain = _plain_call(body, node, sizes)
        except Exception as error:  # Such as for sizes that do not broadcast.
            failure = failure or _user_code.describe(error)
            continue
        results = _evaluate(traced, inputs, table, values)
        if len(results) != len(plain) or not all(map(_agree, results, map(np.asarray, plain))):
            return f"for the shapes {node.shapes_text(sizes)} a plain call gives another result"
        agreed += any(result.size for result in results) or not node.open_sizes
    if failure and not agreed:
        return f"no plain call succeeded, so its trace cannot be checked\n  {failure}"
    return None
