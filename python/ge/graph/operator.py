"""What an ONNX plug-in reads a node from, and writes its op to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from ge._borrowed import Borrowed
from ge.graph import _attribute_types


class Operator(Borrowed):
    """Lent to a callback of `ge.onnx_plugin`. A source is read-only."""

    def __init__(
        self, name: Callable[[], str], op_type: str, attrs: dict[str, Any], *, writable: bool
    ) -> None:
        self._name = name
        self._type = op_type
        self._attrs = attrs
        self._writable = writable
        self._input_counts: dict[str, int] = {}
        self._output_counts: dict[str, int] = {}

    @property
    def name(self) -> str:
        self._check_alive()
        return self._name()

    @property
    def type(self) -> str:
        self._check_alive()
        return self._type

    def get_attr(self, name: str) -> Any:
        self._check_alive()
        if name not in self._attrs:
            raise RuntimeError(f"there is no attribute '{name}'; there are {sorted(self._attrs)}")
        return self._attrs[name]

    def set_attr(self, name: str, value: Any) -> None:
        self._check_write(name)
        value = list(value) if isinstance(value, list | tuple) else value
        _attribute_types.type_of(value)
        self._attrs[name] = value

    def register_input(self, name: str) -> None:
        """The node's tensors fill the ports in order, so only dynamic ones need to be stated."""
        self._check_write(name)

    register_optional_input = register_output = register_input

    def register_dynamic_input(self, name: str, count: int) -> None:
        self._check_write(name)
        self._input_counts[name] = _count(count)

    def register_dynamic_output(self, name: str, count: int) -> None:
        self._check_write(name)
        self._output_counts[name] = _count(count)

    def _check_write(self, name: str) -> None:
        self._check_alive()
        if not self._writable:
            raise RuntimeError("a source operator is read-only; write to the target")
        if not isinstance(name, str) or not name:
            raise TypeError(f"a name must be a non-empty string, not {name!r}")


def _count(count: int) -> int:
    if type(count) is not int:
        raise TypeError(f"a count must be an int, not {type(count).__name__}")
    if not 0 <= count < 2**31:
        raise ValueError(f"{count} is not a possible count")
    return count
