"""Tells the user's code from libraries, so that messages can name the user's line."""

from __future__ import annotations

import ast
import functools
import linecache
import os
import sys
import traceback
from collections.abc import Iterable
from types import FrameType

_LIBRARIES = sys.stdlib_module_names | {"ge", "numpy", "scipy"}
_PRINTERS = ("print", "debug", "info", "warning")


def is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in _LIBRARIES


def _user_lines(frames: Iterable[tuple[FrameType, int]]) -> list[tuple[FrameType, int]]:
    return [pair for pair in frames if not is_library(pair[0].f_globals.get("__name__", ""))]


def place(file: str, line: int) -> str:
    """Without the folder, since it ends up in cache entries and OM files."""
    name = os.path.basename(file).encode(errors="backslashreplace").decode()
    return f"{name}:{line}"


def user_frame() -> FrameType:
    """The innermost frame that runs the user's code."""
    frames = _user_lines(traceback.walk_stack(sys._getframe()))
    return frames[0][0] if frames else sys._getframe()


def line_within(caller: FrameType) -> str:
    """The innermost of the user's lines that `caller` is running, or ""."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame is not caller:
        if not is_library(frame.f_globals.get("__name__", "")):
            return place(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return ""


def quote(frame: FrameType, line: int) -> str:
    file = frame.f_code.co_filename
    text = linecache.getline(file, line).strip()
    return f"{place(file, line)}: {text}" if text else place(file, line)


@functools.lru_cache(maxsize=16)
def _printing_lines(source: str) -> set[int]:
    """The lines that hold nothing but calls of print or of a logger."""
    printing: set[int] = set()
    others: set[int] = set()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            callee = node.value.func
            if getattr(callee, "id", getattr(callee, "attr", "")) in _PRINTERS:
                printing.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
                continue
        if isinstance(node, ast.stmt):
            others.add(node.lineno)
    return printing - others


def is_printing() -> bool:
    """Whether the user's code is in a statement whose text is only shown."""
    frame = user_frame()
    source = "".join(linecache.getlines(frame.f_code.co_filename))
    return frame.f_lineno in _printing_lines(source)


def raised_at(error: BaseException, *, quoted: bool = False) -> str:
    """The innermost of the user's lines that `error` passed through, or ""."""
    frames = _user_lines(traceback.walk_tb(error.__traceback__))
    if not frames:
        return ""
    frame, line = frames[-1]
    return quote(frame, line) if quoted else place(frame.f_code.co_filename, line)


def describe(error: BaseException) -> str:
    where = raised_at(error)
    return f"{type(error).__name__}: {error}" + (f" ({where})" if where else "")
