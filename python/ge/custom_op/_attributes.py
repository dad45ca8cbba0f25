"""The values of attributes as JSON."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ge import _bridge
from ge._op_messages import Attr, TensorValue
from ge.graph import Tensor
from ge.graph._attribute_types import item_type_of, type_of
from ge.graph.types import DataType


def _encode_tensor(tensor: Tensor) -> TensorValue:
    data = bytes(memoryview(tensor._native))
    return {"dtype": int(tensor.data_type), "dims": list(tensor.shape), "hex": data.hex()}


def _decode_tensor(encoded: TensorValue) -> Tensor:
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
    if item_type := item_type_of(type_name):
        return [_convert(converters, item_type, item) for item in value]
    return converters[type_name](value) if type_name in converters else value


def encode(value: Any, type_name: str | None = None) -> Attr:
    type_name = type_name or type_of(value)
    return type_name, _convert(_ENCODERS, type_name, value)


def decode(encoded: Attr) -> Any:
    return _convert(_DECODERS, *encoded)


def decode_all(attributes: dict[str, Attr]) -> dict[str, Any]:
    return {name: decode(encoded) for name, encoded in attributes.items()}
