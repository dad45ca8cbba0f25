"""Translates the custom ops' messages from C++ to Python. Run it after changing op_messages.h."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SCHEMA = ROOT / "compiler/custom_ops/op_messages.h"
MODULE = ROOT / "python/ge/_op_messages.py"

PREAMBLE = '''\
"""Generated from compiler/custom_ops/op_messages.h by tests/support/op_messages.py."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

if TYPE_CHECKING:
    from typing_extensions import NotRequired

Attr: TypeAlias = tuple[str, Any]'''

SPELLINGS = {
    **dict.fromkeys(["int64_t", "size_t", "uintptr_t", "DataType"], "int"),
    **{"Ints": "list[int]", "Attrs": "dict[str, Attr]", "string": "str", "nullptr_t": "None"},
    **{"vector": "list", "map": "dict", "pair": "tuple", "optional": "NotRequired"},
}
DECLARATION = re.compile(
    r'kSpellings<(?P<enum>\w+)> =\s+"(?P<words>.*?)";'
    r"|^using (?P<alias>\w+) = (?P<target>(?![^;]*::Kind;).*?);"
    r"|^struct (?P<struct>\w+) \{(?P<members>.*?)GE_FIELDS\((?P<listed>.*?)\)",
    re.MULTILINE | re.DOTALL,
)


def python_type(cpp):
    cpp = " ".join(cpp.replace("std::", "").split())
    if variant := re.fullmatch("variant<(.*)>", cpp):
        types = map(python_type, variant[1].split(", "))
        return " | ".join(sorted(types, key="None".__eq__))
    spelled = re.sub(r"\w+", lambda word: SPELLINGS.get(word[0], word[0]), cpp)
    return spelled.replace("<", "[").replace(">", "]")


def struct_lines(name, members, listed):
    lines, fields = [], []
    for member in filter(None, map(str.strip, members.split(";"))):
        if kind := re.fullmatch(r"static constexpr auto kKind = (\w+)::k(\w+)", member):
            lines.append(f"kind: Literal[{kind[1]}.{kind[2].upper()}]")
        elif not member.startswith("using "):
            cpp, field = member.rsplit(maxsplit=1)
            fields.append(field)
            lines.append(f"{field.rstrip('_')}: {python_type(cpp)}")
    if fields != re.findall(r"\w+", listed):
        raise ValueError(f"GE_FIELDS of {name} must list {', '.join(fields)}")
    return lines or ["pass"]


def translate(schema):
    blocks = [PREAMBLE]
    for found in DECLARATION.finditer(re.sub("//.*", "", schema)):
        if found["enum"]:
            lines = [f'{word.upper()} = "{word}"' for word in found["words"].split()]
            blocks.append("\n    ".join([f"class {found['enum']}(str, enum.Enum):", *lines]))
        elif found["alias"]:
            blocks.append(f"{found['alias']}: TypeAlias = {python_type(found['target'])}")
        else:
            lines = struct_lines(*found.group("struct", "members", "listed"))
            blocks.append("\n    ".join([f"class {found['struct']}(TypedDict):", *lines]))
    return "\n\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    MODULE.write_text(translate(SCHEMA.read_text()))
    print(f"wrote {MODULE}; now run ruff format on it")
