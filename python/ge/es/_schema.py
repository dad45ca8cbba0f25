"""An op's definition, as the signature of its function."""

from __future__ import annotations

import keyword
import re
from typing import Any, NamedTuple

from ge import _bridge

REQUIRED, OPTIONAL, DYNAMIC = range(3)

# A builder makes these itself.
_NOT_CALLABLE = ("Data", "NetOutput")

_ANNOTATIONS = {
    "int": "int",
    "float": "float",
    "bool": "bool",
    "string": "str",
    "data type": "DataType",
    "tensor": "Tensor",
}


class Parameter(NamedTuple):
    name: str
    annotation: str
    has_default: bool = False
    default: Any = None


class Schema(NamedTuple):
    op_type: str
    doc: str
    inputs: list[tuple[str, int]]  # With their arities.
    outputs: list[tuple[str, int]]
    attrs: list[tuple[str, str, Any, bool]]  # Name, type, default, and whether it may be absent.
    subgraphs: list[str]
    custom: bool

    def parameters(self) -> list[Parameter]:
        """Inputs, counts of dynamic outputs, subgraphs, then attributes."""
        kinds = {REQUIRED: "Operand", OPTIONAL: "Operand | None", DYNAMIC: "Sequence[Operand]"}
        found = [
            Parameter(identifier(name), kinds[arity], arity == OPTIONAL)
            for name, arity in self.inputs
        ]
        found += [
            Parameter(count_name(name), "int") for name, arity in self.outputs if arity == DYNAMIC
        ]
        found += [Parameter(identifier(name), "Graph") for name in self.subgraphs]
        for name, kind, default, may_be_absent in self.attrs:
            annotation = _annotation(kind) + (" | None" if may_be_absent else "")
            has_default = may_be_absent or default is not None
            found.append(Parameter(self.attr_parameter(name), annotation, has_default, default))
        return found

    def signature(self, for_stub: bool) -> str:
        """What is required but follows an optional input is checked when the node is added."""
        spelled = []
        defaulted = False
        for name, annotation, has_default, _ in self.parameters():
            defaulted = defaulted or has_default
            default = " = ..." if for_stub else f"=_ge_defaults[{name!r}]"
            spelled.append((f"{name}: {annotation}" if for_stub else name) + default * defaulted)
        builder = "owner_builder: GraphBuilder | None" if for_stub else "owner_builder"
        return ", ".join(
            [*spelled, "*", f"{builder} = None"] if self.inputs else [builder, *spelled]
        )

    def attr_parameter(self, name: str) -> str:
        return identifier(name) + ("_" if name in dict(self.inputs) else "")


def find_schema(op_type: str) -> Schema | None:
    fields = None if op_type in _NOT_CALLABLE else _bridge.op_schema(op_type)
    return fields and Schema(op_type, *fields)


def op_names(custom: bool) -> list[str]:
    return [name for name in _bridge.op_names(custom) if name not in _NOT_CALLABLE]


def identifier(name: str) -> str:
    """Names end up in source code, so nothing but an identifier may come out of here."""
    plain = re.sub(r"\W|^(?=\d)|^$", "_", name, flags=re.ASCII)
    return plain + "_" if keyword.iskeyword(plain) else plain


def count_name(output: str) -> str:
    return identifier(f"{output}_num")


def _annotation(kind: str) -> str:
    if kind.startswith("list of "):
        return f"Sequence[{_annotation(kind.removeprefix('list of '))}]"
    return _ANNOTATIONS[kind]
