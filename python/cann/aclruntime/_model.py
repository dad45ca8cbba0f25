"""A loaded model: its inputs, outputs and gears, as ACL tells them."""

from __future__ import annotations

import itertools
import math
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import acl
from acl._native import Runner

from aclruntime._status import check, value_of
from aclruntime._tensor import dtype

Shape = tuple[int, ...]
Shapes = tuple[Shape, ...]

_GEAR_INPUT = "ascend_mbatch_shape_data"
_ALL_INPUTS = -1


@dataclass
class TensorDesc:
    name: str
    shape: list[int]
    """-1 stands for an open size."""
    datatype: dtype
    format: int
    size: int
    """In bytes, for the largest shape; 0 if there is no bound."""
    realsize: int
    """In bytes; of an input, for the shape that was last set."""

    @property
    def is_open(self) -> bool:
        return any(size < 0 for size in self.shape)


@dataclass(frozen=True)
class Gear:
    kind: str  # The flag of atc's that made it.
    key: Shape  # The batch, the height and width, or all sizes of all inputs.
    shapes: Shapes
    set_on: Callable[[int], int]  # Takes a dataset, and returns a status.


def _port(desc: int, side: str, index: int) -> TensorDesc:
    def ask(question: str) -> Any:
        return getattr(acl.mdl, f"get_{side}_{question}")(desc, index)

    size = ask("size_by_index")
    shape = value_of(ask("dims"))["dims"]
    return TensorDesc(
        ask("name_by_index"), shape, dtype(ask("data_type")), ask("format"), size, size
    )


def _release(model: int, desc: int, device: int) -> None:
    acl.mdl.unload(model)
    acl.mdl.destroy_desc(desc)
    acl.rt.reset_device(device)


class Model:
    def __init__(self, path: str | os.PathLike[str], device: int) -> None:
        check(acl.rt.set_device(device))
        try:
            self._id = value_of(acl.mdl.load_from_file(path))
        except BaseException:
            acl.rt.reset_device(device)
            raise
        self._desc = desc = acl.mdl.create_desc()
        self.release = weakref.finalize(self, _release, self._id, desc, device)
        self.release.atexit = False  # Other threads, and other exit handlers, may still run it.
        check(acl.mdl.get_desc(desc, self._id))
        self.inputs = [_port(desc, "input", i) for i in range(acl.mdl.get_num_inputs(desc))]
        self.outputs = [_port(desc, "output", i) for i in range(acl.mdl.get_num_outputs(desc))]
        has_gears = bool(self.inputs) and self.inputs[-1].name == _GEAR_INPUT
        gear_bytes = self.inputs.pop().size if has_gears else 0
        self.is_nv12 = [
            port.shape != value_of(acl.mdl.get_input_dims_v2(desc, i))["dims"]
            for i, port in enumerate(self.inputs)
        ]
        self.has_nv12 = any(self.is_nv12)
        self.gears = {gear.shapes: gear for gear in self._gears()}
        self.input_types = [port.datatype.to_numpy() for port in self.inputs]
        self.runner = Runner(
            self._id,
            [
                (kind, None if port.is_open else port.size)
                for kind, port in zip(self.input_types, self.inputs, strict=True)
            ],
            [
                (port.datatype.to_numpy(), None if has_gears or port.is_open else port.shape)
                for port in self.outputs
            ],
            gear_bytes,
        )

    def output_index(self, name: str) -> int:
        return value_of(acl.mdl.get_output_index_by_name(self._desc, name))

    def as_stored(self, shapes: Iterable[Shape]) -> Shapes:
        """An NV12 image is described as [n, h, w, 3], and fed as [n, 1.5 h, w, 1]."""
        return tuple(
            (shape[0], shape[1] * 3 // 2, shape[2], 1) if is_nv12 else shape
            for shape, is_nv12 in zip(shapes, self.is_nv12, strict=True)
        )

    def input_bytes(self, index: int, shape: Shape) -> int:
        port = self.inputs[index]
        if not port.is_open:
            return port.size
        return math.prod(shape) * self.input_types[index].itemsize

    def _gears(self) -> Iterator[Gear]:
        model, desc, index = self._id, self._desc, len(self.inputs)

        def setter(function: Callable[..., int], *choice: object) -> Callable[[int], int]:
            return lambda dataset: function(model, dataset, index, *choice)

        for batch in value_of(acl.mdl.get_dynamic_batch(desc))["batch"]:
            set_on = setter(acl.mdl.set_dynamic_batch_size, batch)
            yield Gear("--dynamic_batch_size", (batch,), self._filled([batch]), set_on)
        for sizes in value_of(acl.mdl.get_dynamic_hw(desc, _ALL_INPUTS))["hw"]:
            set_on = setter(acl.mdl.set_dynamic_hw_size, *sizes)
            yield Gear("--dynamic_image_size", tuple(sizes), self._filled(sizes), set_on)
        count = value_of(acl.mdl.get_input_dynamic_gear_count(desc, _ALL_INPUTS))
        for dims in value_of(acl.mdl.get_input_dynamic_dims(desc, _ALL_INPUTS, count)):
            rest = iter(dims["dims"])
            shapes = tuple(tuple(next(rest) for _ in port.shape) for port in self.inputs)
            set_on = setter(acl.mdl.set_input_dynamic_dims, dims)
            yield Gear("--dynamic_dims", tuple(dims["dims"]), shapes, set_on)

    def _filled(self, sizes: list[int]) -> Shapes:
        """The inputs' shapes, with `sizes` in turn for the open ones of each."""

        def fill(shape: list[int]) -> Shape:
            rest = itertools.cycle(sizes)
            return tuple(next(rest) if size == -1 else size for size in shape)

        return self.as_stored(fill(port.shape) for port in self.inputs)
