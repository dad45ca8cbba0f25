"""Watches environment variables, and the time zone that follows from them."""

import os
import time
from typing import Any

from ge import _bridge
from ge._bridge import ReadKind
from ge._tracking import patching, tracker

# The interpreter reads these before any watcher exists. PYTHONPATH is tracked by what it holds.
_READ_AT_START = (
    *("PYTHONDEVMODE", "PYTHONHOME", "PYTHONINTMAXSTRDIGITS", "PYTHONIOENCODING"),
    *("PYTHONNOUSERSITE", "PYTHONOPTIMIZE", "PYTHONPLATLIBDIR", "PYTHONSAFEPATH", "PYTHONWARNINGS"),
)


def _read_variable(_environ: object, name: object) -> None:
    if isinstance(name, (str, bytes)):
        tracker.read(ReadKind.ENVIRONMENT, os.fsdecode(name))


def _read_names(_environ: object) -> None:
    if tracker.watching_plugin():
        tracker.read(ReadKind.ENVIRONMENT_NAMES)


def _read_everything(environ: Any) -> None:
    if tracker.watching_plugin():
        dict(environ)


def _watch_zone_constants() -> None:
    """The C library worked them out when Python started."""
    names = ("timezone", "altzone", "daylight", "tzname")
    vars(time)["__all__"] = [name for name in vars(time) if not name.startswith("_")]
    constants = {name: vars(time).pop(name) for name in names}

    def look_up(name: str) -> object:
        if name not in constants:
            raise AttributeError(f"module 'time' has no attribute '{name}'")
        _bridge.note_time_zone()
        return constants[name]

    vars(time)["__getattr__"] = look_up


def install() -> None:
    for name in _READ_AT_START:
        tracker.read(ReadKind.ENVIRONMENT, name)
    # Every other way in, os.getenv and os.environb among them, comes through these.
    mapping = type(os.environ)
    patching.before_method(mapping, "__getitem__", _read_variable)
    patching.before_method(mapping, "__iter__", _read_names)
    patching.before_method(mapping, "__len__", _read_names)
    patching.before_method(mapping, "__repr__", _read_everything)
    _watch_zone_constants()
