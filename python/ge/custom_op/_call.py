"""A node as a request describes it."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ge._op_host import Json
from ge.custom_op import _attributes


def map_ports(function: Callable[[Json], Any], ports: list[Any]) -> list[Any]:
    """A port holds a tensor's description, None if it is absent, or a list if it is dynamic."""
    return [
        [function(part) for part in port] if isinstance(port, list) else port and function(port)
        for port in ports
    ]


def flatten(ports: Sequence[Any]) -> Iterator[Any]:
    for port in ports:
        yield from flatten(port) if isinstance(port, list | tuple) else (port,)


def dims_of(desc: Json, sizes: Sequence[Any]) -> list[Any]:
    """An open size is written "s0", "s1" and so on."""
    return [sizes[int(dim[1:])] if isinstance(dim, str) else dim for dim in desc["dims"]]


class Call:
    def __init__(self, request: Json) -> None:
        self.op_type: str = request["op"]
        self.inputs: list[Any] = request["inputs"]
        self._attrs = _attributes.decode_all(request["attrs"])
        descs = [desc for desc in flatten(self.inputs) if desc]
        self.open_sizes = len({d for desc in descs for d in desc["dims"] if isinstance(d, str)})

    def attrs(self) -> dict[str, Any]:
        """New for each call, which may change the lists among them."""
        return {
            name: copy.deepcopy(value) if isinstance(value, list) else value
            for name, value in self._attrs.items()
        }

    def shapes_text(self, sizes: Sequence[int]) -> str:
        return ", ".join(str(dims_of(desc, sizes)) for desc in flatten(self.inputs) if desc)
