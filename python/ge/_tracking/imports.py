"""Watches imports: where they looked, what they found, and which modules plug-ins share."""

import builtins
import importlib.util
import os
import stat
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from os import stat as _stat
from time import time_ns as _time_ns
from types import CodeType, ModuleType
from typing import Any

from ge._tracking import files, ledger, patching, source
from ge._tracking.origins import LIBRARIES, Origin, caller_frame, origin_of, origin_of_frame
from ge._tracking.patching import Function
from ge._tracking.places import CWD

# Plug-ins that share a name may share state, and are cached as one group. This one is shared
# with all of them.
_EVERYTHING = "*"
_PLUGIN_PREFIX = "_ge_py_"
_SEARCH_PATH = "module search path"

_machinery: Any = sys.modules["_frozen_importlib"]


class _Session:
    def __init__(self, before_sharing: Callable[[str], None]) -> None:
        self.before_sharing = before_sharing
        self.started_ns = _time_ns()
        self.search_path = ""  # As the imports of all plug-ins left it.
        self.unwatched: set[str] = set()  # Users' modules that were loaded before we looked.
        self.roots: dict[str, set[str]] = {}  # The anchors known to each shared name's users.
        self.listings: dict[str, tuple[int, list[str]]] = {}


_session = _Session(lambda _: None)
_found_on_path: set[str] = set()


def _origin_of_spec(spec: ModuleSpec | None) -> Origin:
    if spec is not None and spec.has_location and spec.origin:
        return origin_of(spec.origin)
    if spec is not None and spec.origin not in ("built-in", "frozen"):
        for folder in spec.submodule_search_locations or ():
            return origin_of(folder)
    return Origin.STANDARD


def _share(name: str) -> None:
    scope = ledger.scopes[-1]
    if name.startswith(_PLUGIN_PREFIX) or not scope.is_first("shares", name):
        return
    if name in _session.unwatched:
        ledger.untracked(f"it uses the module {name}, which was imported before the compiler ran")
    scope.add("shares", name)
    known = _session.roots.setdefault(name, scope.reader.roots)
    scope.reader.roots |= known
    if scope.in_hook:
        _session.before_sharing(name)


def _read_providers(folder: str, name: str) -> list[str]:
    try:
        status = _stat(folder)
    except OSError:
        status = None
    if status and stat.S_ISREG(status.st_mode):  # A zip archive.
        files.read_content(folder)
    stamp = status.st_ctime_ns if status else 0
    if folder not in _session.listings or _session.listings[folder][0] != stamp:
        _session.listings[folder] = (stamp, files.names_in(folder) or [])
    providers = [
        file
        for file in _session.listings[folder][1]
        if file.startswith(name)
        and (
            file[len(name) :] in ("", ".py", ".pyc")
            or (file.startswith(name + ".") and file.endswith(".so"))
        )
    ]
    reader = ledger.scopes[-1].reader
    own_roots = reader.roots
    reader.roots = ledger.places.search_anchors(folder) or own_roots
    ledger.read_path("modules", folder, "".join(file + "/" for file in providers), name)
    reader.roots = own_roots
    return providers


def _read_search(name: str, folders: Iterable[object]) -> None:
    """Note what each folder offers, up to the first that has the module."""
    for entry in folders:
        if not isinstance(entry, str):
            continue
        folder = entry or "."
        if origin_of(folder) is Origin.STANDARD and name in sys.stdlib_module_names:
            return
        if origin_of(folder) in LIBRARIES:
            continue
        providers = _read_providers(folder, name)
        is_package = name in providers and _read_providers(os.path.join(folder, name), "__init__")
        if is_package or any(file != name for file in providers):
            return


def _read_top_level_search(name: str) -> None:
    scope = ledger.scopes[-1]
    if name in sys.builtin_module_names or not scope.is_first("search", name, *sys.path):
        return
    # Where the plug-in's own folders were searched is its own affair, whoever was importing.
    in_library, ledger.mode.in_library = ledger.mode.in_library, False
    _read_search(name, list(sys.path))
    if scope.in_hook and not in_library:
        ledger.read("setting", _SEARCH_PATH, "=" + _session.search_path)
    ledger.mode.in_library = in_library


def _watch_path_finder(original: Function) -> Any:
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if ledger.watching() and path is None:
            _read_top_level_search(name)
        elif ledger.watching():
            _read_search(name.rpartition(".")[2], list(path))
        spec = original(name, path, target)
        if spec is not None:
            _found_on_path.add(name)
        return spec

    return staticmethod(find_spec)


def _read_library_file(path: str) -> None:
    """The compiler hashes these, which mostly costs it one stat."""
    try:
        if _stat(path).st_ctime_ns > _session.started_ns:
            ledger.scopes[-1].add_once("untracked", f"'{path}' changed during the build")
    except OSError:
        return
    ledger.read_path("content", path, "")


def _read_module_file(spec: ModuleSpec, origin: Origin) -> None:
    if not spec.has_location or not spec.origin or origin is Origin.OWN:
        return
    if origin in LIBRARIES:
        _read_library_file(spec.origin)
        return
    if spec.name not in _found_on_path:  # Such as an editable install, whose path is fixed.
        ledger.places.notice(spec.origin)
    if not isinstance(spec.loader, SourceFileLoader):
        files.read_content(getattr(spec.loader, "archive", spec.origin))


def _watch_load(original: Function) -> Function:
    def load(spec: ModuleSpec) -> Any:
        origin = _origin_of_spec(spec)
        outer, ledger.mode.in_library = ledger.mode.in_library, False
        ledger.mode.library_depth += origin in LIBRARIES
        try:
            if ledger.watching() and origin not in LIBRARIES:
                _share(spec.name.partition(".")[0])
                if spec.name in sys.modules:  # Another plug-in has just caught up and loaded it.
                    return sys.modules[spec.name]
            ledger.mode.in_library = origin in LIBRARIES
            if ledger.watching():
                _read_module_file(spec, origin)
            module = original(spec)
            if origin in LIBRARIES:
                patching.announce_import(spec.name, module)
            return module
        finally:
            ledger.mode.in_library = outer
            ledger.mode.library_depth -= origin in LIBRARIES

    return load


def _use_module(name: str) -> None:
    """An import of a module that is loaded already raises no event and asks no finder."""
    top = name.partition(".")[0]
    if top == "ge" or top not in sys.modules or not ledger.scopes[-1].is_first("uses", top):
        return
    spec = getattr(sys.modules[top], "__spec__", None)
    if spec is None or _origin_of_spec(spec) not in LIBRARIES:
        _share(top)
    _read_top_level_search(top)


def _watch_import_statement(original: Function) -> Function:
    def watcher(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if (
            level == 0
            and ledger.watching_plugin()
            and origin_of_frame(caller_frame()) is not Origin.OWN
        ):
            _use_module(name)
        return original(name, globals, locals, fromlist, level)

    return watcher


def _watch_import_by_name(original: Function) -> Function:
    def watcher(name: str, package: str | None = None) -> Any:
        if ledger.watching_plugin() and isinstance(name, str):
            _use_module(package or "" if name.startswith(".") else name)
        return original(name, package)

    return watcher


def _watch_extension(original: Function) -> Function:
    def create_module(loader: ExtensionFileLoader, spec: ModuleSpec) -> Any:
        # Libraries try optional packages, which the plug-in does not then call.
        if origin_of(loader.path) not in LIBRARIES and not ledger.mode.library_depth:
            ledger.untracked(f"it uses the native extension {spec.name}, whose reads are unseen")
        return original(loader, spec)

    return create_module


def _on_source(name: str, path: str, content: bytes) -> None:
    if ledger.watching():
        _share(name.partition(".")[0])
        ledger.scopes[-1].reader.roots |= ledger.places.search_anchors(path)
        files.read_bytes(path, content)


def _scan(value: object) -> None:
    if isinstance(value, str):
        if "/" in value:
            ledger.places.notice(value)
    elif isinstance(value, (tuple, frozenset)):
        for item in value:
            _scan(item)
    elif isinstance(value, CodeType):
        if "modules" in value.co_names:  # Through sys.modules it can reach anyone's.
            _share(_EVERYTHING)
        if "random" in value.co_names:  # The global generators.
            _share("random")
        if {"now", "today"} & {item for item in value.co_consts if isinstance(item, str)} and (
            "datetime64" in value.co_names
        ):
            ledger.untracked("it read the clock (numpy.datetime64)")
        _scan(value.co_consts)


def on_exec(code: object) -> None:
    """Look through a user's code for what no watcher can see."""
    is_users = isinstance(code, CodeType) and origin_of(code.co_filename) is Origin.USER
    if is_users and ledger.watching_plugin():
        _scan(code)


def describe_search_path() -> str:
    """sys.path by its anchors, as it is once the plug-ins are imported."""
    places = ledger.places
    plugins = {label for label in places.anchors if label.startswith("plugin")}
    labels = {folder: label for label, folder in places.anchors.items() if label != CWD}
    with ledger.blind():
        names = [
            labels.get(folder)
            or places.names(os.path.normpath(folder), places.search_anchors(folder) or plugins)
            for folder in map(str, sys.path)
            if origin_of(folder) in (Origin.INSTALLED, Origin.USER) and not folder.endswith(".zip")
        ]
    _session.search_path = repr(names)
    return _session.search_path


def _read_loaded_module(name: str, module: ModuleType) -> None:
    spec = getattr(module, "__spec__", None)
    if spec is None:
        return
    if _origin_of_spec(spec) not in LIBRARIES:
        _session.unwatched.add(name.partition(".")[0])
    if spec.has_location and spec.origin and name != "__main__":
        _read_library_file(spec.origin)
    if "." not in name and spec.has_location and name not in ("ge", "__main__"):
        _read_search(name, list(sys.path))


def start(before_sharing: Callable[[str], None]) -> None:
    """Note the modules that Python loaded before we could look, and those that it looked for."""
    global _session
    _session = _Session(before_sharing)
    for name, module in list(sys.modules.items()):
        _read_loaded_module(name, module)
    for name in ("sitecustomize", "usercustomize"):
        _read_search(name, list(sys.path))


def install() -> None:
    source.compile_from_source()
    source.listeners.append(_on_source)
    patching.replace_method(PathFinder, "find_spec", _watch_path_finder)
    patching.replace_method(ExtensionFileLoader, "create_module", _watch_extension)
    _machinery._load_unlocked = _watch_load(_machinery._load_unlocked)
    patching.replace(builtins, "__import__", _watch_import_statement)
    patching.replace(importlib, "import_module", _watch_import_by_name)
    patching.replace(importlib.util, "find_spec", _watch_import_by_name)
