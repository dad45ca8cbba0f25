"""Reads what Qualcomm's provider says of each node, from its verbose log."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ge.targets._errors import TargetError, without_colours
from ge.targets._target import Node

CHIP_REMEDY = (
    "name the chip, such as SM8550, SM8650 or SM8750, or give its number in Qualcomm's SDK"
)

_ENTRY = re.compile(r"\[[VIWEF]:onnxruntime:.*? (\w+)\] (.*)")
_NODE = re.compile(r"\tOperator type: (\S+) Node name: (\S*)")
# Our names, and what they become when a node is duplicated or its layout is changed.
_OUR_NAME = re.compile(r"(node_\d+)(?:/duplicated|_token_\d+)*")
_REJECTED = re.compile(r"backendValidateOpConfig\(\) failed .* error code (\d+)")


class Verdicts(NamedTuple):
    refusals: dict[Node, str]
    are_all_ours: bool  # Whether each refused node is one of the model's.
    began_compiling: bool


def _check_settings(function: str, message: str) -> None:
    """The provider only warns of a bad setting, and goes on without it."""
    if message.startswith("Unrecognized soc_model") or "QNN_DEVICE_ERROR_INVALID_CONFIG" in message:
        raise TargetError(f"Qualcomm's compiler does not know that --soc_version; {CHIP_REMEDY}")
    if function.startswith("Parse") and message.startswith("Invalid"):
        raise TargetError(f"{message.rstrip('.')}; correct that --target_option")
    if message.startswith("QNN SetupBackend failed"):
        raise TargetError(f"{message}; install onnxruntime-qnn again")


def _reason(text: str, error_code: str) -> str:
    if error_code:
        return f"Qualcomm's backend rejects its types, shapes or attributes (error {error_code})"
    return re.sub(r"\w+ node `\S+` will not be assigned to QNN EP\.", "", text).strip(". ")


def _to_blame(unit: list[Node]) -> list[Node]:
    """A DequantizeLinear is judged with each of its readers, and others may be taken."""
    return [node for node in unit if node.op_type != "DequantizeLinear"] or unit


def read_verdicts(log: Iterable[str], nodes: Sequence[Node]) -> Verdicts:
    """Reads no further than the start of the compile."""
    by_name = {node.name: node for node in nodes}
    refusals: dict[Node, str] = {}
    unit: list[Node | None] = []  # The nodes that are judged together, as an op and its Q and DQ.
    error_code = ""
    are_all_ours, began_compiling = True, False
    for line in log:
        if entry := _ENTRY.search(without_colours(line)):
            function, message = entry.groups()
            if began_compiling := function == "ComposeGraph":
                break
            _check_settings(function, message)
            if rejected := _REJECTED.search(message):
                error_code = rejected[1]
            if message.startswith("Validation "):
                unit = []
                error_code = "" if message.startswith("Validation PASSED") else error_code
        elif listed := _NODE.match(line):
            name = _OUR_NAME.fullmatch(listed[2])
            node = by_name.get(name[1]) if name else None
            unit.append(node if node and node.op_type == listed[1] else None)
        elif line.startswith("\tREASON : "):
            reason, error_code = _reason(line.partition(":")[2].strip(), error_code), ""
            are_all_ours &= None not in unit
            for blamed in _to_blame([node for node in unit if node]):
                refusals.setdefault(blamed, reason)
    return Verdicts(refusals, are_all_ours, began_compiling)
