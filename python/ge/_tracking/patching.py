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

_IMMUTABLE_TYPE = 1 << 8

_on_import: dict[str, Callable[[ModuleType], None]] = {}
_replacements: dict[int, tuple[Function, Function]] = {}  # By the id of the original.


class _Builtin(staticmethod):  # type: ignore[type-arg]
    """Like a built-in function, it is pickled by name, and is no method when a class holds it."""

    def __reduce__(self) -> str:
        return self.__name__


def replace(owner: object, name: str, wrap: Wrap) -> None:
    """Wrap a module's function, if this Python has it. `rebind` reaches its other names."""
    original = getattr(owner, name, None)
    if original is None:
        return
    watcher = _Builtin(functools.wraps(original)(wrap(original)))
    setattr(owner, name, watcher)
    _replacements[id(original)] = (original, watcher)
    for ability in ("dir_fd", "effective_ids", "fd", "follow_symlinks"):
        if original in (abilities := getattr(os, f"supports_{ability}")):
            abilities.add(watcher)


def _calling_first(note: Function) -> Wrap:
    def wrap(original: Function) -> Function:
        def watcher(*arguments: Any, **options: Any) -> Any:
            try:  # noqa: SIM105
                note(*arguments, **options)
            except (TypeError, ValueError):
                pass  # The original words the complaint about its arguments.
            return original(*arguments, **options)

        return watcher

    return wrap


def before(owner: object, name: str, note: Function) -> None:
    """Have `note` called with the arguments of each call of a module's function."""
    replace(owner, name, _calling_first(note))


def before_method(owner: type, name: str, note: Function) -> None:
    """For built-in types too, where a subclass would not do: C code makes the instances."""
    original = vars(owner)[name]
    watcher = _calling_first(note)(original)
    if not owner.__flags__ & _IMMUTABLE_TYPE:
        setattr(owner, name, watcher)
        return
    is_of_class = type(original).__name__ == "classmethod_descriptor"
    gc.get_referents(vars(owner))[0][name] = classmethod(watcher) if is_of_class else watcher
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
