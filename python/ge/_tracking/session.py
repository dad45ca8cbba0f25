"""Puts the watchers in place, and notes what Python read before they were."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

from ge._bridge import before_sharing_module
from ge._tracking import (
    environment,
    files,
    generators,
    imports,
    ledger,
    listings,
    patching,
    streams,
    untrackable,
)

_AUDIT_HANDLERS: dict[str, Callable[..., None]] = {
    "open": files.on_open,
    "exec": imports.on_exec,
}
_AUDITED = frozenset([*_AUDIT_HANDLERS, *untrackable.AUDIT_EVENTS])


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _AUDITED or not ledger.watching():
        return
    if handler := _AUDIT_HANDLERS.get(event):
        handler(*arguments)
    else:
        ledger.untracked(untrackable.AUDIT_EVENTS[event])


@functools.cache
def _install() -> None:
    for watcher in (files, imports, environment, untrackable, generators, streams, listings):
        watcher.install()
    patching.rebind()
    sys.addaudithook(_audit)


def _read_libpython() -> None:
    """The key has the program, which for a shared build says little."""
    with ledger.blind(), open("/proc/self/maps", errors="surrogateescape") as maps:
        paths = {line.split(maxsplit=5)[-1].rstrip("\n") for line in maps if "/libpython3" in line}
    prefix = ledger.places.anchors["prefix"] + "/"
    for path in paths:
        anchor = "prefix" if path.startswith(prefix) else ""
        ledger.read("content", path.removeprefix(prefix), "", anchor=anchor)


def _read_site_folders() -> None:
    for label, folder in ledger.places.anchors.items():
        if label.startswith("site"):
            for name in files.read_listing(folder, ".pth"):
                files.read_content(os.path.join(folder, name))
    # What those files add to the path stays where it is when a checkout moves.
    for folder in map(str, sys.path):
        if folder not in ledger.places.anchors.values():
            ledger.places.notice(folder)


def start(anchors: dict[str, str]) -> list[bytes]:
    _install()
    ledger.reset(anchors)
    ledger.begin("", "", in_hook=False, muted=False)
    ledger.mode.in_library = True
    try:
        _read_libpython()
        _read_site_folders()
        environment.start()
        imports.start(lambda name: before_sharing_module(os.fsencode(name)))
        generators.start()
    finally:
        ledger.mode.in_library = False
    return ledger.scopes.pop().rows


def end() -> list[bytes]:
    scope = ledger.scopes[-1]
    try:
        generators.check()
        if not scope.in_hook:
            scope.add("search_path", imports.describe_search_path())
    finally:
        ledger.scopes.pop()
    return scope.rows
