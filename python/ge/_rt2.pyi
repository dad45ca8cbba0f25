from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

# Name, type name, and for each axis its least size, greatest size (or -1) and name.
_Description: TypeAlias = tuple[str, str, list[tuple[int, int, str]]]

class Error(RuntimeError): ...

class DeviceArray:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    def numpy(self) -> NDArray[Any]: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __dlpack__(self, stream: int | None = None, **options: Any) -> Any: ...

class Options:
    def __init__(
        self,
        *,
        threads: int,
        device: str,
        memory_limit: int,
        iteration_limit: int,
        allow_embedded_code: bool,
        allow_python_runtime: bool,
    ) -> None: ...

class Session:
    def run(self, feeds: dict[str, Any], on_device: bool, /) -> list[Any]: ...

class Model:
    def __init__(
        self,
        source: bytes,
        is_path: bool,
        options: Options,
        dtype_named: Callable[[str], np.dtype[Any]],
        as_array: Callable[[Any, np.dtype[Any]], NDArray[Any]],
        /,
    ) -> None: ...
    def inputs(self) -> tuple[_Description, ...]: ...
    def outputs(self) -> tuple[_Description, ...]: ...
    def threads(self) -> int: ...
    def device(self) -> str: ...
    def session(self) -> Session: ...
    def run(self, feeds: dict[str, Any], on_device: bool, /) -> list[Any]: ...
