"""Whose code a file holds, which decides how closely it is watched."""

import enum
import os
import sys
from types import FrameType

# Their imports probe the clock and the host but keep nothing of it that shapes a result, their
# native code reads no files by itself, and plug-ins do not keep their own state in them.
_KNOWN_PACKAGES = frozenset(
    ["google", "ml_dtypes", "numpy", "onnx", "scipy", "typing_extensions", "yaml"]
)

_STANDARD_FOLDER = os.path.dirname(os.__file__)
_OWN_FOLDER = os.path.dirname(os.path.dirname(__file__))


class Origin(enum.Enum):
    OWN = enum.auto()  # The ge package, which the compiler's digest covers.
    STANDARD = enum.auto()
    KNOWN = enum.auto()
    INSTALLED = enum.auto()  # Any other installed package. It is watched as a user's module is.
    USER = enum.auto()


LIBRARIES = (Origin.OWN, Origin.STANDARD, Origin.KNOWN)


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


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


def caller_frame(depth: int = 1) -> FrameType:
    """Who called the function that asks. If native code did, the outermost frame, which is ours."""
    frame = sys._getframe(1)
    for _ in range(depth):
        frame = frame.f_back or frame
    return frame


def origin_of_frame(frame: FrameType) -> Origin:
    return origin_of(frame.f_code.co_filename)


def standard_module_of(frame: FrameType) -> str:
    """The top-level name of the standard module that the frame runs in, or else ""."""
    if origin_of_frame(frame) is not Origin.STANDARD:
        return ""
    return str(frame.f_globals.get("__name__")).partition(".")[0]
