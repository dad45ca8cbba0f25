"""OrtValue: a tensor in the host's memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

from ge.onnxruntime import _types
from ge.onnxruntime._errors import refuse, refused

if TYPE_CHECKING:
    from numpy.typing import NDArray


def require_host(device_type: str) -> None:
    if device_type != "cpu":
        refuse(f"tensors in the memory of '{device_type}'", "use 'cpu', or ge.rt2's run_on_device")


def array_at(address: int, element_type: Any, shape: Sequence[int]) -> NDArray[Any]:
    """A view of memory that the caller owns."""
    dtype, dims = _types.dtype_of(element_type), tuple(map(int, shape))
    if min(dims, default=0) < 0:
        raise ValueError(f"the shape {list(dims)} has a negative size")
    if math.prod(dims) == 0:
        return np.empty(dims, dtype)
    if not address:
        raise ValueError(f"buffer_ptr is null, for a tensor of the shape {list(dims)}")
    layout = {"data": (address, False), "shape": dims, "typestr": dtype.str, "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=layout)).view(dtype)


class OrtValue:
    """It shares the memory of the array that it is made from."""

    def __init__(self, array: NDArray[Any], /) -> None:
        if isinstance(array, list):
            refuse("an OrtValue of a sequence", "call run, which returns a list")
        _types.number_of(array.dtype)
        self._array = array

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        require_host(device_type)
        return cls(np.asarray(numpy_obj, order="C"))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], onnx_element_type: int
    ) -> OrtValue:
        """Takes the same bytes for another type of that width."""
        dtype = _types.dtype_of(onnx_element_type)
        if dtype.itemsize != data.itemsize:
            raise ValueError(f"an element of {data.dtype} is not as wide as one of {dtype}")
        return cls(np.asarray(data, order="C").view(dtype))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        require_host(device_type)
        return cls(np.zeros(shape, _types.dtype_of(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        if data.__dlpack_device__()[0] != 1:
            require_host("a GPU")
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> NDArray[Any]:
        return self._array.view()

    def update_inplace(self, data: NDArray[Any] | OrtValue) -> None:
        array = np.asarray(data)
        if (array.dtype, array.size) != (self._array.dtype, self._array.size):
            raise RuntimeError(
                f"expected {self._array.size} elements of {self._array.dtype}, "
                f"but got {array.size} of {array.dtype}"
            )
        self._array[...] = array.reshape(self._array.shape)

    def data_ptr(self) -> int:
        return self._array.ctypes.data

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._array.shape)

    def element_type(self) -> int:
        return _types.number_of(self._array.dtype)

    def data_type(self) -> str:
        return _types.text_of(self.element_type())

    def tensor_size_in_bytes(self) -> int:
        return self._array.nbytes

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self._array, dtype) if copy else np.asarray(self._array, dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array.__dlpack_device__()

    as_sparse_tensor = refused("sparse tensors", "use dense ones")
    ort_value_from_sparse_tensor = staticmethod(as_sparse_tensor)
