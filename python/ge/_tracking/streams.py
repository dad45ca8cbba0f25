"""Keeps what plug-ins print, so that a hit can print it again."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ge._tracking import ledger, patching
from ge._tracking.patching import Function


def _keep(descriptor: int, data: bytes) -> bool:
    """Whether it is to be shown now. What a hit has printed is not printed a second time."""
    if not ledger.scopes:
        return True
    ledger.scopes[-1].add("printed", str(descriptor), data)
    return not ledger.scopes[-1].muted


class _Output:
    def __init__(self, stream: Any, descriptor: int) -> None:
        self._stream = stream
        self._descriptor = descriptor

    def write(self, data: Any) -> Any:
        is_text = isinstance(data, str)
        encoded = data.encode(errors="backslashreplace") if is_text else bytes(memoryview(data))
        return self._stream.write(data) if _keep(self._descriptor, encoded) else len(data)

    def writelines(self, lines: Iterable[Any]) -> None:
        for line in lines:
            self.write(line)

    @property
    def buffer(self) -> "_Output":
        return _Output(self._stream.buffer, self._descriptor)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


class _Input:
    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("read", "buffer", "fileno", "__iter__")):
            ledger.untracked("it read standard input")
        return getattr(self._stream, name)

    def __iter__(self) -> Iterator[str]:
        lines: Iterator[str] = self.__getattr__("__iter__")()
        return lines


def _watch_write(original: Function) -> Function:
    def watcher(descriptor: int, data: Any) -> Any:
        if descriptor in (1, 2) and not _keep(descriptor, bytes(memoryview(data))):
            return len(data)
        return original(descriptor, data)

    return watcher


def install() -> None:
    for name, descriptor in (("stdin", 0), ("stdout", 1), ("stderr", 2)):
        stream = getattr(sys, name)
        if stream is not None:
            watcher = _Output(stream, descriptor) if descriptor else _Input(stream)
            setattr(sys, name, watcher)
            setattr(sys, f"__{name}__", watcher)
    patching.replace(os, "write", _watch_write)
