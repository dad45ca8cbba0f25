"""Runs OM files. It needs NumPy and the runtime library, and not the compiler.

model = Model("resnet50.om")
(scores,) = model.run({"image": array})
"""

from __future__ import annotations

import importlib
import operator
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ge import _rt2
from ge._rt2 import DeviceArray, Error

if TYPE_CHECKING:
    from numpy.typing import NDArray

__all__ = ["DeviceArray", "Error", "Metadata", "Model", "Session", "TensorInfo"]


class TensorInfo(NamedTuple):
    """An input, output or state of a model."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """-1 stands for an open size."""
    ranges: tuple[tuple[int, int | None], ...]
    """The least and the greatest size of each axis; None is no bound."""
    dim_names: tuple[str, ...]
    """What the open sizes are called; "" for a size that has no name."""


class Metadata(NamedTuple):
    """What the ONNX file said about its model. Bytes that are not UTF-8 are surrogate escapes."""

    producer_name: str
    producer_version: str
    domain: str
    description: str
    """The model's doc_string."""
    graph_name: str
    graph_description: str
    version: int
    """Its model_version."""
    custom: dict[str, str]
    """Its metadata_props."""


class _Runner:
    _native: _rt2.Model | _rt2.Session
    inputs: list[TensorInfo]
    optional_inputs: list[TensorInfo]
    """Those that have a default, which a run may feed or leave out."""
    outputs: list[TensorInfo]

    def run(self, feeds: Mapping[str, Any]) -> list[NDArray[Any]]:
        """Returns new arrays, in the order of `outputs`. Other threads run meanwhile.

        A feed is an array of any strides, a DLPack tensor, or Python numbers.
        An array must have the input's dtype: it is never converted silently.
        """
        return self._native.run(feeds if type(feeds) is dict else self._as_dict(feeds), False)

    def run_on_device(self, feeds: Mapping[str, Any]) -> list[DeviceArray]:
        """As `run`, but the outputs stay on the device, for DLPack or as another run's feeds."""
        return self._native.run(self._as_dict(feeds), True)

    def _as_dict(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(feeds, Mapping):
            names = [info.name for info in self.inputs]
            raise Error(f"expected a dict with the keys {names}, but got {type(feeds).__name__}")
        return dict(feeds)


class Model(_Runner):
    """A loaded OM. Any number of threads may run it at once. On the CPU it works after fork."""

    _native: _rt2.Model

    def __init__(
        self,
        source: str | os.PathLike[str] | bytes,
        threads: int | None = None,
        device: str | None = None,
        *,
        memory_limit: int | None = None,
        iteration_limit: int | None = None,
        allow_embedded_code: bool = False,
        allow_python_runtime: bool = False,
    ) -> None:
        """Loads the file at a path, or a file's contents given as bytes.

        `threads` is the most that one run uses, and defaults to all CPUs that the process may use.
        `device` is "cpu", "cuda" or the NPU that the file was compiled for, such as "qnn". It
        defaults to RT2_DEVICE or else the CPU. `memory_limit` (bytes) and `iteration_limit` (of all
        loops together) apply to each run. The last two arguments consent to running the native and
        the Python custom ops of the file.
        """
        options = _rt2.Options(
            threads=threads or 0,
            device=device or "",
            memory_limit=memory_limit or 0,
            iteration_limit=iteration_limit or 0,
            allow_embedded_code=allow_embedded_code,
            allow_python_runtime=allow_python_runtime,
        )
        is_path = not isinstance(source, bytes)
        self._native = _rt2.Model(os.fsencode(source), is_path, options, _dtype_named, _as_array)
        self.inputs = [_tensor_info(*described) for described in self._native.inputs()]
        self.optional_inputs = [_tensor_info(*each) for each in self._native.optional_inputs()]
        self.outputs = [_tensor_info(*described) for described in self._native.outputs()]
        self.states = [_tensor_info(*described) for described in self._native.states()]
        self.threads = self._native.threads()
        self.device = self._native.device()

    @property
    def metadata(self) -> Metadata:
        return Metadata(**self._native.metadata())

    def session(self) -> Session:
        """Opens a session, which a model with `states` needs. Others borrow one for each run."""
        return Session(self)


class Session(_Runner):
    """The state and work memory for one run of a model at a time. It keeps the model alive.

    A run that fails leaves the state as it was. Any call while a run is in progress raises `Error`.
    """

    _native: _rt2.Session

    def __init__(self, model: Model) -> None:
        self.model = model
        self.inputs = model.inputs
        self.optional_inputs = model.optional_inputs
        self.outputs = model.outputs
        self._native = model._native.session()

    @property
    def length(self) -> int:
        """How far the state has grown: for a language model, in tokens."""
        return self._native.length()

    def rewind(self, length: int) -> None:
        """Forgets what was appended after `length`.

        With state that keeps no history, such as an RNN's, it can only go back to 0. State that is
        set once, such as an encoder's keys, stays.
        """
        self._native.rewind(operator.index(length))

    def reset(self) -> None:
        """Forgets all the state, and frees its memory."""
        self._native.reset()


def _tensor_info(name: str, dtype: str, dims: list[tuple[int, int, str]]) -> TensorInfo:
    return TensorInfo(
        name,
        _dtype_named(dtype),
        shape=tuple(least if least == most else -1 for least, most, _ in dims),
        ranges=tuple((least, most if most >= 0 else None) for least, most, _ in dims),
        dim_names=tuple(dim_name for _, _, dim_name in dims),
    )


def _dtype_named(name: str) -> np.dtype[Any]:
    if name == "bfloat16":
        try:
            importlib.import_module("ml_dtypes")
        except ImportError:
            raise Error("NumPy needs ml_dtypes for bfloat16: pip install ml_dtypes") from None
    return np.dtype(name)


def _as_array(value: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        value = np.from_dlpack(value)
    array = np.asarray(value)
    if not hasattr(value, "dtype") and _holds_numbers(dtype, array):
        return np.array(value, dtype, order="C")
    return np.require(array, array.dtype.newbyteorder("="), ["C_CONTIGUOUS", "ALIGNED"])


def _holds_numbers(dtype: np.dtype[Any], numbers: NDArray[Any]) -> bool:
    """Python's numbers have no width, so they take the input's if nothing but rounding is lost."""
    if numbers.dtype.kind == "i" and dtype.kind in "iu":
        return np.array_equal(numbers.astype(dtype), numbers)
    return numbers.size == 0 or (numbers.dtype.kind in "if" and dtype.kind in "fV")
