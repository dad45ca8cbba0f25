"""Running a model on tensors."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import acl
import numpy as np

from aclruntime import _feeds
from aclruntime._model import Gear, Model, Shape, Shapes, TensorDesc
from aclruntime._status import check
from aclruntime._tensor import Array, Tensor

_REPEAT_INITIALIZE = 100002


@dataclass
class session_options:
    log_level: int = 2
    loop: int = 1
    """How often each call runs the model."""
    acl_json_path: str = ""


@dataclass
class Summary:
    exec_time_list: list[float]
    """The milliseconds of each run, up to the last million."""


@dataclass
class MemorySummary:
    """The times of copies to and from the device. There are none: a run reads and writes arrays."""

    H2D_time_list: list[float] = field(default_factory=list)
    D2H_time_list: list[float] = field(default_factory=list)

    def reset(self) -> None:
        self.H2D_time_list.clear()
        self.D2H_time_list.clear()


class InferenceSession:
    """Any number of threads may run it at once. Failures raise RuntimeError."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        device_id: int = 0,
        options: session_options | None = None,
    ) -> None:
        self._options = options or session_options()
        if (status := acl.init(self._options.acl_json_path)) != _REPEAT_INITIALIZE:
            check(status)
        acl.get_recent_err_msg()  # Being the second to initialise is no failure to remember.
        self._device = device_id
        self._model = Model(path, device_id)
        self._chosen: Shapes | None = None
        self._output_indices: dict[str, int] = {}

    def options(self) -> session_options:
        return self._options

    def get_device_id(self) -> int:
        return self._device

    def get_inputs(self) -> list[TensorDesc]:
        """Without the extra input of a model with gears."""
        ports = [dataclasses.replace(port, shape=[*port.shape]) for port in self._model.inputs]
        for index, shape in enumerate(self._chosen or ()):
            ports[index].realsize = self._model.input_bytes(index, shape)
        return ports

    def get_outputs(self) -> list[TensorDesc]:
        return [dataclasses.replace(port, shape=[*port.shape]) for port in self._model.outputs]

    def run(
        self, output_names: Sequence[str], feeds: Sequence[object] | Mapping[str, object]
    ) -> list[Tensor]:
        """No names stand for all the outputs."""
        if type(feeds) is not list and isinstance(feeds, Mapping):
            feeds = self._in_order(feeds)
        arrays = self._run([x._array if type(x) is Tensor else x for x in feeds], self._chosen)
        tensors = []
        for name in output_names or [port.name for port in self._model.outputs]:
            if name not in self._output_indices:
                self._output_indices[name] = self._model.output_index(name)
            tensors.append(Tensor._holding(arrays[self._output_indices[name]], self._device))
        return tensors

    def _run(self, feeds: Sequence[object], chosen: Shapes | None) -> list[Array]:
        model = self._model
        outputs = None
        if self._options.loop == 1:  # Most feeds need no preparing, and the runner can tell.
            if chosen is None and not model.gears:
                # ACL would take an array of RGB pixels for an NV12 image with room to spare.
                outputs = None if model.has_nv12 else model.runner.run(feeds, None)
            else:
                own = tuple([x.shape if type(x) is np.ndarray else (-1,) for x in feeds])
                gear = model.gears.get(own)
                if chosen in (None, own) and (gear or not model.gears):
                    outputs = model.runner.run(feeds, gear.set_on if gear else None)
            if outputs is not None:
                return outputs
        if isinstance(feeds, Mapping):
            feeds = self._in_order(feeds)
        arrays, shapes = _feeds.prepare(model, feeds, chosen)
        set_gear = self._gear_for(shapes).set_on if model.gears else None
        for _ in range(max(self._options.loop, 1)):
            outputs = model.runner.run(arrays, set_gear)
        assert outputs is not None
        return outputs

    def _in_order(self, feeds: Mapping[str, object]) -> list[object]:
        names = [port.name for port in self._model.inputs]
        if feeds.keys() != set(names):
            raise RuntimeError(f"the model's inputs are {names}, but got {list(feeds)}")
        return [feeds[name] for name in names]

    def _gear_for(self, shapes: Shapes) -> Gear:
        if gear := self._model.gears.get(shapes):
            return gear

        def text(shapes: Shapes) -> str:
            return " ".join(str(list(shape)) for shape in shapes)

        gears = "; ".join(map(text, self._model.gears))
        raise RuntimeError(f"the model has no gear for inputs of {text(shapes)}; it has {gears}")

    def _gears_of(self, kind: str) -> dict[Shape, Shapes]:
        gears = {gear.key: gear.shapes for gear in self._model.gears.values() if gear.kind == kind}
        if not gears:
            raise RuntimeError(f"the model was not compiled with {kind}")
        return gears

    def _choose_gear(self, kind: str, *key: int) -> None:
        gears = self._gears_of(kind)
        if key not in gears:
            known = ", ".join(str(list(other)) for other in gears)
            raise RuntimeError(f"the model has no gear {list(key)}; it has {known}")
        self._chosen = gears[key]

    def set_staticbatch(self) -> None:
        """Forgets the shapes that were set. A run then takes those of its feeds."""
        self._chosen = None

    def set_dynamic_batchsize(self, batch: int) -> None:
        self._choose_gear("--dynamic_batch_size", batch)

    def set_dynamic_hw(self, height: int, width: int) -> None:
        self._choose_gear("--dynamic_image_size", height, width)

    def set_dynamic_shape(self, shapes: str) -> None:
        """Takes "name:1,2;name:3,4"."""
        chosen = _feeds.parse_shapes(self._model, shapes)
        self._chosen = self._gear_for(chosen).shapes if self._model.gears else chosen

    set_dynamic_dims = set_dynamic_shape

    def get_max_dym_batchsize(self) -> int:
        return max(self._gears_of("--dynamic_batch_size"))[0]

    def set_custom_outsize(self, sizes: Sequence[int]) -> None:
        """Has no effect, since each output gets the memory that it needs."""

    def set_context(self) -> None:
        """Has no effect, since every thread may use the device's default context."""

    def create_tensor_from_fileslist(self, port: TensorDesc, paths: Sequence[str]) -> Tensor:
        """One input, as bytes, from files of equal size."""
        batch = _feeds.read_batch(paths, port.name, port.datatype.to_numpy(), port.realsize)
        return Tensor._holding(batch, self._device)

    def summary(self) -> Summary:
        return Summary(self._model.runner.milliseconds())

    def reset_summaryinfo(self) -> None:
        self._model.runner.forget_times()

    sumary = summary
    reset_sumaryinfo = reset_summaryinfo

    def free_resource(self) -> None:
        """Unloads the model, as dropping the session does."""
        self._model.release()

    @staticmethod
    def finalize() -> None:
        acl.finalize()
