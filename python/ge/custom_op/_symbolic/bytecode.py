"""Reads the user's code for the one operator that no stand-in can answer: `is`."""

from __future__ import annotations

import contextlib
import dis
import itertools
from collections.abc import Callable
from types import CodeType, FrameType, FunctionType
from typing import Any


def _reachable_code(
    function: Callable[..., Any], namespaces: list[dict[str, Any]]
) -> set[CodeType]:
    """Its own, and that of the user's functions and methods that it names, at any depth."""
    known: list[tuple[str, Any]] = []
    for namespace in namespaces:
        classes = (value for value in namespace.values() if isinstance(value, type))
        known += itertools.chain(namespace.items(), *(vars(cls).items() for cls in classes))
    found: set[CodeType] = set()
    pending: list[Any] = [function]
    while pending:
        item = pending.pop()
        if isinstance(item, FunctionType) and item.__code__ not in found:
            pending.append(item.__code__)
            for cell in item.__closure__ or ():
                with contextlib.suppress(ValueError):  # It is still empty.
                    pending.append(cell.cell_contents)
        elif isinstance(item, CodeType) and item not in found:
            found.add(item)
            pending += [*item.co_consts, *(value for name, value in known if name in item.co_names)]
    return found


def may_identify_scalar_types(
    function: Callable[..., Any], namespaces: list[dict[str, Any]]
) -> bool:
    """As `x.dtype.type is np.float32` does, which no stand-in for np.float32 can satisfy."""
    reached = _reachable_code(function, namespaces)
    if not any("type" in code.co_names for code in reached):
        return False
    steps = [step for code in reached for step in dis.get_instructions(code)]
    return any(step.opname == "LOAD_ATTR" and step.argval == "type" for step in steps) and any(
        step.opname == "IS_OP" and before.opname != "LOAD_CONST"
        for before, step in itertools.pairwise(steps)
    )


def calls_what_it_loads(frame: FrameType) -> bool:
    """Whether it is a call that takes the value which the frame is loading off the stack."""
    above = 0
    for step in dis.get_instructions(frame.f_code):
        if step.offset > frame.f_lasti and step.opname != "EXTENDED_ARG":
            above += dis.stack_effect(step.opcode, step.arg, jump=False)
            if above <= 0:
                return "CALL" in step.opname
    return False
