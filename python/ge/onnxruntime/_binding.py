"""IOBinding: inputs and outputs that stay set between runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from ge.onnxruntime._value import OrtValue, array_at, require_host

if TYPE_CHECKING:
    from numpy.typing import NDArray


class _Session(Protocol):
    def _takes(self, name: str) -> bool: ...


class IOBinding:
    """Inputs are read where they lie, when the model runs."""

    def __init__(self, session: _Session) -> None:
        self._session = session
        self._inputs: dict[str, NDArray[Any]] = {}
        self._buffers: dict[str, OrtValue | None] = {}  # None has each run make a new one.
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: NDArray[Any]) -> None:
        if not self._session._takes(name):
            raise RuntimeError(f"the model has no input '{name}'")
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        require_host(device_type)
        self.bind_cpu_input(name, array_at(buffer_ptr, element_type, shape))

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._array)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        require_host(device_type)
        if buffer_ptr is None:
            self._buffers[name] = None
            self._results.pop(name, None)
        elif element_type is None or shape is None:
            raise ValueError("buffer_ptr needs element_type and shape")
        else:
            self.bind_ortvalue_output(name, OrtValue(array_at(buffer_ptr, element_type, shape)))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._buffers[name] = self._results[name] = ortvalue

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were bound."""
        if missing := [name for name in self._buffers if name not in self._results]:
            raise RuntimeError(f"the outputs {missing} have no value before run_with_iobinding")
        return [self._results[name] for name in self._buffers]

    def copy_outputs_to_cpu(self) -> list[NDArray[Any]]:
        return [value._array.copy() for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._buffers.clear()
        self._results.clear()

    def synchronize_inputs(self) -> None:
        """The host's memory needs no waiting for."""

    synchronize_outputs = synchronize_inputs

    def _deliver(self, outputs: Mapping[str, NDArray[Any]]) -> None:
        for name, buffer in self._buffers.items():
            made = outputs[name]
            if buffer is None:
                self._results[name] = OrtValue(made)
                continue
            bound = buffer._array
            if (bound.dtype, bound.shape) != (made.dtype, made.shape):
                raise RuntimeError(
                    f"output '{name}' is {made.dtype}{list(made.shape)}, "
                    f"but is bound to {bound.dtype}{list(bound.shape)}"
                )
            bound[...] = made
