"""Finds what a job depends on that its target did not ask `Setup` for.

Those are the packages that its Python imports, the files that it reads and the programs that it
starts. What a program or native code goes on to read cannot be seen from here.
"""

from __future__ import annotations

import json
import os
import sys
import sysconfig
from collections.abc import Iterable
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from ge.targets._setup import Kind, Read, Setup

_MODULE, _FILE, _WRITTEN, _PROGRAM = range(4)
_STARTS = ("subprocess.Popen", "os.exec", "os.posix_spawn")
_SYSTEM = (Path("/dev"), Path("/proc"), Path("/sys"))


def _is_within(path: Path, places: Iterable[Path]) -> bool:
    return any(path.is_relative_to(place) for place in places)


def _is_standard(path: Path) -> bool:
    """The folder of Python's own library may hold that of the installed packages."""
    own = [Path(sysconfig.get_path("stdlib")).resolve()]
    return _is_within(path, own) and not {"site-packages", "dist-packages"} & set(path.parts)


def _package_of(module: str) -> Read | None:
    """Its outermost package that is more than a namespace, named by a path like google/protobuf."""
    parts = module.split(".")
    for count in range(1, len(parts) + 1):
        name = ".".join(parts[:count])
        spec = getattr(sys.modules.get(name), "__spec__", None) or _find(parts[:count])
        if spec is None or spec.has_location:
            found = Path(spec.origin) if spec and spec.origin else None
            found = found.parent if found and found.stem == "__init__" else found
            return Read(Kind.PACKAGE, "/".join(parts[:count]), (), found)
    return None


def _find(parts: list[str]) -> ModuleSpec | None:
    return PathFinder.find_spec(parts[-1], [os.path.join(top, *parts[:-1]) for top in sys.path])


class Watch:
    """From now until the process ends. Its forks are watched too, as they share one log."""

    def __init__(self, target: Path) -> None:
        self._own = [target, Path.cwd(), Path(__file__).resolve().parents[1], *_SYSTEM]
        self._log = os.memfd_create("watch")
        self._is_on = True
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._hear)

    def find_spec(self, name: str, *_: object) -> None:
        top = name.partition(".")[0]
        if top not in sys.stdlib_module_names and top not in ("ge", "ge_target"):
            self._note(_MODULE, name)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "ctypes.dlopen", *_STARTS):
            return
        if not isinstance(arguments[0], str | bytes | os.PathLike):
            return
        name = os.fsdecode(arguments[0])
        if event == "open":
            writes = arguments[2] & (os.O_WRONLY | os.O_RDWR)
            self._note(_WRITTEN if writes else _FILE, os.path.abspath(name))
        elif "/" in name:
            self._note(_FILE, os.path.abspath(name))
        elif event in _STARTS:
            self._note(_PROGRAM, name)

    def _note(self, kind: int, name: str) -> None:
        if self._is_on:
            os.write(self._log, f"{json.dumps([kind, name])}\n".encode())

    def add_reads(self, setup: Setup) -> None:
        """Ends the watch. In a tool that the target has named, its choice of files holds."""
        self._is_on = False
        notes: list[set[str]] = [set(), set(), set(), set()]
        for line in os.pread(self._log, os.fstat(self._log).st_size, 0).splitlines():
            kind, name = json.loads(line)
            notes[kind].add(name)
        known = {*self._own, Path(sys.executable).resolve()}
        known.update(read.found.resolve() for read in setup._reads if read.found)

        def is_new(path: Path) -> bool:
            return not _is_within(path.resolve(), known) and not _is_standard(path.resolve())

        setup._is_open = True
        packages = dict.fromkeys(filter(None, map(_package_of, sorted(notes[_MODULE]))))
        for package in [read for read in packages if not read.found or is_new(read.found)]:
            setup._note(package)
            known.update([package.found.resolve()] if package.found else [])
        # A file that it also writes is its log or its own cache.
        for file in map(Path, sorted(notes[_FILE] - notes[_WRITTEN])):
            if "__pycache__" not in file.parts and is_new(file) and not file.is_dir():
                setup.path(file)
        for program in sorted(notes[_PROGRAM]):
            setup.program(program)
