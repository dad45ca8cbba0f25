"""A folder of OMs, named by their keys, that any number of processes share.

An OM arrives by a rename and never changes, and a loaded model outlives its file. So readers take
no lock, and anyone may evict. Locks only spare a second compile of the same model.

A compile with plug-ins also leaves a receipt of what they read. One key may then have several OMs,
each beside its receipt.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from ge import _bridge

DEFAULT_LIMIT = 10 << 30
_MOST_RECEIPTS_TRIED = 16
_ABANDONED_SECONDS = 24 * 3600


class OmCache:
    def __init__(self, folder: str, limit: int | None, writable: bool) -> None:
        """Raises OSError if the folder cannot be used."""
        self.folder = Path(folder).absolute()
        self.limit = limit or DEFAULT_LIMIT
        self.writable = writable
        if writable:
            os.makedirs(self.folder.parent, 0o700, exist_ok=True)
            self.folder.mkdir(0o700, exist_ok=True)
        status = self.folder.lstat()  # A link could lead eviction to the user's own OMs.
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError(f"'{self.folder}' is a link, or other users can write to it")

    @contextlib.contextmanager
    def digests(self) -> Iterator[_bridge.FileDigests]:
        """Of files' contents. One that has not changed since an earlier use is not read."""
        memo, saved = self.folder / "digests", b""
        with contextlib.suppress(OSError):
            saved = memo.read_bytes()
        known = _bridge.FileDigests(saved)
        yield known
        if known.learned() and self.writable:
            with contextlib.suppress(OSError), self.workplace("digests") as folder:
                (folder / memo.name).write_bytes(known.serialize())
                (folder / memo.name).replace(memo)

    def find(self, key: str) -> Path | None:
        path = self.folder / f"{key}.om"
        try:
            written = path.stat().st_mtime_ns
        except OSError:
            return None
        if self.writable:
            with contextlib.suppress(OSError):
                # A new time of writing would fail another process that is reading the file.
                os.utime(path, ns=(time.time_ns(), written))
        return path

    def find_by_receipt(self, key: str, holds: Callable[[bytes], bool]) -> Path | None:
        used = []
        for om in self.folder.glob(f"{key}-*.om"):
            with contextlib.suppress(OSError):
                used.append((om.stat().st_atime_ns, om))
        for _, om in sorted(used, reverse=True)[:_MOST_RECEIPTS_TRIED]:
            with contextlib.suppress(OSError):
                if holds(om.with_suffix(".receipt").read_bytes()):
                    return self.find(om.stem)
        return None

    @contextlib.contextmanager
    def locked(self, key: str) -> Iterator[None]:
        # Keys share 256 files, which therefore never need removing.
        with open(self.folder / f"lock-{key[:2]}", "wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                for left in self.folder.glob(f"work-{key}-*"):  # By a process that was killed.
                    shutil.rmtree(left, ignore_errors=True)
                yield
            finally:
                fcntl.flock(lock, fcntl.LOCK_UN)  # A forked child may still hold the descriptor.

    @contextlib.contextmanager
    def workplace(self, key: str) -> Iterator[Path]:
        with tempfile.TemporaryDirectory("", f"work-{key}-", self.folder, True) as folder:
            yield Path(folder)

    def keep(self, key: str, om: Path, receipt: Path | None) -> None:
        """Moves the files in from a workplace."""
        size = om.stat().st_size
        if size > self.limit:
            raise OSError(f"its OM has {size} bytes, which is more than ATC_CACHE_MAX_SIZE allows")
        if receipt:
            key += "-" + hashlib.sha256(receipt.read_bytes()).hexdigest()
        for file in filter(None, [om, receipt]):
            file.chmod(0o600)  # Whoever made or copied the folder may have left it open.
            file.replace(self.folder / f"{key}{file.suffix}")
        self.find(key)
        self._evict()

    def _evict(self) -> None:
        oms = []
        for entry in self.folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                status = entry.stat()
                if entry.suffix == ".om":
                    oms.append((status.st_atime_ns, status.st_size, entry))
                elif entry.match("work-*") and status.st_mtime < time.time() - _ABANDONED_SECONDS:
                    shutil.rmtree(entry, ignore_errors=True)
        total = 0
        for _, size, path in sorted(oms, reverse=True):
            total += size
            if total > self.limit:
                path.with_suffix(".receipt").unlink(missing_ok=True)
                path.unlink(missing_ok=True)
