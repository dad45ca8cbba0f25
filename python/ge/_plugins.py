"""Imports plug-ins, and forgets them again so that the next compile reads their files anew."""

import importlib
import importlib.util
import os
import sys
from contextvars import ContextVar

from ge._tracking.source import compile_from_source
from ge.error import GeError

_importing = ContextVar("importing", default="")
_modules_before: dict[str, frozenset[str]] = {}  # For each plug-in that is loaded.
_added_folders: set[str] = set()
_paths_by_stem: dict[str, dict[str, int]] = {}


def importing() -> str:
    """The path of the plug-in that is being imported; empty if the program itself is running."""
    return _importing.get()


def module_name(path: str) -> str:
    """A package keeps its name, which its own absolute imports use."""
    name = os.path.basename(path)
    if not name.endswith(".py"):
        return name
    stem = name.removesuffix(".py").replace(".", "_")
    # Numbered, since a name that followed from the path would differ in another checkout.
    namesakes = _paths_by_stem.setdefault(stem, {})
    return f"_ge_py_pass_{stem}_{namesakes.setdefault(path, len(namesakes)):08x}"


def file_of(path: str) -> str:
    return path if path.endswith(".py") else os.path.join(path, "__init__.py")


def import_plugin(path: str) -> None:
    if not _modules_before:
        compile_from_source()
    importlib.invalidate_caches()
    _modules_before[path] = frozenset(sys.modules)
    name = module_name(path)
    file = file_of(path)
    if name in sys.modules:
        _require_same_file(name, file)
    # Last, so that a plug-in finds its neighbours but none of them hides a library.
    if (folder := os.path.dirname(path)) not in sys.path:
        sys.path.append(folder)
        _added_folders.add(folder)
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
    """Drops the plug-in, and the user's own modules that were imported while it was loaded.

    Others may stay loaded for long, as for a model that runs Python ops.
    """
    before = _modules_before.pop(path, None)
    if before is None:
        return
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") or ""
        for name, module in list(sys.modules.items())
        if name not in before
    }
    # Native code cannot be loaded twice, and libraries do not change between compiles.
    kept = {"ge", *sys.stdlib_module_names}
    kept.update(name.partition(".")[0] for name, file in files.items() if _is_library(file))
    kept.discard(module_name(path))
    kept.update(map(module_name, _modules_before))
    for name in files:
        package, _, child = name.rpartition(".")
        if name.partition(".")[0] not in kept:
            del sys.modules[name]
            if package in before and package in sys.modules:
                vars(sys.modules[package]).pop(child, None)
    # One that was loaded later must not take what has just gone for the program's own.
    for other, modules in _modules_before.items():
        _modules_before[other] = modules.difference(files)
    unused = _added_folders.difference(map(os.path.dirname, _modules_before))
    sys.path[:] = [folder for folder in sys.path if folder not in unused]
    _added_folders.difference_update(unused)


def _is_library(file: str) -> bool:
    return file.endswith(".so") or "/site-packages/" in file or "/dist-packages/" in file
