"""Makes the function for an op.

Each is compiled from a line of source, as dataclasses do. So it has a real signature, and Python
itself binds the arguments, many times faster than inspect would.
"""

from __future__ import annotations

import sys
from collections import namedtuple
from collections.abc import Callable, Sequence
from typing import Any

from ge import _bridge
from ge._arguments import expect_index
from ge.es import _schema
from ge.es._schema import DYNAMIC, OPTIONAL, Schema, count_name, identifier
from ge.es.graph_builder import ABSENT, GraphBuilder, TensorHolder, call
from ge.graph import Graph


def _body(schema: Schema) -> str:
    def listed(items: Sequence[str]) -> str:
        return "(" + "".join(f"{item}, " for item in items) + ")"

    def operand(name: str, arity: int) -> str:
        return f"_ge_absent if {name} is None else {name}" if arity == OPTIONAL else name

    inputs = listed([operand(identifier(name), arity) for name, arity in schema.inputs])
    attrs = ", ".join(f"{attr[0]!r}: {schema.attr_parameter(attr[0])}" for attr in schema.attrs)
    arguments = f"{inputs}, {{{attrs}}}, owner_builder"
    has_lists = any(arity == DYNAMIC for _, arity in schema.inputs + schema.outputs)
    if len(schema.outputs) == 1 and not has_lists and not schema.subgraphs:
        return f"_ge_call({schema.op_type!r}, {arguments})"
    counts = listed(
        [count_name(name) if arity == DYNAMIC else "1" for name, arity in schema.outputs]
    )
    return f"_ge_general({arguments}, {counts}, {listed([*map(identifier, schema.subgraphs)])})"


class _GeneralCall:
    """For an op with lists among its ports, several outputs or subgraphs."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        fields = [identifier(name) for name, _ in schema.outputs]
        self._result: Any = namedtuple(f"{identifier(schema.op_type)}Output", fields, rename=True)  # type: ignore[misc]

    def __call__(
        self,
        inputs: Sequence[Any],
        attrs: dict[str, Any],
        builder: GraphBuilder | None,
        counts: Sequence[int],
        subgraphs: Sequence[Graph],
    ) -> Any:
        schema = self._schema
        groups = [
            self._operands(*port, given) for port, given in zip(schema.inputs, inputs, strict=True)
        ]
        counts = [expect_index(count, "a count of outputs") for count in counts]
        lists = [
            group for group, port in zip(groups, schema.inputs, strict=True) if port[1] == DYNAMIC
        ]
        if len(lists) > 1:
            attrs[_bridge.INPUT_COUNTS] = [len(group) for group in groups]
        elif lists and "N" in attrs and not schema.custom:
            attrs["N"] = len(lists[0])
        if sum(arity == DYNAMIC for _, arity in schema.outputs) > 1:
            attrs[_bridge.OUTPUT_COUNTS] = counts
        operands = [operand for group in groups for operand in group]
        first = call(schema.op_type, operands, attrs, builder, sum(counts), subgraphs)
        return self._outputs(first, counts)

    def _operands(self, name: str, arity: int, given: Any) -> Sequence[object]:
        if arity != DYNAMIC:
            return [given]
        if not isinstance(given, list | tuple):
            raise TypeError(f"the input '{name}' of {self._schema.op_type} must be a list")
        return given

    def _outputs(self, first: TensorHolder, counts: Sequence[int]) -> Any:
        """With no outputs, the holder only names the node, for a control dependency."""
        node = first._port[0]
        holders = (TensorHolder(first._builder, (node, port)) for port in range(sum(counts)))
        results = [
            [next(holders) for _ in range(count)] if arity == DYNAMIC else next(holders)
            for (_, arity), count in zip(self._schema.outputs, counts, strict=True)
        ]
        if len(results) > 1:
            return self._result(*results)
        return results[0] if results else first


def make_function(schema: Schema, module: str) -> Callable[..., Any]:
    name = identifier(schema.op_type)
    body = _body(schema)
    names: dict[str, Any] = {
        "__name__": module,
        "_ge_absent": ABSENT,
        "_ge_call": call,
        "_ge_defaults": {parameter.name: parameter.default for parameter in schema.parameters()},
        "_ge_general": _GeneralCall(schema) if body.startswith("_ge_general") else None,
    }
    source = f"def {name}({schema.signature(for_stub=False)}): return {body}"
    exec(compile(source, f"<ge.es {name}>", "exec"), names)
    function: Callable[..., Any] = names[name]
    function.__doc__ = schema.doc
    return function


def module_hooks(
    module: str, built_in: bool
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's __getattr__ and __dir__. It finds any op, but may list only the custom ones."""
    # A custom op may be unloaded, and come back with another signature.
    custom_functions: dict[str, tuple[Schema, Callable[..., Any]]] = {}

    def names() -> list[str]:
        return (_schema.op_names(custom=False) if built_in else []) + _schema.op_names(custom=True)

    def find(name: str) -> Any:
        if name == "__all__":
            return names()
        schema = _schema.find_schema(name)
        if schema is None:
            raise AttributeError(f"there is no op '{name}'", name=name, obj=sys.modules[module])
        if not schema.custom:
            return vars(sys.modules[module]).setdefault(name, make_function(schema, module))
        if name not in custom_functions or custom_functions[name][0] != schema:
            custom_functions[name] = schema, make_function(schema, module)
        return custom_functions[name][1]

    return find, names
