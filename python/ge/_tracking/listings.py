"""Sorts and watches listings.

Their order is the file system's, so two copies of a folder would give a plug-in different results.
"""

import functools
import os
from collections.abc import Iterator
from typing import Any

from ge._tracking import ledger, patching
from ge._tracking.files import IMPORT_MACHINERY, path_of, read_listing, read_type
from ge._tracking.origins import caller_frame
from ge._tracking.patching import Function


class _Entry:
    """A DirEntry whose questions are noted."""

    def __init__(self, entry: os.DirEntry[Any], folder: str) -> None:
        self._entry = entry
        self._location = os.path.join(folder, os.fsdecode(entry.name))
        self.name = entry.name
        self.path = entry.path

    def _asked(self, follow: bool) -> os.DirEntry[Any]:
        if ledger.watching() and "__pycache__" not in self._location:
            read_type(self._location, follow=follow)
        return self._entry

    def is_dir(self, *, follow_symlinks: bool = True) -> bool:
        return self._asked(follow_symlinks).is_dir(follow_symlinks=follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> bool:
        return self._asked(follow_symlinks).is_file(follow_symlinks=follow_symlinks)

    def is_symlink(self) -> bool:
        return self._asked(False).is_symlink()

    def is_junction(self) -> bool:
        return False

    def stat(self, *, follow_symlinks: bool = True) -> os.stat_result:
        return os.stat(self._location, follow_symlinks=follow_symlinks)

    def inode(self) -> int:
        return self.stat(follow_symlinks=False).st_ino

    def __fspath__(self) -> Any:
        return self.path

    def __repr__(self) -> str:
        return repr(self._entry)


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


def _watch_listdir(original: Function) -> Function:
    def watcher(path: Any = ".") -> Any:
        is_import = caller_frame().f_globals.get("__name__") in IMPORT_MACHINERY
        if ledger.watching() and not is_import:
            read_listing(path_of("." if path is None else path))
        return sorted(original(path))

    return watcher


def _watch_scandir(original: Function) -> Function:
    def watcher(path: Any = ".") -> Any:
        folder = path_of("." if path is None else path)
        if ledger.watching():
            read_listing(folder)
        entries = sorted(original(path), key=lambda entry: entry.name)
        return _Scan([_Entry(entry, folder) for entry in entries] if ledger.watching() else entries)

    return watcher


@functools.cache
def install() -> None:
    patching.replace(os, "listdir", _watch_listdir)
    patching.replace(os, "scandir", _watch_scandir)
    patching.rebind()
