"""What a target's answers depend on. compiler/targets/fingerprint.cc finds the same again."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Mapping, Sequence
from enum import IntEnum
from pathlib import Path
from typing import NamedTuple

from ge.targets._errors import TargetError


class Kind(IntEnum):
    OPTION = 0
    VARIABLE = 1
    OPTION_PATH = 2
    VARIABLE_PATH = 3
    PACKAGE = 4
    PROGRAM = 5
    PATH = 6


class Read(NamedTuple):
    kind: Kind
    name: str
    files: tuple[str, ...] = ()
    found: Path | None = None


def _is_our_atc(program: Path) -> bool:
    return (
        program.name == "atc"
        and os.access(program, os.R_OK)
        and b"atc (omkit) " in program.read_bytes()
    )


class Setup:
    """Tells a target of its surroundings. All that it is asked for goes into the cache's keys.

    The methods that find a tool return its absolute path, or None if there is none. The tool counts
    by its content: a file, or all in a folder. `files` are glob patterns, from the tool's folder.
    They add to a file, and choose within a folder.
    """

    def __init__(self, soc_version: str, options: Mapping[str, str], user_folder: Path) -> None:
        self.soc_version = soc_version
        self._options = options
        self._user_folder = user_folder
        self._reads: list[Read] = []
        self._is_open = True

    def option(self, name: str, default: str = "") -> str:
        """The value of --target_option=NAME=VALUE. An option that no one asks for is an error."""
        self._note(Read(Kind.OPTION, name))
        return self._options.get(name) or default

    def variable(self, name: str, default: str = "") -> str:
        self._note(Read(Kind.VARIABLE, name))
        return os.environ.get(name) or default

    def option_path(self, name: str, files: Sequence[str] = ()) -> Path | None:
        """The tool that an option names. It is an error if the option names nothing that exists."""
        value = self._options.get(name, "")
        found = self._tool(Kind.OPTION_PATH, name, files, value)
        if value and found is None:
            raise TargetError(f"--target_option={name}={value}: there is no such file or folder")
        return found

    def variable_path(self, name: str, files: Sequence[str] = ()) -> Path | None:
        return self._tool(Kind.VARIABLE_PATH, name, files, os.environ.get(name, ""))

    def package(self, name: str, files: Sequence[str] = ()) -> Path | None:
        """A top-level Python package or module, which this does not import."""
        spec = importlib.util.find_spec(name)
        places = [] if spec is None else [*(spec.submodule_search_locations or []), spec.origin]
        return self._tool(Kind.PACKAGE, name, files, next(filter(None, places), ""))

    def program(self, name: str, files: Sequence[str] = ()) -> Path | None:
        """The first of that name on PATH. omkit's own `atc` is passed over."""
        for folder in filter(None, os.environ.get("PATH", "").split(os.pathsep)):
            program = self._user_folder / folder / name
            if os.access(program, os.X_OK) and program.is_file() and not _is_our_atc(program):
                return self._tool(Kind.PROGRAM, name, files, str(program))
        return self._tool(Kind.PROGRAM, name, files, "")

    def path(self, path: str | os.PathLike[str], files: Sequence[str] = ()) -> Path | None:
        return self._tool(Kind.PATH, os.fspath(path), files, os.fspath(path))

    def _tool(self, kind: Kind, name: str, files: Sequence[str], place: str) -> Path | None:
        if isinstance(files, str):
            raise TypeError(f"files must be a list of patterns, such as [{files!r}]")
        path = self._user_folder / place
        found = path if place and os.path.exists(path) else None
        self._note(Read(kind, name, tuple(files), found))
        return found

    def _note(self, read: Read) -> None:
        if not self._is_open:
            raise RuntimeError(f"ask for '{read.name}' in __init__, so that the cache knows of it")
        self._reads.append(read)
