"""Calls `infer_meta`, or traces it into a shape program when sizes are open."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Sequence
from typing import Any

from ge import _user_code
from ge._op_messages import EndingKind, GivesTypes, OutputType, TraceAnswer, TracedPath
from ge.custom_op import _outcomes
from ge.custom_op._call import Call, dims_of, flatten, map_ports
from ge.custom_op._outcomes import MalformedResultError
from ge.custom_op._prototype import DYNAMIC, Port, PythonOp
from ge.custom_op._symbolic import numbers, paths, samples, standins, terms
from ge.custom_op._symbolic.paths import Path
from ge.graph.types import DataType
from ge.runtime import TensorDesc

_Outputs = list[list[OutputType]]  # For each port. While a function is traced, dims are terms.


def call(op: PythonOp, node: Call, sizes: Sequence[Any] = ()) -> _Outputs:
    inputs = map_ports(lambda x: TensorDesc(dims_of(x, sizes), DataType(x["dtype"])), node.inputs)
    lent = [desc for desc in flatten(inputs) if desc is not None]
    try:
        return _read_result(op.definition(*inputs, **node.attrs()), op.prototype.outputs)
    finally:
        for desc in lent:
            desc._expire()


def _kind_of(value: Any) -> str:
    cls = value.__class__
    return (
        "None" if value is None else f"a {cls.__module__}.{cls.__name__}".replace("builtins.", "")
    )


def _read_result(result: Any, ports: list[Port]) -> _Outputs:
    if not ports:
        if result is not None:
            raise MalformedResultError(f"it must return None, but returned {_kind_of(result)}")
        return []
    if ports[0].name == "y":
        return [_read_output(result, ports[0], "its result")]
    if not isinstance(result, tuple) or len(result) != len(ports):
        found = f"one of {len(result)}" if isinstance(result, tuple) else _kind_of(result)
        raise MalformedResultError(f"it must return a tuple of {len(ports)}, but returned {found}")
    return [_read_output(result[i], port, f"output {i}") for i, port in enumerate(ports)]


def _read_output(value: Any, port: Port, what: str) -> list[OutputType]:
    if port.arity != DYNAMIC:
        return [_read_desc(value, what)]
    if not isinstance(value, list):
        raise MalformedResultError(f"{what} must be a list of TensorDesc, but is {_kind_of(value)}")
    return [_read_desc(item, f"item {i} of {what}") for i, item in enumerate(value)]


def _read_desc(value: Any, what: str) -> OutputType:
    if not isinstance(value, TensorDesc):
        raise MalformedResultError(
            f"{what} must be a ge.runtime.TensorDesc, but is {_kind_of(value)}"
        )
    dims: list[Any] = [numbers.unwrap(dim) for dim in value.shape.origin_shape]
    return {"dtype": int(value.data_type), "dims": dims}


def _with_dims(outputs: _Outputs, convert: Callable[[Any], int]) -> _Outputs:
    return [[y | {"dims": [*map(convert, y["dims"])]} for y in port] for port in outputs]


def _encode(explored: list[Path], table: terms.Table) -> list[TracedPath]:
    def ending(outputs: _Outputs) -> GivesTypes:
        return {"kind": EndingKind.TYPES, "outputs": _with_dims(outputs, table.add)}

    return _outcomes.encode(explored, table, ending)


def _plain_path(op: PythonOp, node: Call, sizes: Sequence[int]) -> Path:
    path = Path([])
    path.run(lambda: call(op, node, sizes))
    return path


def tabulate(op: PythonOp, node: Call, cases: list[list[int]]) -> TraceAnswer:
    """One plain call for each case, which gives a value for each open size."""
    explored = []
    for sizes in cases:
        path = _plain_path(op, node, sizes)
        path.answers = [(terms.equal(terms.size(i), size), True) for i, size in enumerate(sizes)]
        explored.append(path)
    table = terms.Table()
    return _outcomes.reply(table, _encode(explored, table))


def trace(op: PythonOp, node: Call) -> TraceAnswer:
    if not node.open_sizes:
        return tabulate(op, node, [[]])
    sizes = [numbers.SymInt(terms.size(i)) for i in range(node.open_sizes)]
    with standins.installed(op.definition, standins.FOR_SIZES):
        explored = paths.explore(lambda: call(op, node, sizes))
    table = terms.Table()
    encoded = _encode(explored, table)
    with contextlib.redirect_stdout(io.StringIO()):
        disagreement = _compare_with_plain_calls(op, node, explored, encoded, table)
    return _outcomes.refusal(disagreement) if disagreement else _outcomes.reply(table, encoded)


def _compare_with_plain_calls(
    op: PythonOp, node: Call, explored: list[Path], encoded: list[TracedPath], table: terms.Table
) -> str | None:
    confirmed = set()
    points = samples.points(node.open_sizes, table.constants())
    fitted = [sizes for path in explored for sizes in samples.fitted(points[-4:], path.zeros)]
    for sizes in dict.fromkeys(points + fitted):
        values = table.evaluate(sizes)
        if values is None or (number := _outcomes.taken_path(encoded, values)) is None:
            continue
        traced, plain = explored[number], _plain_path(op, node, sizes)
        ending = encoded[number]["ending"]
        rows = ending["outputs"] if ending["kind"] is EndingKind.TYPES else []
        outputs = _with_dims(rows, values.__getitem__)
        if type(plain.error) is not type(traced.error) or outputs != (plain.result or []):
            line = traced.error and _user_code.raised_at(traced.error, quoted=True)
            return (
                f"for the shapes {node.shapes_text(sizes)} a plain call gives "
                f"{_ending_text(plain, plain.result)}, but the trace gives "
                f"{_ending_text(traced, outputs)}\n  {line or op.where}"
            )
        confirmed.add(number)
    for number, path in enumerate(explored):
        # Python may raise these only because it was given no real int.
        if number not in confirmed and isinstance(path.error, TypeError | AttributeError):
            line = _user_code.raised_at(path.error, quoted=True)
            reason = f"it raises {type(path.error).__name__} for an open size\n  {line}"
            encoded[number] = _outcomes.untraceable(encoded[number]["when"], reason)
    return None


def _ending_text(path: Path, outputs: _Outputs) -> str:
    if path.error is not None:
        return f"a {type(path.error).__name__}"
    return ", ".join(str(desc["dims"]) for port in outputs for desc in port)


def outline(op: PythonOp, node: Call) -> TraceAnswer:
    """For a function that will be called at run time: the types, with -1 for what may vary.

    As in GE, it is called with -1 for each open size. Not every function expects that, so a size
    counts as fixed only if some plain calls agree on it.
    """
    axes = range(node.open_sizes)
    cases = [[2**power + i * apart for i in axes] for power in range(17) for apart in (0, 1)]
    cases += [[2**power + 1 for _ in axes] for power in range(17)] + [[-1 for _ in axes]]
    with contextlib.redirect_stdout(io.StringIO()):
        tried = [_plain_path(op, node, sizes) for sizes in cases]
    results: list[_Outputs] = [path.result for path in tried if path.result is not None]
    unknown = tried[-1]
    if results:
        first, *others = ([y for port in result for y in port] for result in results)
        for i, desc in enumerate(first):
            for axis, dim in enumerate(desc["dims"]):
                found = (other[i]["dims"][axis : axis + 1] for other in others if i < len(other))
                if unknown.result is None or any(sizes != [dim] for sizes in found):
                    desc["dims"][axis] = -1
        unknown = Path([])
        unknown.result = results[0]
    table = terms.Table()
    return _outcomes.reply(table, _encode([unknown], table))
