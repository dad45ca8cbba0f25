"""The types that the attributes of a custom op can have, named as Python annotates them."""

from __future__ import annotations

import typing
from typing import Any

from ge.graph.tensor import Tensor
from ge.graph.types import DataType

_SCALARS: dict[str, type] = {
    "int": int,
    "float": float,
    "bool": bool,
    "str": str,
    "DataType": DataType,
    "Tensor": Tensor,
}
TYPES = (
    *_SCALARS,
    *(f"List[{item}]" for item in ("int", "float", "bool", "str", "DataType", "List[int]")),
)


def item_type_of(type_name: str) -> str | None:
    return type_name[len("List[") : -1] if type_name.startswith("List[") else None


def type_named_by(annotation: Any) -> str | None:
    """One of TYPES, or None if the annotation is no attribute type."""
    if typing.get_origin(annotation) is list and len(typing.get_args(annotation)) == 1:
        name = f"List[{type_named_by(typing.get_args(annotation)[0])}]"
        return name if name in TYPES else None
    return next((name for name, cls in _SCALARS.items() if annotation is cls), None)


def has_type(value: Any, type_name: str) -> bool:
    """Exactly: True is no int, and 1 no float."""
    if item_type := item_type_of(type_name):
        return type(value) is list and all(has_type(item, item_type) for item in value)
    if type(value) is int:
        return type_name == "int" and -(2**63) <= value < 2**63
    return type(value) is _SCALARS[type_name]


def type_of(value: Any) -> str:
    for name in TYPES:
        if has_type(value, name):
            return name
    raise TypeError(f"an attribute must be one of {', '.join(TYPES)}, not {value!r}")
