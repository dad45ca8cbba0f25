from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, TypeVar

from ge.targets._setup import Setup


class Node(NamedTuple):
    name: str
    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


class Model:
    """A standard ONNX model with fixed shapes and its weights inside.

    Its names are input0, output0, node_0, tensor_0 and so on. In a reason or an error, `atc` puts
    the user's names in place of the last two kinds.
    """

    def __init__(self, onnx: bytes, nodes: Sequence[Node]) -> None:
        self.onnx = onnx
        self.nodes = nodes

    @cached_property
    def path(self) -> Path:
        """The model as a file. The path is relative, since tools may write it into their output."""
        path = Path("model.onnx")
        path.write_bytes(self.onnx)
        return path


class Target(ABC):
    """Each call is made on a new object, in a process and an empty working folder of its own."""

    def __init__(self, setup: Setup) -> None:  # noqa: B027
        """Asks `setup` for every option, variable and tool that can change an answer."""

    def probe(self) -> None:  # noqa: B027
        """Tries the chip and the options on the vendor's tools, once, before any other call."""

    @abstractmethod
    def check(self, model: Model) -> Mapping[Node, str]:
        """The nodes that the NPU does not take, each with the reason."""

    @abstractmethod
    def compile(self, model: Model) -> bytes:
        """The code that the driver will load, for a model whose nodes `check` took."""


class Registration(NamedTuple):
    target: type[Target]
    description: dict[str, str | float]


registrations: list[Registration] = []

_TargetClass = TypeVar("_TargetClass", bound=type[Target])


def register_target(
    *, device: str, call_cost: float = 0, byte_cost: float = 0, tolerance: float = 0.01
) -> Callable[[_TargetClass], _TargetClass]:
    """Makes a class the target of its file, after which the target is named.

    `device` names the driver that runs its parts. A part must have more multiply-adds than
    `call_cost`, plus `byte_cost` for each byte that enters or leaves it. `tolerance` is the error
    that --verify allows a part, as a share of its output's largest value.
    """
    if not re.fullmatch("[a-z0-9_]+", device) or device in ("cpu", "cuda"):
        raise ValueError(f"device is {device!r}; name the NPU's driver, in a to z, 0 to 9 and _")
    numbers = {"call_cost": call_cost, "byte_cost": byte_cost, "tolerance": tolerance}
    for name, number in numbers.items():
        if not 0 <= number < math.inf:
            raise ValueError(f"{name} is {number}; it must be finite, and at least 0")

    def register(target: _TargetClass) -> _TargetClass:
        if not issubclass(target, Target):
            raise TypeError(f"{target.__name__} must derive from ge.targets.Target")
        registrations.append(Registration(target, {"device": device, **numbers}))
        return target

    return register
