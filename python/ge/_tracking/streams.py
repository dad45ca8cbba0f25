"""Keeps what plug-ins print, so that a hit can print it again."""

import io
import os
import sys
from os import write as _write
from typing import Any

from ge import _bridge
from ge._bridge import ReadKind
from ge._tracking import patching, tracker


def _print(descriptor: int, data: Any) -> int:
    if descriptor not in (1, 2):
        tracker.untracked(f"it wrote to the descriptor {descriptor}")
        return _write(descriptor, data)
    view = memoryview(data).cast("B")
    try:
        count = _write(descriptor, view)
    except BrokenPipeError:  # A reader that has seen enough must not cost the OM.
        count = len(view)
    _bridge.note_printed(descriptor == 2, bytes(view[:count]))
    return count


class _Output(io.FileIO):
    def write(self, data: Any) -> int:
        return _print(self.fileno(), data)

    def isatty(self) -> bool:
        tracker.read(ReadKind.TERMINAL, str(self.fileno()))
        return super().isatty()


class _Input(io.RawIOBase):
    name = "<stdin>"

    def fileno(self) -> int:
        return 0

    def isatty(self) -> bool:
        return os.isatty(0)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return os.readv(0, [buffer])


def install() -> None:
    for descriptor, name in enumerate(("stdin", "stdout", "stderr")):
        old = getattr(sys, name)
        if old is None:
            continue
        buffer: Any
        if descriptor == 0:
            buffer = io.BufferedReader(_Input())
        else:
            old.flush()
            raw = _Output(descriptor, "w", closefd=False)
            raw.name = old.name
            buffer = raw if old.write_through else io.BufferedWriter(raw)
        new = io.TextIOWrapper(buffer, old.encoding, old.errors, "\n", old.line_buffering)
        new.reconfigure(write_through=old.write_through)
        vars(new)["mode"] = old.mode
        setattr(sys, name, new)
        setattr(sys, f"__{name}__", new)
    patching.replace(os, "write", lambda _: _print)
