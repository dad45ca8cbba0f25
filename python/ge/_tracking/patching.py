"""Puts watchers in the place of functions that raise no audit event."""

import functools
import gc
import os
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

Function = Callable[..., Any]
Wrap = Callable[[Function], Function]

# They keep some of os's functions as attributes of classes.
_HOLDERS_IN_CLASSES = ("glob", "pathlib", "pathlib._abc", "pathlib._local")

_on_import: dict[str, Callable[[ModuleType], None]] = {}
_replacements: dict[int, tuple[Function, Function]] = {}  # By the id of the original.


def replace(owner: object, name: str, wrap: Wrap) -> None:
    """Wrap a module's function, if this Python has it. `rebind` reaches its other names."""
    original = getattr(owner, name, None)
    if original is None:
        return
    # Like a built-in function, it must not become a method when a class holds it.
    watcher = staticmethod(functools.wraps(original)(wrap(original)))
    setattr(owner, name, watcher)
    _replacements[id(original)] = (original, watcher)
    for abilities in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        if original in abilities:
            abilities.add(watcher)


def replace_method(owner: type, name: str, wrap: Wrap) -> None:
    setattr(owner, name, wrap(getattr(owner, name)))


def replace_in_builtin_type(owner: type, name: str, value: object) -> None:
    """A subclass would not do: C code goes on making instances of the original."""
    gc.get_referents(owner.__dict__)[0][name] = value
    sys._clear_type_cache()


def rebind() -> None:
    """Update the names that loaded modules have for what was replaced."""
    for name, module in list(sys.modules.items()):
        if name.startswith(__package__) or not isinstance(module, ModuleType):
            continue
        _rebind_in(module)
        if name in _HOLDERS_IN_CLASSES:
            for value in list(vars(module).values()):
                if isinstance(value, type) and value.__module__ == name:
                    _rebind_in(value)


def _rebind_in(owner: object) -> None:
    for name, value in list(vars(owner).items()):
        function = value.__func__ if type(value) is staticmethod else value
        if id(function) in _replacements:
            setattr(owner, name, _replacements[id(function)][1])


def when_imported(name: str, patch: Callable[[ModuleType], None]) -> None:
    """Patch the module now or as soon as it is loaded. Importing it here would cost time."""
    if name in sys.modules:
        patch(sys.modules[name])
    else:
        _on_import[name] = patch


def announce_import(name: str, module: ModuleType) -> None:
    if patch := _on_import.pop(name, None):
        patch(module)
