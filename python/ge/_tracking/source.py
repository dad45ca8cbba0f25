"""Runs users' modules from their source.

Python takes bytecode for fresh if the source has the same size and the same second of mtime, so
after a quick edit it may run the old code.
"""

import functools
import io
import os
from collections.abc import Callable
from importlib.machinery import SourceFileLoader
from importlib.util import cache_from_source
from types import CodeType

from ge._tracking import tracker
from ge._tracking.origins import LIBRARIES, Origin, origin_of

_usual_get_code = SourceFileLoader.get_code


def _read_source(path: str) -> bytes:
    with tracker.paused(), io.open_code(os.path.abspath(path)) as file:
        return file.read()


# Given the path of each module that is not a library's. The tracker wraps it.
read_source: Callable[[str], bytes] = _read_source


def _bytecode_may_be_stale(path: str) -> bool:
    try:
        return os.stat(cache_from_source(path)).st_ctime_ns <= os.stat(path).st_ctime_ns
    except OSError:
        return False


def _get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
    path = loader.get_filename(name)
    origin = origin_of(path)
    source = None if origin in LIBRARIES else read_source(path)
    with tracker.paused():
        # Compiling a large package would take seconds, and no edit can set back a ctime.
        if source is None or (origin is Origin.INSTALLED and not _bytecode_may_be_stale(path)):
            return _usual_get_code(loader, name)
    return compile(source, path, "exec", dont_inherit=True)


@functools.cache
def compile_from_source() -> None:
    """From now on, in this whole process."""
    setattr(SourceFileLoader, "get_code", _get_code)  # noqa: B010
