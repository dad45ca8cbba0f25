"""Watches files: their contents, their status, links and listings."""

import hashlib
import os
import posixpath
import stat
from os import listdir as _listdir
from os import readlink as _readlink
from os import stat as _stat
from types import FrameType
from typing import Any

from ge._tracking import ledger, patching
from ge._tracking.ledger import ABSENT
from ge._tracking.origins import (
    Origin,
    caller_frame,
    origin_of,
    origin_of_frame,
    standard_module_of,
)
from ge._tracking.patching import Function
from ge._tracking.places import CWD

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_LARGEST_TEXT = 1 << 20  # Larger files are taken to hold data, not paths.
# Imports are tracked by what they find. The others only test whether their copies are fresh.
IMPORT_MACHINERY = ("importlib._bootstrap_external", "_frozen_importlib_external")
_BOOKKEEPERS = (*IMPORT_MACHINERY, "linecache", "importlib.metadata")
_STATUS_FIELDS = {
    **{name: name for name in ("st_mode", "st_size", "st_ino", "st_dev", "st_nlink")},
    **{name: name for name in ("st_uid", "st_gid", "st_mtime_ns", "st_ctime_ns")},
    "st_mtime": "st_mtime_ns",
    "st_ctime": "st_ctime_ns",
}
_STATUS_ITEMS = (
    *("st_mode", "st_ino", "st_dev", "st_nlink", "st_uid", "st_gid", "st_size"),
    *("st_atime", "st_mtime", "st_ctime"),
)


def path_of(target: Any, folder: int | None = None) -> str:
    if isinstance(target, int):
        try:
            return _readlink(f"/proc/self/fd/{target}")
        except OSError:
            return os.devnull
    path = os.fsdecode(target)
    return path if folder is None else os.path.join(path_of(folder), path)


def _is_watched(caller: FrameType) -> bool:
    return ledger.watching_plugin() and caller.f_globals.get("__name__") not in _BOOKKEEPERS


def read_type(path: str, *, follow: bool = True) -> os.stat_result | None:
    try:
        status = _stat(path, follow_symlinks=follow)
    except (OSError, ValueError):
        status = None
    answer = str(stat.S_IFMT(status.st_mode)) if status else ABSENT
    ledger.read_path("status" if follow else "link_status", path, answer, "type")
    return status


def read_bytes(path: str, content: bytes) -> None:
    ledger.read_path("content", path, hashlib.sha256(content).hexdigest())


def read_content(path: str) -> None:
    if path == os.devnull or origin_of(path) is Origin.OWN:
        return
    if path.startswith(("/proc/", "/sys/")):
        ledger.untracked(f"it read '{path}', which describes the machine")
        return
    status = read_type(path)
    if status is None or stat.S_ISDIR(status.st_mode):
        return
    if not stat.S_ISREG(status.st_mode):
        ledger.untracked(f"it read '{path}', which is not a regular file")
    elif ledger.scopes[-1].is_first(path, status.st_ino, status.st_size, status.st_ctime_ns):
        ledger.read_path("content", path, _digest_of(path))


def _digest_of(path: str) -> str:
    try:
        with ledger.blind(), open(path, "rb") as file:
            block = file.read(_LARGEST_TEXT)
            if b"/" in block and len(block) < _LARGEST_TEXT and not ledger.mode.in_library:
                ledger.places.notice(block.replace(b"\\/", b"/").decode(errors="ignore"))
            digest = hashlib.sha256(block)
            while block := file.read(_LARGEST_TEXT):
                digest.update(block)
    except OSError:
        return ABSENT
    return digest.hexdigest()


def names_in(folder: str) -> list[str] | None:
    try:
        with ledger.blind():
            names = _listdir(folder)
    except OSError:
        return None
    return sorted((name for name in names if name != "__pycache__"), key=os.fsencode)


def read_listing(folder: str, suffix: str = "") -> list[str]:
    names = names_in(folder)
    chosen = [name for name in names or () if name.endswith(suffix)]
    answer = ABSENT if names is None else "".join(name + "/" for name in chosen)
    ledger.read_path("listing", folder, answer, suffix)
    return chosen


def read_tree(path: str, outer: tuple[tuple[int, int], ...] = ()) -> None:
    read_content(path)
    status = read_type(path)
    if status and stat.S_ISDIR(status.st_mode):
        identity = (status.st_dev, status.st_ino)
        if identity not in outer:  # A link may lead back up.
            for name in read_listing(path):
                read_tree(os.path.join(path, name), (*outer, identity))


def on_open(target: Any, _mode: str | None, flags: int) -> None:
    if target == 0:
        ledger.untracked("it read standard input")
    if isinstance(target, int):
        return
    path = os.fsdecode(target)
    if not flags & _WRITE_FLAGS:
        read_content(path)
    elif path != os.devnull:
        ledger.untracked(f"it wrote to '{path}'")


class _Status:
    """A stat_result that notes which fields are used. Most would differ in any other checkout."""

    def __init__(self, result: os.stat_result, path: str, kind: str) -> None:
        self._result = result
        self._path = path
        self._kind = kind

    def _use(self, name: str) -> None:
        if not ledger.watching():
            return
        if field := _STATUS_FIELDS.get(name):
            ledger.read_path(self._kind, self._path, str(getattr(self._result, field)), field)
        else:
            ledger.untracked(f"it used the {name} of '{self._path}'")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        value = getattr(self._result, name)
        # From these the standard library takes only the type, and the size of a buffer.
        is_routine = name in ("st_mode", "st_blksize")
        if not is_routine or origin_of_frame(caller_frame()) is not Origin.STANDARD:
            self._use(name)
        return value

    def __getitem__(self, index: Any) -> Any:
        for name in _STATUS_ITEMS[index] if isinstance(index, slice) else [_STATUS_ITEMS[index]]:
            self._use(name)
        return self._result[index]

    def __len__(self) -> int:
        return len(self._result)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, (_Status, tuple)) and bool(self[:] == other[:])

    def __hash__(self) -> int:
        return hash(self[:])

    def __repr__(self) -> str:
        return repr(os.stat_result(self[:]))


def _watch_status(follows: bool) -> patching.Wrap:
    def wrap(original: Function) -> Function:
        def watcher(path: Any, **options: Any) -> Any:
            if not _is_watched(caller_frame()):
                return original(path, **options)
            name = path_of(path, options.get("dir_fd"))
            follow = options.get("follow_symlinks", follows)
            read_type(name, follow=follow)
            return _Status(original(path, **options), name, "status" if follow else "link_status")

        return watcher

    return wrap


def _watch_open(original: Function) -> Function:
    def watcher(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> Any:
        if dir_fd is None or not ledger.watching():
            return original(path, flags, mode, dir_fd=dir_fd)
        on_open(path_of(path, dir_fd), None, flags)  # The audit event leaves out the folder.
        with ledger.blind():
            return original(path, flags, mode, dir_fd=dir_fd)

    return watcher


def _watch_access(original: Function) -> Function:
    def watcher(path: Any, mode: int, **options: Any) -> Any:
        allowed = original(path, mode, **options)
        if ledger.watching_plugin():
            name = path_of(path, options.get("dir_fd"))
            ledger.read_path("access", name, str(int(allowed)), str(mode))
        return allowed

    return watcher


def _watch_readlink(original: Function) -> Function:
    def watcher(path: Any, *, dir_fd: int | None = None) -> Any:
        if not ledger.watching_plugin():
            return original(path, dir_fd=dir_fd)
        name = path_of(path, dir_fd)
        read_type(name, follow=False)
        target = original(path, dir_fd=dir_fd)
        ledger.read_path("link_target", name, "=" + os.fsdecode(target))
        ledger.places.notice(os.fsdecode(target))
        return target

    return watcher


def _watch_realpath(original: Function) -> Function:
    # One question. Those that it asks on its way would tie the entry to every folder above.
    def watcher(filename: Any, **options: Any) -> Any:
        if not ledger.watching_plugin():
            return original(filename, **options)
        path = os.fsdecode(filename) or "."
        if not path.startswith("/"):
            ledger.learn_working_folder()
        if options.get("strict"):
            read_type(path)
        with ledger.blind():
            real = original(filename, **options)
            answer = os.path.relpath(os.fsdecode(real), path)
        ledger.read_path("real_path", path, answer)
        return real

    return watcher


def _watch_getcwd(original: Function) -> Function:
    def watcher() -> Any:
        caller = caller_frame()
        if _is_watched(caller):
            ledger.learn_working_folder()
            if not _only_makes_absolute(caller):
                ledger.read("location", "", ledger.places.anchors[CWD], anchor=CWD)
        return original()

    return watcher


def _only_makes_absolute(caller: FrameType) -> bool:
    names = {frame.f_code.co_name for frame in (caller, caller.f_back) if frame}
    return standard_module_of(caller) in ("posixpath", "pathlib") and "cwd" not in names


def install() -> None:
    patching.replace(os, "stat", _watch_status(follows=True))
    patching.replace(os, "fstat", _watch_status(follows=True))
    patching.replace(os, "lstat", _watch_status(follows=False))
    patching.replace(os, "open", _watch_open)
    patching.replace(os, "access", _watch_access)
    patching.replace(os, "readlink", _watch_readlink)
    patching.replace(os, "getcwd", _watch_getcwd)
    patching.replace(os, "getcwdb", _watch_getcwd)
    patching.replace(posixpath, "realpath", _watch_realpath)
