"""Imports plug-ins, and forgets them again so that the next compile reads their files anew."""

import importlib
import importlib.util
import itertools
import os
import sys
from collections import Counter

from ge import _importing
from ge._tracking.source import compile_from_source
from ge.error import GeError

_clock = itertools.count()
_arrivals: dict[str, int] = {}  # When each module was first seen.
_loaded: dict[str, tuple[str, int]] = {}  # Each plug-in's module, and when its import began.
_packages: Counter[str] = Counter()  # How many of them have each module,
_folders: Counter[str] = Counter()  # and lie in each folder.
_added_folders: set[str] = set()
_paths_by_stem: dict[str, dict[str, int]] = {}


def module_name(path: str) -> str:
    """A package keeps its name, which its own absolute imports use."""
    name = os.path.basename(path)
    if not name.endswith(".py"):
        return name
    stem = name.removesuffix(".py").replace(".", "_")
    # Numbered, since a name that followed from the path would differ in another checkout.
    namesakes = _paths_by_stem.setdefault(stem, {})
    return f"_ge_py_pass_{stem}_{namesakes.setdefault(path, len(namesakes)):08x}"


def _note_arrivals() -> int:
    now = next(_clock)
    for name in _arrivals.keys() - sys.modules.keys():
        del _arrivals[name]
    _arrivals.update(dict.fromkeys(sys.modules.keys() - _arrivals.keys(), now))
    return now


def import_plugin(path: str) -> None:
    compile_from_source()
    name, file, folder = module_name(path), _importing.file_of(path), os.path.dirname(path)
    if not _folders[folder]:
        importlib.invalidate_caches()
    _loaded[path] = name, _note_arrivals()
    _packages[name] += 1
    _folders[folder] += 1
    if name in sys.modules:
        _require_same_file(name, file)
    # Last, so that a plug-in finds its neighbours but none of them hides a library.
    if folder not in sys.path:
        sys.path.append(folder)
        _added_folders.add(folder)
    if name not in sys.modules:
        _execute(name, file, path)


def import_into_program(path: str) -> None:
    """As if the program had imported it: it stays, and a compile does not run it again."""
    name, folder = module_name(path), os.path.dirname(path)
    if name in sys.modules:
        return
    if folder not in sys.path:
        sys.path.append(folder)
    _execute(name, _importing.file_of(path), owner="")


def _require_same_file(name: str, file: str) -> None:
    other = getattr(sys.modules[name], "__file__", None)
    if other is None or os.path.realpath(other) != os.path.realpath(file):
        raise GeError(
            f"the plug-in {os.path.dirname(file)} has the name of the module '{name}' "
            f"({other or 'built in'}); rename its folder"
        )


def _execute(name: str, file: str, owner: str) -> None:
    spec = importlib.util.spec_from_file_location(name, file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    token = _importing.plugin.set(owner)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        sys.modules.pop(name, None)
        raise
    finally:
        _importing.plugin.reset(token)


def forget(path: str) -> None:
    """Drops the plug-in, and the user's own modules that were imported while it was loaded.

    Others may stay loaded for long, as for a model that runs Python ops.
    """
    if path not in _loaded:
        return
    _note_arrivals()
    name, start = _loaded.pop(path)
    _packages[name] -= 1
    files = {
        name: getattr(sys.modules.get(name), "__dict__", {}).get("__file__") or ""
        for name, arrival in _arrivals.items()
        if arrival > start and not _packages.get(name.partition(".")[0])
    }
    # Native code cannot be loaded twice, and libraries do not change between compiles.
    kept = {"ge", *sys.stdlib_module_names}
    kept.update(name.partition(".")[0] for name, file in files.items() if _is_library(file))
    kept.discard(name)
    for name in files:
        package, _, child = name.rpartition(".")
        if name.partition(".")[0] not in kept:
            sys.modules.pop(name, None)
            del _arrivals[name]
            if package not in files and package in sys.modules:
                vars(sys.modules[package]).pop(child, None)
    folder = os.path.dirname(path)
    _folders[folder] -= 1
    if not _folders[folder] and folder in _added_folders:
        sys.path[:] = [entry for entry in sys.path if entry != folder]
        _added_folders.remove(folder)


def _is_library(file: str) -> bool:
    return file.endswith(".so") or "/site-packages/" in file or "/dist-packages/" in file
