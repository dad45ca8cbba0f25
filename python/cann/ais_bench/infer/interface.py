"""session = InferSession(0, "model.om")
(scores,) = session.infer([array])
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Sequence
from typing import Any

import aclruntime
import numpy as np
from aclruntime import Tensor
from aclruntime._tensor import Array

__all__ = ["InferSession", "MemorySummary"]

_MODES = ("static", "dymbatch", "dymhw", "dymdims", "dymshape")
_DEBUG, _INFO = 1, 2


def _of_the_session(name: str) -> Callable[..., Any]:
    @functools.wraps(getattr(aclruntime.InferenceSession, name))
    def method(self: InferSession, *arguments: Any, **named: Any) -> Any:
        return getattr(self.session, name)(*arguments, **named)

    return method


class InferSession:
    """Any number of threads may run it at once. Failures raise RuntimeError."""

    def __init__(
        self,
        device_id: int,
        model_path: str | os.PathLike[str],
        acl_json_path: str | None = None,
        debug: bool = False,
        loop: int = 1,
    ) -> None:
        self.device_id = device_id
        self.model_path = model_path
        self.loop = loop
        self.options = aclruntime.session_options(
            _DEBUG if debug else _INFO, loop, acl_json_path or ""
        )
        self.session = session = aclruntime.InferenceSession(model_path, device_id, self.options)
        self.intensors_desc = session.get_inputs()
        self.outtensors_desc = session.get_outputs()
        self.outputs_names = [port.name for port in self.outtensors_desc]

    get_inputs = _of_the_session("get_inputs")
    get_outputs = _of_the_session("get_outputs")
    set_context = _of_the_session("set_context")
    set_staticbatch = _of_the_session("set_staticbatch")
    set_dynamic_batchsize = _of_the_session("set_dynamic_batchsize")
    set_dynamic_hw = _of_the_session("set_dynamic_hw")
    set_dynamic_dims = _of_the_session("set_dynamic_dims")
    set_dynamic_shape = _of_the_session("set_dynamic_shape")
    set_custom_outsize = _of_the_session("set_custom_outsize")
    get_max_dym_batchsize = _of_the_session("get_max_dym_batchsize")
    create_tensor_from_fileslist = _of_the_session("create_tensor_from_fileslist")
    summary = sumary = _of_the_session("summary")
    reset_summaryinfo = reset_sumaryinfo = _of_the_session("reset_summaryinfo")
    free_resource = _of_the_session("free_resource")
    finalize = staticmethod(aclruntime.InferenceSession.finalize)

    def infer(
        self,
        feeds: Sequence[object],
        mode: str = "static",
        custom_sizes: int | Sequence[int] = 100000,
        out_array: bool = True,
    ) -> list[Any]:
        """`feeds` are arrays or tensors, in the model's order.

        In a dynamic mode their shapes choose the gear. `custom_sizes` has no effect, since each
        output gets the memory that it needs.
        """
        if mode not in _MODES:
            raise RuntimeError(f"the mode is {mode!r}; expected one of {', '.join(_MODES)}")
        session = self.session
        arrays = session._run(feeds, session._chosen if mode == "static" else None)
        return arrays if out_array else [Tensor._holding(x, self.device_id) for x in arrays]

    def run(self, feeds: Sequence[object], out_array: bool = False) -> list[Any]:
        """With the shapes that were last set."""
        tensors = self.session.run(self.outputs_names, feeds)
        return self.convert_tensors_to_arrays(tensors) if out_array else tensors

    def infer_pipeline(
        self,
        feeds_list: Sequence[Sequence[object]],
        mode: str = "static",
        custom_sizes: int | Sequence[int] = 100000,
    ) -> list[list[Array]]:
        return [self.infer(feeds, mode, custom_sizes) for feeds in feeds_list]

    def infer_iteration(
        self,
        feeds: Sequence[object],
        in_out_list: Sequence[int] | None = None,
        iteration_times: int = 1,
        mode: str = "static",
        custom_sizes: int | Sequence[int] = 100000,
    ) -> list[Array]:
        """After each run, input i takes the output in_out_list[i], or stays if that is -1."""
        sources = in_out_list or [-1] * len(feeds)
        count = len(self.outputs_names)
        if len(sources) != len(feeds) or not all(-1 <= source < count for source in sources):
            raise RuntimeError(
                f"in_out_list is {sources}; expected {len(feeds)} numbers from -1 to {count - 1}"
            )
        outputs = self.infer(feeds, mode, custom_sizes)
        for _ in range(iteration_times - 1):
            feeds = [x if i == -1 else outputs[i] for x, i in zip(feeds, sources, strict=True)]
            outputs = self.infer(feeds, mode, custom_sizes)
        return outputs

    def set_loop_count(self, loop: int) -> None:
        self.options.loop = loop

    def create_tensor_from_arrays_to_device(self, array: object) -> Tensor:
        tensor = Tensor(array)
        tensor.to_device(self.device_id)
        return tensor

    @staticmethod
    def convert_tensors_to_host(tensors: Sequence[Tensor]) -> None:
        for tensor in tensors:
            tensor.to_host()

    @staticmethod
    def convert_tensors_to_arrays(tensors: Sequence[Tensor]) -> list[Array]:
        return [np.array(tensor) for tensor in tensors]


class MemorySummary:
    @staticmethod
    def get_h2d_time_list() -> list[float]:
        return aclruntime.MemorySummary().H2D_time_list

    @staticmethod
    def get_d2h_time_list() -> list[float]:
        return aclruntime.MemorySummary().D2H_time_list

    @staticmethod
    def reset() -> None:
        aclruntime.MemorySummary().reset()

    get_H2D_time_list = get_h2d_time_list
    get_D2H_time_list = get_d2h_time_list
