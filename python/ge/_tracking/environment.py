"""Watches environment variables."""

import os
from collections.abc import Iterator
from typing import Any

from ge._tracking import ledger, patching
from ge._tracking.patching import Function

# The interpreter reads these before any watcher exists. PYTHONPATH is tracked by what it holds.
_READ_AT_START = (
    *("PYTHONDEVMODE", "PYTHONHOME", "PYTHONINTMAXSTRDIGITS", "PYTHONNOUSERSITE"),
    *("PYTHONOPTIMIZE", "PYTHONPLATLIBDIR", "PYTHONSAFEPATH", "PYTHONWARNINGS"),
)
# Libraries look at these while they are imported, to find a home or to word a message.
_ABOUT_THE_USER = (
    *("HOME", "USER", "LOGNAME", "PATH", "PWD", "SHELL", "TERM", "TMPDIR"),
    *("LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "LC_MESSAGES", "PYTHONUSERBASE"),
)


def _read_variable(name: str) -> None:
    if ledger.mode.in_library and name in _ABOUT_THE_USER:
        return
    with ledger.blind():
        value = os.environ.get(name)
    ledger.read("environment", name, ledger.ABSENT if value is None else "=" + value)
    if value and not ledger.mode.in_library:
        ledger.places.notice(value)


def _read_names() -> list[str]:
    with ledger.blind():
        names = sorted(os.environ, key=os.fsencode)
    ledger.read("environment_names", "", "".join(name + "=" for name in names))
    return names


def _watch_lookup(original: Function) -> Function:
    def watcher(environ: Any, name: Any) -> Any:
        if ledger.watching() and isinstance(name, (str, bytes)):
            _read_variable(os.fsdecode(name))
        return original(environ, name)

    return watcher


def _watch_names(original: Function) -> Function:
    def watcher(environ: Any) -> Iterator[Any] | int:
        if ledger.watching_plugin():
            _read_names()
        result: Iterator[Any] | int = original(environ)
        return result

    return watcher


def _watch_everything(original: Function) -> Function:
    def watcher(environ: Any) -> Any:
        if ledger.watching_plugin():
            for name in _read_names():
                _read_variable(name)
        return original(environ)

    return watcher


def start() -> None:
    for name in _READ_AT_START:
        _read_variable(name)


def install() -> None:
    # Every other way in, os.getenv and os.environb among them, comes through these.
    mapping = type(os.environ)
    patching.replace_method(mapping, "__getitem__", _watch_lookup)
    patching.replace_method(mapping, "__iter__", _watch_names)
    patching.replace_method(mapping, "__len__", _watch_names)
    patching.replace_method(mapping, "__repr__", _watch_everything)
