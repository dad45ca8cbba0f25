"""The type of a tensor. These are copies: a change reaches a node through update_*_desc."""

from __future__ import annotations

import math
from collections.abc import Iterable

from ge._arguments import expect_ints, expect_member
from ge.graph.types import DataType, Format

UNKNOWN_RANK = -2


class Shape(list[int]):
    """Sizes. -1 is an open size, and [-2] an unknown rank."""

    def __init__(self, dims: Iterable[int] | None = None) -> None:
        super().__init__(() if dims is None else expect_ints(dims))
        if any(size < -1 for size in self) and self != [UNKNOWN_RANK]:
            raise ValueError(f"{self} is no shape: an open size is -1, and an unknown rank [-2]")

    def is_unknown_shape(self) -> bool:
        return any(size < 0 for size in self)

    def get_shape_size(self) -> int:
        """The number of elements, but -1 if that is unknown and, as in GE, 0 for a scalar."""
        if self.is_unknown_shape():
            return -1
        return math.prod(self) if self else 0


class TensorDesc:
    __slots__ = ("_data_type", "_format", "_origin_format", "_origin_shape", "_shape")

    def __init__(
        self,
        shape: Iterable[int] | None = None,
        format: Format = Format.FORMAT_ND,
        data_type: DataType = DataType.DT_FLOAT,
    ) -> None:
        self._shape = self._origin_shape = Shape(shape)
        self._format = self._origin_format = expect_member(format, Format, "format")
        self._data_type = expect_member(data_type, DataType, "data_type")

    def get_shape(self) -> Shape:
        return Shape(self._shape)

    def get_origin_shape(self) -> Shape:
        return Shape(self._origin_shape)

    def get_format(self) -> Format:
        return self._format

    def get_origin_format(self) -> Format:
        return self._origin_format

    def get_data_type(self) -> DataType:
        return self._data_type

    @property
    def shape(self) -> Shape:
        return self.get_shape()

    @property
    def origin_shape(self) -> Shape:
        return self.get_origin_shape()

    @property
    def format(self) -> Format:
        return self._format

    @property
    def origin_format(self) -> Format:
        return self._origin_format

    @property
    def data_type(self) -> DataType:
        return self._data_type

    def set_shape(self, shape: Iterable[int]) -> TensorDesc:
        self._shape = Shape(shape)
        return self

    def set_origin_shape(self, shape: Iterable[int]) -> TensorDesc:
        self._origin_shape = Shape(shape)
        return self

    def set_format(self, format: Format) -> TensorDesc:
        self._format = expect_member(format, Format, "format")
        return self

    def set_origin_format(self, format: Format) -> TensorDesc:
        self._origin_format = expect_member(format, Format, "format")
        return self

    def set_data_type(self, data_type: DataType) -> TensorDesc:
        self._data_type = expect_member(data_type, DataType, "data_type")
        return self

    def __repr__(self) -> str:
        return f"TensorDesc({self._shape}, {self._format.name}, {self._data_type.name})"
