"""Watches files: their contents, their status and links."""

import opcode
import os
import posixpath
from os import readlink as _readlink
from types import FrameType
from typing import Any

from ge._bridge import ReadKind
from ge._tracking import patching, routes, tracker
from ge._tracking.origins import Origin, callers, calling_origin, origin_of, standard_module_of
from ge._tracking.patching import Function

WATCHED = (
    *("stat", "lstat", "fstat", "open", "access", "readlink", "getcwd", "getcwdb", "isatty"),
    *("read", "pread", "readv", "preadv", "listdir", "scandir", "write"),
)

_WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
# Imports are tracked by what they find, and metadata only tests whether its copies are fresh.
IMPORT_MACHINERY = ("importlib._bootstrap_external", "_frozen_importlib_external")
_BOOKKEEPERS = (*IMPORT_MACHINERY, "importlib.metadata")
# The standard functions that take only a file's type from its status.
_TYPE_TESTS = {"exists", "lexists", "resolve", "updatecache", "checkcache"} | {
    f"is{gap}{kind}" for gap in ("", "_") for kind in ("dir", "file", "link", "symlink")
}


def path_of(target: Any, folder: int | None = None) -> str:
    if isinstance(target, int):
        try:
            return _readlink(f"/proc/self/fd/{target}")
        except OSError:
            return os.devnull
    path = os.fsdecode(target)
    return path if folder is None else os.path.join(path_of(folder), path)


def read(kind: ReadKind, path: str, detail: str = "") -> None:
    # Tracebacks and warnings quote sources, which count already.
    is_quoted = routes.is_source(path) and "linecache" in map(standard_module_of, callers())
    if is_quoted or (origin_of(path) is Origin.OWN and path.endswith(".py")):
        return
    known = routes.by_site(path)
    if tracker.read(kind, path, detail, known) == "absent" and known and detail != "type":
        routes.note_failure()


def read_tree(path: str, outer: tuple[tuple[int, int], ...] = ()) -> None:
    read(ReadKind.CONTENT, path)
    with tracker.paused():
        if not os.path.isdir(path):
            return
        status, names = os.stat(path), os.listdir(path)
    if (identity := (status.st_dev, status.st_ino)) not in outer:  # A link may lead back up.
        read(ReadKind.LISTING, path)
        for name in names:
            read_tree(os.path.join(path, name), (*outer, identity))


def on_open(target: Any, _mode: object = None, flags: int = 0) -> None:
    if not tracker.watching():
        return
    path = path_of(target)
    if flags & _WRITE_FLAGS:
        if path != os.devnull:
            tracker.untracked(f"it wrote to '{path}'")
    elif not isinstance(target, int):
        read(ReadKind.CONTENT, path)
    elif target == 0 or _is_inherited(target):
        tracker.untracked("it read standard input, or another stream that it did not open")


def _is_inherited(descriptor: int) -> bool:
    """Python opens nothing that a child would inherit."""
    try:
        return os.get_inheritable(descriptor)
    except OSError:
        return False


def _is_plugins_question() -> bool:
    return (
        tracker.watching_plugin()
        and standard_module_of(next(callers(), None)) not in _BOOKKEEPERS
        and calling_origin() is not Origin.OWN
    )


def _attribute_taken(frame: FrameType) -> str:
    """The attribute that the frame is about to take from the result of its call, or ""."""
    code = frame.f_code.co_code[frame.f_lasti + 2 :]
    for operation, argument in zip(code[::2], code[1::2], strict=True):
        name = opcode.opname[operation]
        if name == "LOAD_ATTR":
            return frame.f_code.co_names[argument >> ("LOAD_SUPER_ATTR" in opcode.opmap)]
        if name != "CACHE":
            break
    return ""


def read_status(path: str, *, follow: bool) -> None:
    """Most fields differ in any other checkout, so all count only if the use is not plain."""
    field = ""
    for frame in callers():
        is_standard = bool(standard_module_of(frame))
        if not is_standard or frame.f_code.co_name not in ("stat", "lstat"):
            is_test = is_standard and frame.f_code.co_name in _TYPE_TESTS
            field = "type" if is_test else _attribute_taken(frame).removesuffix("_ns")
            break
    if field == "st_atime":
        tracker.untracked(f"it used the st_atime of '{path}'")
    read(ReadKind.STATUS if follow else ReadKind.LINK_STATUS, path, field)


def _note_stat(path: Any, *, dir_fd: int | None = None, follow_symlinks: bool = True) -> None:
    if _is_plugins_question():
        read_status(path_of(path, dir_fd), follow=follow_symlinks)


def _note_lstat(path: Any, *, dir_fd: int | None = None) -> None:
    _note_stat(path, dir_fd=dir_fd, follow_symlinks=False)


def _note_access(path: Any, mode: int, *, dir_fd: int | None = None, **_: bool) -> None:
    if _is_plugins_question():
        read(ReadKind.ACCESS, path_of(path, dir_fd), str(mode))


def _note_readlink(path: Any, *, dir_fd: int | None = None) -> None:
    if _is_plugins_question():
        read(ReadKind.LINK_TARGET, path_of(path, dir_fd))


def _note_getcwd() -> None:
    if _is_plugins_question():
        routes.note_working_folder(is_shown=calling_origin() is not Origin.KNOWN)


def _watch_open(original: Function) -> Function:
    def watcher(path: Any, flags: int, mode: int = 0o777, *, dir_fd: int | None = None) -> Any:
        on_open(path_of(path, dir_fd), None, flags)  # The audit event leaves out the folder.
        with tracker.paused():
            return original(path, flags, mode, dir_fd=dir_fd)

    return watcher


def _watch_realpath(original: Function) -> Function:
    # One question. Those that it asks on its way would tie the entry to every folder above.
    def watcher(filename: Any, **options: Any) -> Any:
        if not _is_plugins_question():
            return original(filename, **options)
        path = os.fsdecode(filename) or "."
        if not path.startswith("/"):
            _note_getcwd()
        if options.get("strict"):
            read(ReadKind.STATUS, path, "type")
        read(ReadKind.REAL_PATH, path)
        with tracker.paused():
            return original(filename, **options)

    return watcher


def install() -> None:
    patching.before(os, "stat", _note_stat)
    patching.before(os, "fstat", lambda fd: _note_stat(fd))
    patching.before(os, "lstat", _note_lstat)
    patching.before(os, "access", _note_access)
    patching.before(os, "readlink", _note_readlink)
    patching.before(os, "getcwd", _note_getcwd)
    patching.before(os, "getcwdb", _note_getcwd)
    patching.before(os, "isatty", lambda fd: tracker.read(ReadKind.TERMINAL, str(fd)))
    for name in ("read", "pread", "readv", "preadv"):
        patching.before(os, name, lambda fd, *_: on_open(fd))
    patching.replace(os, "open", _watch_open)
    patching.replace(posixpath, "realpath", _watch_realpath)
