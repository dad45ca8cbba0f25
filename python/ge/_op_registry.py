"""The custom ops and ONNX plug-ins of this process, by the plug-in that registered them.

The compiler learns of them only through the messages of ge._op_messages.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ge import _bridge, _importing, _user_code
from ge._op_messages import Part, PartKind


class Registration:
    """Something that a decorator registered under an op type."""

    kind: PartKind

    def __init__(self, op_type: str, definition: Any) -> None:
        if not isinstance(op_type, str) or not op_type:
            raise TypeError(f"an op type must be a non-empty string, not {op_type!r}")
        self.op_type = op_type
        self.definition = definition  # The user's function or class.
        frame = _user_code.user_frame()
        self.where = _user_code.place(frame.f_code.co_filename, frame.f_lineno)
        self._namespace = frame.f_globals

    def is_still_imported(self) -> bool:
        module = sys.modules.get(self._namespace.get("__name__", ""))
        return module is not None and vars(module) is self._namespace

    def describe(self) -> Part:
        return Part(
            kind=self.kind,
            op=self.op_type,
            where=self.where,
            doc="",
            methods=[],
            opsets=[],
            target="",
        )


_Kind = TypeVar("_Kind", bound=Registration)

# The owner "" is the calling program.
_by_owner: dict[str, list[Registration]] = {}
# An installed module outlives the plug-in that imported it, and will not register again.
_dormant: dict[str, list[Registration]] = {}


def each(kind: type[_Kind], op_type: str | None = None) -> Iterator[_Kind]:
    for entries in _by_owner.values():
        for entry in entries:
            if isinstance(entry, kind) and op_type in (None, entry.op_type):
                yield entry


def find(kind: type[_Kind], op_type: str) -> _Kind | None:
    return next(each(kind, op_type), None)


def get(kind: type[_Kind], op_type: str) -> _Kind:
    entry = find(kind, op_type)
    if entry is None:
        raise RuntimeError(
            f"no Python plug-in has registered this part of the op '{op_type}'; "
            "name the file that does in --py_op_path or ASCEND_CUSTOM_OPP_PATH"
        )
    return entry


def owner_of(entry: Registration) -> str:
    return next(owner for owner, entries in _by_owner.items() if entry in entries)


def is_repeat(old: Registration, new: Registration) -> bool:
    """A file that a program imports may be on its plug-in path as well."""
    return old.where == new.where and owner_of(old) != _importing.plugin.get()


def add(entry: Registration, *, replaces: Callable[[Registration], bool] = lambda _: False) -> None:
    owner = _importing.plugin.get()
    _commit(owner, [*(old for old in _by_owner.get(owner, []) if not replaces(old)), entry])


def remove(op_type: str) -> None:
    """From the calling program's registrations."""
    _commit("", [entry for entry in _by_owner.get("", []) if entry.op_type != op_type])


def _commit(owner: str, entries: list[Registration]) -> None:
    if not owner:  # The compiler registers a plug-in's ops itself, once all plug-ins are imported.
        _bridge.publish_custom_ops(_encode(entries))
    _by_owner[owner] = entries


def _encode(entries: list[Registration]) -> bytes:
    return json.dumps([entry.describe() for entry in entries]).encode() if entries else b""


def registrations(plugin_path: str) -> bytes:
    revived = [entry for entry in _dormant.pop(plugin_path, []) if entry.is_still_imported()]
    entries = _by_owner[plugin_path] = revived + _by_owner.get(plugin_path, [])
    return _encode(entries)


def unload(plugin_path: str) -> None:
    if plugin_path and plugin_path in _by_owner:
        _dormant[plugin_path] = _by_owner.pop(plugin_path)
