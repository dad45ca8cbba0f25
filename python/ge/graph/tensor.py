"""Tensors with values: constants of a graph, and the inputs and outputs of a session."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NoReturn

from ge import _bridge
from ge._arguments import expect_ints, expect_member
from ge.error import GeError
from ge.graph import _elements
from ge.graph.tensor_desc import Shape, TensorDesc
from ge.graph.types import DataType, Format, Placement

if TYPE_CHECKING:
    from numpy.typing import NDArray

_MAX_PRINTED = 1000


def _from_file(
    path: str | os.PathLike[str], data_type: DataType, shape: list[int]
) -> _bridge.Tensor:
    with open(path, "rb") as file:
        return _bridge.Tensor.from_buffer(data_type, shape, file.read())


class Tensor:
    """`data` is a number, a flat or nested list, or a NumPy array; a file holds raw elements.

    An array keeps its type and shape unless others are given. Anything else is by default a float32
    scalar, and with no source it is zero.
    """

    __slots__ = ("_native", "_placement")

    def __init__(
        self,
        data: object = None,
        file_path: str | os.PathLike[str] | None = None,
        data_type: DataType | None = None,
        format: Format = Format.FORMAT_ND,
        shape: Iterable[int] | None = None,
        placement: Placement = Placement.PLACEMENT_HOST,
    ) -> None:
        if data is not None and file_path is not None:
            raise GeError("give a tensor either data or file_path, not both", "Tensor")
        if data_type is not None:
            data_type = expect_member(data_type, DataType, "data_type")
        sizes = None if shape is None else expect_ints(shape)
        if _elements.is_array(data):
            native = _elements.from_array(data, data_type, sizes)
        else:
            data_type, sizes = data_type or DataType.DT_FLOAT, sizes or []
            if file_path is not None:
                native = _from_file(file_path, data_type, sizes)
            else:
                numbers = [0] * math.prod(sizes) if data is None else _elements.flatten(data)[0]
                native = _elements.from_numbers(numbers, data_type, sizes)
        self._native = native.with_format(expect_member(format, Format, "format"))
        self._placement = expect_member(placement, Placement, "placement")

    @classmethod
    def _wrap(cls, native: _bridge.Tensor) -> Tensor:
        tensor = cls.__new__(cls)
        tensor._native = native
        tensor._placement = Placement.PLACEMENT_HOST
        return tensor

    def numpy(self) -> NDArray[Any]:
        """A read-only view of the values. It stays valid for as long as it is kept."""
        return _elements.to_array(self._native)

    def get_data(self) -> Any:
        """A number, or nested lists. For a large tensor use numpy(), which copies nothing."""
        return _elements.nest(_elements.to_numbers(self._native), self._native.shape())

    def get_data_type(self) -> DataType:
        return DataType(self._native.dtype())

    def get_shape(self) -> Shape:
        return Shape(self._native.shape())

    def get_format(self) -> Format:
        return Format(self._native.format())

    def get_placement(self) -> Placement:
        return self._placement

    def get_tensor_desc(self) -> TensorDesc:
        return TensorDesc(self.shape, self.format, self.data_type)

    @property
    def data(self) -> Any:
        return self.get_data()

    @property
    def data_type(self) -> DataType:
        return self.get_data_type()

    @property
    def shape(self) -> Shape:
        return self.get_shape()

    @property
    def format(self) -> Format:
        return self.get_format()

    @property
    def placement(self) -> Placement:
        return self._placement

    def set_format(self, format: Format) -> Tensor:
        self._native = self._native.with_format(expect_member(format, Format, "format"))
        return self

    def set_data_type(self, data_type: DataType) -> Tensor:
        """Converts the values."""
        if expect_member(data_type, DataType, "data_type") != self.data_type:
            numbers = _elements.to_numbers(self._native)
            self._native = Tensor(numbers, None, data_type, self.format, self.shape)._native
        return self

    # The CPU device's memory is the host's, so these only change the label.
    def to_host(self) -> Tensor:
        self._placement = Placement.PLACEMENT_HOST
        return self

    def to_device(self) -> Tensor:
        self._placement = Placement.PLACEMENT_DEVICE
        return self

    def __reduce__(self) -> NoReturn:
        raise GeError("a Tensor cannot be copied; make another from its numpy()", "Tensor")

    def __repr__(self) -> str:
        values = self.data if math.prod(self.shape) <= _MAX_PRINTED else "..."
        return f"Tensor({values}, {self.data_type.name}, {self.format.name}, shape={self.shape})"


_bridge.set_value_classes(Tensor, DataType)
