"""Writes the type stubs of the built-in ops' functions. The build runs it."""

import sys
from pathlib import Path

from ge.es._schema import DYNAMIC, Schema, find_schema, identifier, op_names

_HEADER = '''"""Generated from the definitions of the ops."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from numpy.typing import NDArray

from ge.es import GraphBuilder, TensorHolder
from ge.graph import DataType, Graph, Tensor

Operand: TypeAlias = TensorHolder | Tensor | NDArray[Any] | float | Sequence[Any]
'''


def _stub(schema: Schema) -> str:
    outputs = {
        identifier(name): "list[TensorHolder]" if arity == DYNAMIC else "TensorHolder"
        for name, arity in schema.outputs
    }
    lines = []
    result = next(iter(outputs.values()), "TensorHolder")
    if len(outputs) > 1:
        result = f"{schema.op_type}Output"
        lines += [
            f"class {result}(NamedTuple):",
            *(f"    {k}: {v}" for k, v in outputs.items()),
            "",
        ]
    signature = schema.signature(for_stub=True)
    lines += [f"def {schema.op_type}({signature}) -> {result}:", f"    {schema.doc!r}"]
    return "\n".join(lines)


def stubs() -> str:
    names = op_names(custom=False)
    schemas = filter(None, map(find_schema, names))
    return "\n\n".join([_HEADER, f"__all__ = {names}", *map(_stub, schemas)]) + "\n"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(stubs(), encoding="utf-8")
