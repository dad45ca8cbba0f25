"""A node as a request describes it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ge._op_messages import OpNode, Port, TensorRef
from ge.custom_op import _attributes


def map_ports(function: Callable[[TensorRef], Any], ports: list[Port]) -> list[Any]:
    """A port holds a tensor's description, None if it is absent, or a list if it is dynamic."""
    return [
        [function(part) for part in port] if isinstance(port, list) else port and function(port)
        for port in ports
    ]


def flatten(ports: Sequence[Any]) -> Iterator[Any]:
    for port in ports:
        yield from flatten(port) if isinstance(port, list | tuple) else (port,)


def dims_of(desc: TensorRef, sizes: Sequence[Any] = ()) -> list[Any]:
    """An open size is written "s0", "s1" and so on."""
    return [sizes[int(dim[1:])] if isinstance(dim, str) else dim for dim in desc["dims"]]


class Call:
    def __init__(self, node: OpNode) -> None:
        self.inputs = node["inputs"]
        self._attrs = _attributes.decode_all(node["attrs"])
        self.operands: list[TensorRef | None] = [*flatten(self.inputs)]
        dims = (dim for desc in self.operands if desc for dim in desc["dims"])
        self.open_sizes = len({dim for dim in dims if isinstance(dim, str)})

    def attrs(self) -> dict[str, Any]:
        """New for each call, which may change the lists among them."""
        return {
            name: copy.deepcopy(value) if isinstance(value, list) else value
            for name, value in self._attrs.items()
        }

    def shapes_text(self, sizes: Sequence[int]) -> str:
        return ", ".join(str(dims_of(desc, sizes)) for desc in self.operands if desc)
