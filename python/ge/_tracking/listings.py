"""Sorts and watches listings.

Their order is the file system's, so two copies of a folder would give a plug-in different results.
"""

import os
from collections.abc import Iterator
from typing import Any

from ge._bridge import ReadKind
from ge._tracking import files, patching, tracker
from ge._tracking.origins import callers, standard_module_of
from ge._tracking.patching import Function


class _Scan:
    """What os.scandir returns, over entries that have been read already."""

    def __init__(self, entries: list[Any]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        return next(self._entries)

    def __enter__(self) -> "_Scan":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())


def _read_listing(path: Any) -> None:
    """With the types of its entries."""
    if (
        tracker.watching()
        and standard_module_of(next(callers(), None)) not in files.IMPORT_MACHINERY
    ):
        files.read(ReadKind.LISTING, files.path_of("." if path is None else path))


def _watch_listdir(original: Function) -> Function:
    def watcher(path: Any = None) -> Any:
        _read_listing(path)
        return sorted(original(path))

    return watcher


def _watch_scandir(original: Function) -> Function:
    def watcher(path: Any = None) -> Any:
        if isinstance(path, int):  # Its entries do not know their folder.
            tracker.untracked("it listed a folder by its descriptor")
        _read_listing(path)
        return _Scan(sorted(original(path), key=lambda entry: entry.name))

    return watcher


def _note_status(entry: os.DirEntry[Any], *, follow_symlinks: bool = True) -> None:
    if tracker.watching_plugin():
        files.read_status(os.fsdecode(entry.path), follow=follow_symlinks)


def install() -> None:
    patching.replace(os, "listdir", _watch_listdir)
    patching.replace(os, "scandir", _watch_scandir)
    patching.before_method(os.DirEntry, "stat", _note_status)
    patching.before_method(os.DirEntry, "inode", _note_status)
