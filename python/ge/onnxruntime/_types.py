"""Element types, by NumPy's names, ONNX's numbers and ONNX Runtime's texts."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from ge.onnxruntime._errors import refuse
from ge.rt2 import _dtype_named

_NAMES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    16: "bfloat16",
}
_NUMBERS = {name: number for number, name in _NAMES.items()}
_SPELLINGS = {"float32": "float", "float64": "double"}


def _refuse_type(element_type: object) -> Any:
    refuse(f"tensors of the type {element_type}", "use numbers of 8 bits or more, or bools")


@cache
def dtype_of(element_type: Any) -> np.dtype[Any]:
    """Takes ONNX's number, or whatever NumPy takes."""
    if isinstance(element_type, int):
        return _dtype_named(_NAMES.get(element_type) or _refuse_type(element_type))
    return dtype_of(number_of(np.dtype(element_type)))


@cache
def number_of(dtype: np.dtype[Any]) -> int:
    return _NUMBERS.get(dtype.name) or _refuse_type(dtype)


def text_of(number: int) -> str:
    """Such as "tensor(float)"."""
    name = _NAMES.get(number, "undefined")
    return f"tensor({_SPELLINGS.get(name, name)})"


@cache
def dtype_of_text(text: str) -> np.dtype[Any]:
    for number in _NAMES:
        if text_of(number) == text:
            return dtype_of(number)
    raise ValueError(f"'{text}' is no type of tensor that ge.onnxruntime has")
