"""Says what an ONNX node of some domain becomes when a model is imported."""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

from ge import _op_registry
from ge._borrowed import Borrowed
from ge._op_messages import OnnxAnswer, OnnxNames, OnnxRequest, OnnxTarget, Part, PartKind
from ge.custom_op import _attributes
from ge.graph import Graph, Operator, Tensor

__all__ = ["OnnxNode", "OnnxPlugin", "onnx_plugin"]

_Callback = TypeVar("_Callback", bound=Callable[..., Any])

# The field of ONNX's AttributeProto that holds each type, and the number of that type.
_PROTO_FIELDS = {
    "float": ("f", 1),
    "int": ("i", 2),
    "str": ("s", 3),
    "Tensor": ("t", 4),
    "List[float]": ("floats", 6),
    "List[int]": ("ints", 7),
    "List[str]": ("strings", 8),
}


class _NamesNeeded(BaseException):
    """The compiler sends a node's names only to a callback that turns out to read them."""


class OnnxNode(Borrowed):
    def __init__(self, request: OnnxRequest) -> None:
        self._request = request
        self._needs_names = False

    def _names(self) -> OnnxNames:
        self._check_alive()
        if "names" not in self._request:
            self._needs_names = True
            raise _NamesNeeded
        return self._request["names"]

    @property
    def name(self) -> str:
        return self._names()["name"]

    @property
    def inputs(self) -> tuple[str, ...]:
        return tuple(self._names()["inputs"])

    @property
    def outputs(self) -> tuple[str, ...]:
        return tuple(self._names()["outputs"])

    @property
    def origin_type(self) -> str:
        self._check_alive()
        domain, source = self._request["op"].split("::")
        return f"{domain}::{self._request['opset']}::{source}"

    @property
    def attrs(self) -> Mapping[str, Any]:
        self._check_alive()
        return MappingProxyType(_attributes.decode_all(self._request["attrs"]))

    def _as_operator(self) -> Operator:
        described = []
        for name, value in self.attrs.items():
            field, number = _PROTO_FIELDS[self._request["attrs"][name][0]]
            plain = value.data if isinstance(value, Tensor) else value
            described.append(
                {"name": name, "type": number, field: repr(plain) if field == "f" else plain}
            )
        attrs = {"attribute": json.dumps({"attribute": described})} if described else {}
        return Operator(lambda: self.name, self.origin_type, attrs, writable=False)


class OnnxPlugin(_op_registry.Registration):
    """With no callback, the target gets the node's attributes as they are."""

    kind = PartKind.ONNX

    def __init__(self, source: str, domain: str, opsets: Collection[int], target: str) -> None:
        for name in (source, domain, target):
            if not isinstance(name, str):
                raise TypeError(f"source, domain and target must be strings, not {name!r}")
            if not name or ":" in name:
                raise ValueError(f"{name!r} is no name; the standard domain is 'ai.onnx'")
        if not isinstance(opsets, Collection) or any(type(opset) is not int for opset in opsets):
            raise TypeError(f"opsets must be a collection of ints, not {opsets!r}")
        if not opsets or min(opsets) < 1:
            raise ValueError(f"opsets must be positive, and at least one; they are {opsets!r}")
        super().__init__(f"{domain}::{source}", None)
        self.opsets = sorted(set(opsets))
        self.target = target
        self._callbacks: dict[str, Callable[..., Any]] = {}

    def parse_node(self, callback: _Callback) -> _Callback:
        """`callback(node: OnnxNode, target: Operator)` sets the target's attributes."""
        return self._set("parse_node", callback)

    def parse_operator(self, callback: _Callback) -> _Callback:
        """`callback(source: Operator, target: Operator)`, which takes the place of parse_node."""
        return self._set("parse_operator", callback)

    def decompose(self, callback: _Callback) -> _Callback:
        """`callback(source: Operator)` returns the graph that replaces the node."""
        return self._set("decompose", callback)

    def _set(self, role: str, callback: _Callback) -> _Callback:
        if not callable(callback):
            raise TypeError(f"@{role} takes a function, not {callback!r}")
        if role in self._callbacks:
            raise ValueError(f"the plug-in for {self.op_type} already has a {role} callback")
        self._callbacks[role] = callback
        return callback

    def describe(self) -> Part:
        methods = sorted(self._callbacks)
        return super().describe() | {
            "opsets": self.opsets,
            "target": self.target,
            "methods": methods,
        }

    def _parse(self, node: OnnxNode) -> OnnxTarget:
        target = Operator(lambda: node.name, self.target, {}, writable=True)
        source = node._as_operator()
        try:
            if "parse_operator" in self._callbacks:
                self._callbacks["parse_operator"](source, target)
            elif "parse_node" in self._callbacks:
                self._callbacks["parse_node"](node, target)
            else:
                target._attrs.update(node.attrs)
            target._writable = False
            graph = self._decompose(target) if "decompose" in self._callbacks else ""
        finally:
            for lent in (node, source, target):
                lent._expire()
        return {
            "attrs": {name: _attributes.encode(value) for name, value in target._attrs.items()},
            "input_counts": target._input_counts,
            "output_counts": target._output_counts,
            "graph": graph,
        }

    def _decompose(self, source: Operator) -> str:
        graph = self._callbacks["decompose"](source)
        if not isinstance(graph, Graph):
            raise TypeError(
                f"the decompose callback for {self.op_type} ({self.where}) must return a Graph, "
                f"not {type(graph).__name__}"
            )
        return graph.to_text()


def onnx_plugin(*, source: str, domain: str, opsets: Collection[int], target: str) -> OnnxPlugin:
    """Claims the nodes of type `source` in `domain`, in models that import one of `opsets`."""
    plugin = OnnxPlugin(source, domain, opsets, target)
    for other in _op_registry.each(OnnxPlugin, plugin.op_type):
        if set(other.opsets) & set(plugin.opsets) and not _op_registry.is_repeat(other, plugin):
            raise ValueError(f"{other.where} already claims {plugin.op_type} for these opsets")
    _op_registry.add(plugin)
    return plugin


def _answer(request: OnnxRequest) -> OnnxAnswer:
    claims = _op_registry.each(OnnxPlugin, request["op"])
    plugin = next(plugin for plugin in claims if request["opset"] in plugin.opsets)
    node = OnnxNode(request)
    try:
        target = plugin._parse(node)
    except _NamesNeeded:
        return {}
    return {} if node._needs_names else {"target": target}
