"""Whose code a file holds, which decides how closely it is watched."""

import enum
import functools
import os
import sys
from collections.abc import Iterator
from types import FrameType

# Their imports probe the clock and the host but keep nothing of it that shapes a result, and their
# native code reaches the system only through the C library, where it is watched.
_KNOWN_PACKAGES = frozenset(
    ["google", "ml_dtypes", "numpy", "onnx", "scipy", "typing_extensions", "yaml"]
)

_STANDARD_FOLDER = os.path.dirname(os.__file__)
_TRACKER_FOLDER = os.path.dirname(__file__)
_OWN_FOLDER = os.path.dirname(_TRACKER_FOLDER)


class Origin(enum.Enum):
    OWN = enum.auto()  # The ge package, which the compiler's digest covers.
    STANDARD = enum.auto()
    KNOWN = enum.auto()
    INSTALLED = enum.auto()  # Any other installed package. It is watched as a user's module is.
    USER = enum.auto()


LIBRARIES = (Origin.OWN, Origin.STANDARD, Origin.KNOWN)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


@functools.cache
def origin_of(path: str) -> Origin:
    if is_within(path, _OWN_FOLDER):
        return Origin.OWN
    for marker in ("/site-packages/", "/dist-packages/"):
        _, found, inside = (path + "/").rpartition(marker)
        if found:
            package = inside.partition("/")[0].partition(".")[0]
            return Origin.KNOWN if package in _KNOWN_PACKAGES else Origin.INSTALLED
    if is_within(path, _STANDARD_FOLDER) or path.startswith("<frozen "):
        return Origin.STANDARD
    return Origin.USER


def origin_of_frame(frame: FrameType) -> Origin:
    return origin_of(frame.f_code.co_filename)


def callers() -> Iterator[FrameType]:
    """The frames outside the tracker, innermost first. Native code may leave none."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not frame.f_code.co_filename.startswith(_TRACKER_FOLDER):
            yield frame
        frame = frame.f_back


def calling_origin() -> Origin:
    """On whose behalf the standard library is working."""
    origins = map(origin_of_frame, callers())
    return next((origin for origin in origins if origin is not Origin.STANDARD), Origin.USER)


def standard_module_of(frame: FrameType | None) -> str:
    """The name of the standard module that the frame runs in, or else ""."""
    if frame is None or origin_of_frame(frame) is not Origin.STANDARD:
        return ""
    return str(frame.f_globals.get("__name__"))
