"""Watches imports: where they looked, and what they found."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from typing import Any

from ge import _bridge, _importing
from ge._bridge import Actor, ReadKind
from ge._tracking import patching, routes, source, tracker
from ge._tracking.origins import LIBRARIES, Origin, callers, origin_of, origin_of_frame
from ge._tracking.patching import Function

# What packaging tools have Python import as it starts. They only steer later imports.
_IMPORT_HOOKS = re.compile(r"_distutils_hack|_virtualenv|_+editable.*|__main__")

_machinery: Any = sys.modules["_frozen_importlib"]
_found_by_search: set[str] = set()


def _origin_of_spec(spec: ModuleSpec) -> Origin:
    if spec.has_location and spec.origin:
        return origin_of(spec.origin)
    if spec.origin not in ("built-in", "frozen"):
        for folder in spec.submodule_search_locations or ():
            return origin_of(folder)
    return Origin.STANDARD


def _read_providers(folder: str, name: str) -> list[str]:
    known = routes.by_search(folder)
    with tracker.paused():
        is_archive = os.path.isfile(folder)
    if is_archive:
        tracker.read(ReadKind.CONTENT, folder, "", known)
    return tracker.read(ReadKind.MODULES, folder, name, known).split("/")[:-1]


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


def _watch_path_finder(original: Function) -> Any:
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        if tracker.watching():
            _read_search(name.rpartition(".")[2], list(sys.path if path is None else path))
        spec = original(name, path, target)
        if spec is not None:
            _found_by_search.add(spec.origin)
        return spec

    return staticmethod(find_spec)


def _watch_source(original: Callable[[str], bytes]) -> Callable[[str], bytes]:
    def read_source(path: str) -> bytes:
        if not tracker.watching():
            return original(path)
        is_found = path in _found_by_search or path == _importing.file_of(_importing.plugin.get())
        known = routes.by_search(path) if is_found else []
        tracker.read(ReadKind.CONTENT, path, "", known)
        text = original(path)
        routes.note_module(path, known, text)
        return text

    return read_source


def _watch_load(original: Function) -> Function:
    def load(spec: ModuleSpec) -> Any:
        is_library = _origin_of_spec(spec) in LIBRARIES
        if not tracker.watching():
            module = original(spec)
        else:
            with tracker.acting_as(Actor.LIBRARY if is_library else Actor.PLUGIN):
                if is_library:
                    _read_module_file(spec)
                elif spec.has_location and not isinstance(spec.loader, SourceFileLoader):
                    routes.show_every_place()  # There is no source to look through.
                module = original(spec)
        if is_library:
            patching.announce_import(spec.name, module)
        return module

    return load


def _watch_extension(original: Function) -> Function:
    def create_module(loader: ExtensionFileLoader, spec: ModuleSpec) -> Any:
        # Libraries try optional packages, whose calls to the C library are watched like their own.
        is_optional = any(
            frame.f_code.co_name == "<module>" and origin_of_frame(frame) is Origin.KNOWN
            for frame in callers()
        )
        if origin_of(loader.path) not in LIBRARIES and not is_optional:
            tracker.untracked(f"it uses the native extension {spec.name}, whose reads are unseen")
        try:
            return original(loader, spec)
        finally:
            _bridge.watch_native_calls()

    return create_module


def _read_module_file(spec: ModuleSpec) -> None:
    if spec.has_location and spec.origin and origin_of(spec.origin) is not Origin.OWN:
        tracker.read(ReadKind.CONTENT, spec.origin)


def _read_start() -> None:
    """What Python loaded before we could look, and what it looked for."""
    with tracker.paused(), open("/proc/self/maps", errors="surrogateescape") as maps:
        mapped = {line.split(maxsplit=5)[-1].rstrip("\n") for line in maps if "/libpython3" in line}
    for path in mapped:  # The key has the program, which for a shared build says little.
        tracker.read(ReadKind.CONTENT, path, "", routes.by_installation(path))
    for folder in routes.site_folders():
        for entry in tracker.read(ReadKind.LISTING, folder, ".pth").split("/")[:-1]:
            tracker.read(ReadKind.CONTENT, os.path.join(folder, entry[:-1]))  # Less its type.
    for name in ("sitecustomize", "usercustomize"):
        _read_search(name, list(sys.path))
    for name, module in list(sys.modules.items()):
        spec = getattr(module, "__spec__", None)
        if spec is None:
            continue
        _read_module_file(spec)
        if not spec.has_location or name == "ge":
            continue
        if "." not in name:
            _read_search(name, list(sys.path))
        if _origin_of_spec(spec) not in LIBRARIES and not _IMPORT_HOOKS.match(name):
            with tracker.acting_as(Actor.PLUGIN):
                tracker.untracked(f"the module {name} ran unwatched, as Python started")


def install() -> None:
    _read_start()
    source.compile_from_source()
    source.read_source = _watch_source(source.read_source)
    setattr(PathFinder, "find_spec", _watch_path_finder(PathFinder.find_spec))  # noqa: B010
    create_module = _watch_extension(ExtensionFileLoader.create_module)
    setattr(ExtensionFileLoader, "create_module", create_module)  # noqa: B010
    _machinery._load_unlocked = _watch_load(_machinery._load_unlocked)
