"""Attribute types, and their values as JSON."""

from __future__ import annotations

import typing
from collections.abc import Callable
from typing import Any

from ge._op_messages import Attr, TensorValue
from ge.graph import Tensor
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


def _item_type(type_name: str) -> str | None:
    return type_name[len("List[") : -1] if type_name.startswith("List[") else None


def type_named_by(annotation: Any) -> str | None:
    """One of TYPES, or None if the annotation is no attribute type."""
    if typing.get_origin(annotation) is list and len(typing.get_args(annotation)) == 1:
        name = f"List[{type_named_by(typing.get_args(annotation)[0])}]"
        return name if name in TYPES else None
    return next((name for name, cls in _SCALARS.items() if annotation is cls), None)


def has_type(value: Any, type_name: str) -> bool:
    """Exactly: True is no int, and 1 no float."""
    if item_type := _item_type(type_name):
        return type(value) is list and all(has_type(item, item_type) for item in value)
    if type(value) is int:
        return type_name == "int" and -(2**63) <= value < 2**63
    return type(value) is _SCALARS[type_name]


def type_of(value: Any) -> str:
    for name in TYPES:
        if has_type(value, name):
            return name
    raise TypeError(f"an attribute must be one of {', '.join(TYPES)}, not {value!r}")


def _encode_tensor(tensor: Tensor) -> TensorValue:
    data = bytes(memoryview(tensor._native))
    return {"dtype": int(tensor.data_type), "dims": list(tensor.shape), "hex": data.hex()}


def _decode_tensor(encoded: TensorValue) -> Tensor:
    from ge import _bridge

    data = bytes.fromhex(encoded["hex"])
    return Tensor._wrap(_bridge.Tensor.from_buffer(encoded["dtype"], encoded["dims"], data))


# Floats travel as text, since JSON has no infinity and no NaN.
_ENCODERS: dict[str, Callable[[Any], Any]] = {
    "float": repr,
    "DataType": int,
    "Tensor": _encode_tensor,
}
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "float": float,
    "DataType": DataType,
    "Tensor": _decode_tensor,
}


def _convert(converters: dict[str, Callable[[Any], Any]], type_name: str, value: Any) -> Any:
    if item_type := _item_type(type_name):
        return [_convert(converters, item_type, item) for item in value]
    return converters[type_name](value) if type_name in converters else value


def encode(value: Any, type_name: str | None = None) -> Attr:
    type_name = type_name or type_of(value)
    return type_name, _convert(_ENCODERS, type_name, value)


def decode(encoded: Attr) -> Any:
    return _convert(_DECODERS, *encoded)


def decode_all(attributes: dict[str, Attr]) -> dict[str, Any]:
    return {name: decode(encoded) for name, encoded in attributes.items()}
