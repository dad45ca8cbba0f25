"""Tensors. Their elements stay in the host's memory, where a model on any device reads them."""

from __future__ import annotations

import enum
import importlib
from typing import Any

import acl
import numpy as np
from numpy.typing import DTypeLike, NDArray

from aclruntime._status import value_of

Array = NDArray[Any]
_HOST = -1


class dtype(enum.IntEnum):
    """ACL's numbers under NumPy's names."""

    float32 = 0
    float16 = 1
    int8 = 2
    int32 = 3
    uint8 = 4
    int16 = 6
    uint16 = 7
    uint32 = 8
    int64 = 9
    uint64 = 10
    float64 = 11
    double = 11
    bool = 12
    bfloat16 = 27

    def __str__(self) -> str:
        return f"dtype.{self.name}"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    def to_numpy(self) -> np.dtype[Any]:
        if self is dtype.bfloat16:
            try:
                importlib.import_module("ml_dtypes")
            except ImportError:
                raise RuntimeError(
                    "NumPy needs ml_dtypes for bfloat16: pip install ml_dtypes"
                ) from None
        return np.dtype(self.name)


class Tensor:
    """A copy of an array. `np.array(tensor)` gives the elements back."""

    __slots__ = ("_array", "device")

    def __init__(self, array: object) -> None:
        self._array: Array = np.array(as_array(array), order="C")
        self.device = _HOST

    @classmethod
    def _holding(cls, array: Array, device: int) -> Tensor:
        tensor = object.__new__(cls)
        tensor._array = array
        tensor.device = device
        return tensor

    @property
    def shape(self) -> list[int]:
        return list(self._array.shape)

    @property
    def dtype(self) -> _DataType:
        return dtype[self._array.dtype.name]

    def to_device(self, device: int) -> None:
        count = value_of(acl.rt.get_device_count())
        if not 0 <= device < count:
            raise RuntimeError(f"there is no device {device}; the last is {count - 1}")
        self.device = device

    def to_host(self) -> None:
        self.device = _HOST

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __repr__(self) -> str:
        return f"<Tensor shape={self.shape} dtype={self._array.dtype} device={self.device}>"


_DataType = dtype


class BaseTensor:
    """Bytes of the host's memory, which the caller keeps alive."""

    def __init__(self, address: int, size: int) -> None:
        self._array = acl.util.ptr_to_numpy(address, (size,), np.dtype(np.uint8).num)


def as_array(value: Any) -> Array:
    """Without a copy, where there can be none."""
    if isinstance(value, Tensor | BaseTensor):
        return value._array
    if hasattr(value, "detach"):  # PyTorch's.
        value = value.detach().cpu()
    if isinstance(value, bytes):
        return np.frombuffer(value, np.uint8)
    return np.asarray(value)
