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

from ge._tracking import ledger
from ge._tracking.origins import LIBRARIES, Origin, origin_of

# Told the name, the path and the very bytes of each module that is not a library's.
listeners: list[Callable[[str, str, bytes], None]] = []

_usual_get_code = SourceFileLoader.get_code


def _bytecode_may_be_stale(path: str) -> bool:
    try:
        return os.stat(cache_from_source(path)).st_ctime_ns <= os.stat(path).st_ctime_ns
    except OSError:
        return False


def _get_code(loader: SourceFileLoader, name: str) -> CodeType | None:
    path = loader.get_filename(name)
    origin = origin_of(path)
    with ledger.blind():
        if origin in LIBRARIES:
            return _usual_get_code(loader, name)
    with ledger.blind(), io.open_code(os.path.abspath(path)) as file:
        source = file.read()
    for listener in listeners:
        listener(name, path, source)
    with ledger.blind():
        # Compiling a large package would take seconds, and no edit can set back a ctime.
        if origin is Origin.INSTALLED and not _bytecode_may_be_stale(path):
            return _usual_get_code(loader, name)
    return compile(source, path, "exec", dont_inherit=True)


@functools.cache
def compile_from_source() -> None:
    """From now on, in this whole process."""
    setattr(SourceFileLoader, "get_code", _get_code)  # noqa: B010
