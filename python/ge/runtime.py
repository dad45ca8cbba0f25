"""What a custom op's callbacks see. These classes differ from those of `ge.graph`."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from ge._borrowed import Borrowed
from ge.graph.types import DataType, Format, Placement

__all__ = [
    "ExpandDimsType",
    "Shape",
    "StorageFormat",
    "StorageShape",
    "Tensor",
    "TensorDesc",
    "TensorPlacement",
]


class TensorPlacement(IntEnum):
    """Where a tensor's memory is. The members equal those of `ge.graph.Placement`."""

    PLACEMENT_HOST = Placement.PLACEMENT_HOST.value
    PLACEMENT_DEVICE = Placement.PLACEMENT_DEVICE.value


class ExpandDimsType(int):
    """A mask of the axes that a private format adds. RT2 has no such format, so a tensor's is 0."""


_NO_EXPANSION = ExpandDimsType()

_ELEMENT_BYTES = {
    DataType.DT_BOOL: 1,
    DataType.DT_INT8: 1,
    DataType.DT_UINT8: 1,
    DataType.DT_INT16: 2,
    DataType.DT_UINT16: 2,
    DataType.DT_FLOAT16: 2,
    DataType.DT_BF16: 2,
    DataType.DT_INT32: 4,
    DataType.DT_UINT32: 4,
    DataType.DT_FLOAT: 4,
    DataType.DT_INT64: 8,
    DataType.DT_UINT64: 8,
    DataType.DT_DOUBLE: 8,
}


def _size(value: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"a size must be an int, not {value.__class__.__name__}")
    # A traced size passes for an int, and must not be asked for its value.
    return value if isinstance(value, int) else operator.index(value)


class Shape:
    """Sizes, with -1 for one that is not known."""

    def __init__(self, dims: Sequence[int] | Shape | None = None) -> None:
        if dims is not None and not isinstance(dims, list | tuple | Shape):
            raise TypeError(f"a shape must be a list of ints, not {dims.__class__.__name__}")
        self._dims = () if dims is None else tuple(_size(size) for size in dims)

    @property
    def dims(self) -> list[int]:
        return list(self._dims)

    def __len__(self) -> int:
        return len(self._dims)

    def __iter__(self) -> Iterator[int]:
        return iter(self._dims)

    def __getitem__(self, axis: int) -> int:
        return self.dims[axis]

    def __eq__(self, other: object) -> bool:
        return self._dims == other._dims if isinstance(other, Shape) else NotImplemented

    def __repr__(self) -> str:
        return f"Shape({self.dims})"


class StorageShape:
    """A shape as the model states it and as memory holds it. In RT2 the two are the same."""

    def __init__(
        self,
        origin_shape: Sequence[int] | Shape | None = None,
        storage_shape: Sequence[int] | Shape | None = None,
    ) -> None:
        self.origin_shape = Shape(origin_shape)
        self.storage_shape = self.origin_shape if storage_shape is None else Shape(storage_shape)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, StorageShape):
            return NotImplemented
        return (self.origin_shape, self.storage_shape) == (other.origin_shape, other.storage_shape)

    def __repr__(self) -> str:
        return f"StorageShape({self.origin_shape.dims})"


@dataclass(frozen=True)
class StorageFormat:
    origin_format: Format = Format.FORMAT_ND
    storage_format: Format = Format.FORMAT_ND
    expand_dims_type: ExpandDimsType = _NO_EXPANSION


_ShapeLike = StorageShape | Shape | Sequence[int] | None


class TensorDesc(Borrowed):
    """A tensor's shape and type: what `infer_meta` takes and returns. No shape means a scalar."""

    def __init__(self, shape: _ShapeLike, data_type: DataType) -> None:
        self.shape = shape
        self.data_type = data_type

    @property
    def shape(self) -> StorageShape:
        self._check_alive()
        return self._shape

    @shape.setter
    def shape(self, shape: _ShapeLike) -> None:
        self._check_alive()
        self._shape = shape if isinstance(shape, StorageShape) else StorageShape(shape)

    @property
    def data_type(self) -> DataType:
        self._check_alive()
        return self._data_type

    @data_type.setter
    def data_type(self, data_type: DataType) -> None:
        self._check_alive()
        if not isinstance(data_type, DataType):
            raise TypeError(f"data_type must be a DataType, not {data_type.__class__.__name__}")
        if data_type == DataType.DT_MAX:
            raise ValueError("DT_MAX is not a data type")
        self._data_type = data_type

    def __repr__(self) -> str:
        return f"TensorDesc({self.shape.origin_shape.dims}, {self.data_type.name})"


class Tensor(Borrowed):
    """Dense host memory that the runtime owns, lent to one call of `execute`."""

    _desc: TensorDesc
    _addr: int

    def __init__(self) -> None:
        raise TypeError("a ge.runtime.Tensor comes from the runtime; see ge.graph.Tensor")

    @classmethod
    def _at(cls, addr: int, dims: Sequence[int], data_type: DataType) -> Tensor:
        tensor = cls.__new__(cls)
        tensor._addr = addr
        tensor._desc = TensorDesc(dims, data_type)
        return tensor

    @property
    def addr(self) -> int:
        self._check_alive()
        return self._addr

    @property
    def shape(self) -> StorageShape:
        self._check_alive()
        return self._desc.shape

    @property
    def origin_shape(self) -> Shape:
        return self.shape.origin_shape

    @property
    def storage_shape(self) -> Shape:
        return self.shape.storage_shape

    @property
    def shape_size(self) -> int:
        """The number of elements."""
        return math.prod(self.storage_shape)

    @property
    def size(self) -> int:
        """The number of bytes."""
        return self.shape_size * _ELEMENT_BYTES[self.data_type]

    @property
    def data_type(self) -> DataType:
        self._check_alive()
        return self._desc.data_type

    @property
    def format(self) -> StorageFormat:
        self._check_alive()
        return StorageFormat()

    @property
    def origin_format(self) -> Format:
        return self.format.origin_format

    @property
    def storage_format(self) -> Format:
        return self.format.storage_format

    @property
    def expand_dims_type(self) -> ExpandDimsType:
        return self.format.expand_dims_type

    @property
    def placement(self) -> TensorPlacement:
        self._check_alive()
        return TensorPlacement.PLACEMENT_HOST
