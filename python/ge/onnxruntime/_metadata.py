"""What a session says of its model."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from typing import TypeAlias

from ge.onnxruntime import _types
from ge.rt2 import Metadata, TensorInfo

Shape: TypeAlias = list[int | str | None]


@dataclass(eq=False)
class NodeArg:
    name: str
    type: str
    _shape: Shape

    @property
    def shape(self) -> Shape:
        """Each is a size, the name of an open one, or None for an open one that has no name.

        The list is new, since programs write their own sizes into it.
        """
        return list(self._shape)

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self._shape})"


@dataclass(eq=False)
class ModelMetadata:
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    _custom: dict[str, str]

    @property
    def custom_metadata_map(self) -> dict[str, str]:
        return dict(self._custom)


def model_metadata(of: Metadata) -> ModelMetadata:
    texts = of.producer_name, of.graph_name, of.domain, of.description, of.graph_description
    return ModelMetadata(*texts, of.version, of.custom)


def node_arg(info: TensorInfo, declared: Shape | None, names: Collection[str]) -> NodeArg:
    """A size is what the compiler found, or else what the file declares, or else one of `names`.

    Programs compute with the file's own names, such as "past_length + 1", to allocate outputs.
    """
    type_text = _types.text_of(_types.number_of(info.dtype))
    if declared and not info.shape:  # The compiler shows no sizes where the rank is open.
        return NodeArg(info.name, type_text, declared)
    if declared is None or len(declared) != len(info.shape):
        declared = [None] * len(info.shape)
    shape: Shape = [
        size if size >= 0 else said if said is not None else name if name in names else None
        for size, said, name in zip(info.shape, declared, info.dim_names, strict=True)
    ]
    return NodeArg(info.name, type_text, shape)
