"""Marks each node of a pattern with the line that made it, which --explain shows."""

import contextlib
import functools
import os
import sys
import tokenize
import weakref
from types import FrameType

from ge import _bridge
from ge._frames import OUR_FILES
from ge.es._scope import applying
from ge.graph import Node


@functools.lru_cache(maxsize=16)
def _read_lines(file: str, _module: object) -> list[str]:
    """Once for each import, however many passes the file holds.

    Not through linecache, which would make the pass depend on the file's time.
    """
    if file.startswith("<"):
        return []
    try:
        with tokenize.open(file) as source:
            return source.readlines()
    except OSError:
        return []


def marking() -> contextlib.AbstractContextManager[None]:
    files: dict[str, list[str]] = {}

    def mark(node: Node) -> None:
        frame: FrameType = sys._getframe()
        while frame.f_code.co_filename.startswith(OUR_FILES) and frame.f_back is not None:
            frame = frame.f_back
        file, number = frame.f_code.co_filename, frame.f_lineno
        if file not in files:
            module = sys.modules.get(frame.f_globals.get("__name__", ""))
            files[file] = _read_lines(file, weakref.ref(module) if module else object())
        text = "".join(files[file][number - 1 : number]).strip()
        place = f"{os.path.basename(file)}:{number}"
        node.set_attr(_bridge.PATTERN_SOURCE, f"{place}: {text}" if text else place)

    return applying(mark)
