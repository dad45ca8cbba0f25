"""Imports plug-ins, and forgets them again so that the next compile reads their files anew."""

import importlib
import importlib.util
import os
import sys
import zlib
from contextvars import ContextVar

from ge import _tracking
from ge.error import GeError

_importing = ContextVar("importing", default="")
_modules_before: set[str] = set()
_added_folders: list[str] = []


def importing() -> str:
    """The path of the plug-in that is being imported; empty if the program itself is running."""
    return _importing.get()


def module_name(path: str) -> str:
    """A package keeps its name, which its own absolute imports use."""
    name = os.path.basename(path)
    if not name.endswith(".py"):
        return name
    stem = name.removesuffix(".py").replace(".", "_")
    return f"_ge_py_pass_{stem}_{zlib.crc32(os.fsencode(path)):08x}"


def import_plugin(path: str) -> None:
    if not _modules_before:
        _tracking.compile_from_source()
        _modules_before.update(sys.modules)
        importlib.invalidate_caches()
    name = module_name(path)
    file = path if path.endswith(".py") else os.path.join(path, "__init__.py")
    if name in sys.modules:
        _require_same_file(name, file)
    # Last, so that a plug-in finds its neighbours but none of them hides a library.
    if (folder := os.path.dirname(path)) not in sys.path:
        sys.path.append(folder)
        _added_folders.append(folder)
    if name not in sys.modules:
        _execute(name, file, path)


def _require_same_file(name: str, file: str) -> None:
    other = getattr(sys.modules[name], "__file__", None)
    if other is None or os.path.realpath(other) != os.path.realpath(file):
        raise GeError(
            f"the plug-in {os.path.dirname(file)} has the name of the module '{name}' "
            f"({other or 'built in'}); rename its folder"
        )


def _execute(name: str, file: str, path: str) -> None:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    token = _importing.set(path)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)
        raise
    finally:
        _importing.reset(token)


def forget(path: str) -> None:
    if module_name(path) not in _modules_before:
        sys.modules.pop(module_name(path), None)


def forget_helpers() -> None:
    """Drops the user's own modules that plug-ins imported. Call it when none is loaded."""
    if not _modules_before:
        return
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") or ""
        for name, module in list(sys.modules.items())
        if name not in _modules_before
    }
    # Native code cannot be loaded twice, and libraries do not change between compiles.
    kept = {"ge", *sys.stdlib_module_names}
    kept.update(name.partition(".")[0] for name, file in files.items() if _is_library(file))
    for name in files:
        package, _, child = name.rpartition(".")
        if name.partition(".")[0] not in kept:
            del sys.modules[name]
            if package in _modules_before:
                vars(sys.modules[package]).pop(child, None)
    sys.path[:] = [folder for folder in sys.path if folder not in _added_folders]
    _added_folders.clear()
    _modules_before.clear()


def _is_library(file: str) -> bool:
    return file.endswith(".so") or "/site-packages/" in file or "/dist-packages/" in file
