"""Enough of protobuf to look into an ONNX model, as ONNX Runtime needs no `onnx` package."""

from __future__ import annotations

from collections import defaultdict

_VARINT, _LENGTH_DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def _varint(data: memoryview, at: int) -> tuple[int, int]:
    value = shift = 0
    while data[at] >= 0x80:
        value |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return value | data[at] << shift, at + 1


class Message:
    """Its fields by their numbers. It copies nothing."""

    def __init__(self, data: bytes | memoryview = b"") -> None:
        self._numbers: dict[int, list[int]] = defaultdict(list)
        self._pieces: dict[int, list[memoryview]] = defaultdict(list)
        view, at = memoryview(data), 0
        while at < len(view):
            key, at = _varint(view, at)
            field, wire = divmod(key, 8)
            if wire in (_VARINT, _LENGTH_DELIMITED):
                value, at = _varint(view, at)
            if wire == _VARINT:
                self._numbers[field].append(value)
                continue
            size = value if wire == _LENGTH_DELIMITED else _FIXED_SIZES[wire]
            self._pieces[field].append(view[at : at + size])
            at += size

    def numbers(self, field: int) -> list[int]:
        """Packed or not. Negative ones come out as large."""
        values = list(self._numbers[field])
        for packed in self._pieces[field]:
            at = 0
            while at < len(packed):
                value, at = _varint(packed, at)
                values.append(value)
        return values

    def number(self, field: int) -> int:
        return next(iter(self._numbers[field]), 0)

    def data(self, field: int) -> memoryview:
        return next(iter(self._pieces[field]), memoryview(b""))

    def text(self, field: int) -> str:
        return str(self.data(field), "utf-8", "replace")

    def message(self, field: int) -> Message:
        return Message(self.data(field))

    def messages(self, field: int) -> list[Message]:
        return [Message(piece) for piece in self._pieces[field]]
