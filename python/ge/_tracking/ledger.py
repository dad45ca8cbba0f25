"""Where the watchers write what they see. The kinds of read are those of cache/manifest."""

import _thread
import os
from collections.abc import Iterator
from contextlib import contextmanager

from ge._tracking.origins import Origin, origin_of
from ge._tracking.places import CWD, Places

ABSENT = "absent"
_ROW_WIDTH = 6


class Reader:
    """A plug-in, through all its callbacks."""

    def __init__(self, roots: set[str]) -> None:
        self.roots = roots  # The anchors that it may build paths from.
        self.reported: set[tuple[object, ...]] = set()


class Scope:
    """One import or callback."""

    def __init__(self, reader: Reader, *, in_hook: bool, muted: bool) -> None:
        self.reader = reader
        self.in_hook = in_hook
        self.muted = muted
        self.rows: list[bytes] = []

    def add(self, *fields: str | bytes) -> None:
        self.rows += map(os.fsencode, fields)
        self.rows += [b""] * (_ROW_WIDTH - len(fields))

    def add_once(self, *fields: str) -> None:
        if self.is_first(*fields):
            self.add(*fields)

    def is_first(self, *event: object) -> bool:
        """Whether this is new to the plug-in. The compiler remembers what it has been told."""
        if event in self.reader.reported:
            return False
        self.reader.reported.add(event)
        return True


class _Mode(_thread._local):
    blind = False  # The tracker itself is at work.
    in_library = False  # A library's module is being imported.
    library_depth = 0  # Of such imports, also where other modules are imported on their behalf.


mode = _Mode()
scopes: list[Scope] = []
places = Places({})
_readers: dict[str, Reader] = {}


def reset(anchors: dict[str, str]) -> None:
    global places
    places = Places(anchors)
    _readers.clear()


def begin(plugin: str, anchor: str, *, in_hook: bool, muted: bool) -> None:
    reader = _readers.setdefault(plugin, Reader({anchor} if anchor else set()))
    scopes.append(Scope(reader, in_hook=in_hook, muted=muted))


def watching() -> bool:
    return bool(scopes) and not mode.blind


def watching_plugin() -> bool:
    return bool(scopes) and not mode.blind and not mode.in_library


@contextmanager
def blind() -> Iterator[None]:
    outer, mode.blind = mode.blind, True
    try:
        yield
    finally:
        mode.blind = outer


def untracked(reason: str) -> None:
    if watching_plugin():
        scopes[-1].add_once("untracked", reason)


def read(kind: str, name: str, answer: str, *, anchor: str = "", detail: str = "") -> None:
    # What a library read counts for every plug-in, as any of them may go on to use it.
    owner = "library" if mode.in_library else "read"
    scopes[-1].add_once(owner, kind, anchor, name, detail, answer)


def read_path(kind: str, path: str, answer: str, detail: str = "") -> None:
    scope = scopes[-1]
    if origin_of(path) is Origin.OWN or not scope.is_first(kind, path, answer, detail):
        return
    normal = os.path.normpath(path)
    with blind():
        if ".." in path.split("/") and os.path.realpath(path) != os.path.realpath(normal):
            scope.add_once("untracked", f"it went up from a symbolic link in '{path}'")
        names = places.names(normal, scope.reader.roots)
    for anchor, name in names:
        read(kind, name, answer, anchor=anchor, detail=detail)


def learn_working_folder() -> None:
    if watching_plugin():
        scopes[-1].reader.roots.add(CWD)
