"""Between a tensor's elements and Python's lists or NumPy's arrays."""

from __future__ import annotations

import array
import importlib
import math
from typing import TYPE_CHECKING, Any

from ge import _bridge
from ge.graph.types import NUMPY_NAMES, DataType

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


def is_array(data: object) -> bool:
    """Tells without importing NumPy, which takes longer than most compiles."""
    return hasattr(data, "__array_interface__")


def numpy_name(data_type: DataType) -> str:
    if data_type not in NUMPY_NAMES:
        raise ValueError(f"a tensor cannot be {data_type.name}; use a float, integer or bool type")
    return NUMPY_NAMES[data_type]


def flatten(data: object) -> tuple[list[Any], list[int]]:
    """The numbers in nested lists, and the shape that the lists have."""
    level: list[Any] = [data]
    shape = []
    while level and isinstance(level[0], list | tuple | range):
        size = len(level[0])
        if any(not isinstance(row, list | tuple | range) or len(row) != size for row in level):
            raise ValueError("the rows of a tensor must have one length")
        shape.append(size)
        level = [item for row in level for item in row]
    return level, shape


def from_numbers(numbers: list[Any], data_type: DataType, shape: list[int]) -> _bridge.Tensor:
    require_count(len(numbers), shape)
    name = numpy_name(data_type)
    floats = array.array("d", numbers)  # Also refuses what is no number.
    if "float" in name or name == "bool":
        values = floats if "float" in name else [int(value != 0) for value in floats]
        return _bridge.Tensor.from_values(data_type, shape, values)
    span = 1 << int(name.removeprefix("u").removeprefix("int"))
    lowest = 0 if name.startswith("u") else -span // 2
    for number in numbers:
        if not lowest <= number < lowest + span or number != int(number):
            raise ValueError(f"{number} cannot be stored as {data_type.name}")
    signed = [int(number) - (2**64 if number >= 2**63 else 0) for number in numbers]
    return _bridge.Tensor.from_values(data_type, shape, signed)


def require_count(count: int, shape: list[int]) -> None:
    if any(size < 0 for size in shape) or count != math.prod(shape):
        raise ValueError(f"{count} values do not make a tensor of shape {shape}")


def to_numbers(tensor: _bridge.Tensor) -> list[Any]:
    if tensor.dtype() == DataType.DT_BOOL:
        return [value != 0 for value in tensor.values()]
    if tensor.dtype() == DataType.DT_UINT64:
        return [value % 2**64 for value in tensor.values()]
    return tensor.values()


def nest(numbers: list[Any], shape: list[int]) -> Any:
    for axis in reversed(range(len(shape))):
        size, rows = shape[axis], math.prod(shape[:axis])
        numbers = [numbers[row * size : (row + 1) * size] for row in range(rows)]
    return numbers[0]


def numpy_dtype(data_type: DataType) -> np.dtype[Any]:
    import numpy as np

    if data_type == DataType.DT_BF16:
        importlib.import_module("ml_dtypes")  # It teaches NumPy this type.
    return np.dtype(numpy_name(data_type))


def from_array(data: Any, data_type: DataType | None, shape: list[int] | None) -> _bridge.Tensor:
    """Copies, since the array can still be written to."""
    import numpy as np

    given = np.asarray(data)
    if data_type is None:
        data_type = next((t for t, name in NUMPY_NAMES.items() if name == given.dtype.name), None)
    if data_type is None:
        raise TypeError(f"a tensor cannot be {given.dtype}; use a float, integer or bool type")
    shape = list(given.shape) if shape is None else shape
    require_count(given.size, shape)
    dense = given.astype(numpy_dtype(data_type), order="C", copy=False).ravel()
    return _bridge.Tensor.from_buffer(data_type, shape, dense.view(np.uint8).data)


def to_array(tensor: _bridge.Tensor) -> NDArray[Any]:
    import numpy as np

    tensor.confirm()
    return np.frombuffer(memoryview(tensor), numpy_dtype(DataType(tensor.dtype()))).reshape(
        tensor.shape()
    )
