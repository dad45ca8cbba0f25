"""NumPy bodies and implementation classes, and their signatures against a prototype."""

from __future__ import annotations

import enum
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from ge._op_messages import Part, PartKind
from ge._op_registry import Registration
from ge.custom_op import _prototype
from ge.custom_op._prototype import Port, Prototype
from ge.graph import _attribute_types
from ge.runtime import Tensor

_METHODS = ("execute", "declare_launch_args", "compile")


class OpBackend(enum.Enum):
    HOST = "host"
    DEVICE = "device"


class BaseCustomOp:
    """GE's base for a class of @register_op_impl, which needs none."""


class EagerExecuteOp(BaseCustomOp):
    """The same, for one that defines `execute`."""


class _Kernels(dict[OpBackend, Callable[..., None]]):
    """What `execute` is in a class that defines it once for each backend."""


def register_kernel(*, backend: OpBackend) -> Callable[[Callable[..., None]], Any]:
    """Marks an `execute` as that of one backend. RT2 runs the HOST one."""
    if not isinstance(backend, OpBackend):
        raise TypeError(f"backend must be OpBackend.HOST or OpBackend.DEVICE, not {backend!r}")

    def register(function: Callable[..., None]) -> _Kernels:
        if not inspect.isfunction(function) or function.__name__ != "execute":
            raise TypeError("@register_kernel goes outermost, on a method named execute")
        # The class body that is being run still holds the earlier method of the same name.
        kernels = sys._getframe(1).f_locals.get("execute", _Kernels())
        if not isinstance(kernels, _Kernels):
            raise TypeError("@register_kernel cannot be mixed with an undecorated execute")
        if backend in kernels:
            raise ValueError(f"the class already has an execute for {backend}")
        return _Kernels({**kernels, backend: function})

    return register


class Body(Registration):
    kind = PartKind.BODY
    noun = "a body"

    def __init__(self, op_type: str, function: Any) -> None:
        super().__init__(op_type, function)
        _prototype.require_plain_function(function, "@register_op_body")

    def check(self, prototype: Prototype) -> None:
        _check_parameters(self.definition, 0, prototype.inputs, prototype)


class Implementation(Registration):
    kind = PartKind.IMPLEMENTATION
    noun = "an implementation"

    def __init__(self, op_type: str, cls: Any) -> None:
        super().__init__(op_type, cls)
        if not inspect.isclass(cls) or inspect.isabstract(cls):
            raise TypeError(f"@register_op_impl takes a concrete class, not {cls!r}")
        self.methods = {name: getattr(cls, name) for name in _METHODS if hasattr(cls, name)}
        if not self.methods:
            raise TypeError(f"{cls.__name__} needs one of the methods {', '.join(_METHODS)}")
        if isinstance(kernels := self.methods.get("execute"), _Kernels):
            del self.methods["execute"]
            for backend, function in kernels.items():
                self.methods["execute" if backend is OpBackend.HOST else "device"] = function
        for name, method in self.methods.items():
            if not inspect.isfunction(method):
                raise TypeError(f"{cls.__name__}.{name} must be a method")

    @functools.cached_property
    def instance(self) -> Any:
        return self.definition()

    def describe(self) -> Part:
        return super().describe() | {"methods": sorted(self.methods)}

    def check(self, prototype: Prototype) -> None:
        for name, method in self.methods.items():
            runs = name in ("execute", "device")
            if runs and takes_context(method, prototype):
                continue
            ports = prototype.inputs if runs else prototype.inputs + prototype.outputs
            _check_parameters(method, 1, ports, prototype)
            _check_annotations(method, ports, prototype)


def takes_context(method: Callable[..., None], prototype: Prototype) -> bool:
    """Whether it is the legacy execute(self, ctx)."""
    names = list(inspect.signature(method).parameters)[1:]
    return names == ["ctx"] and [port.name for port in prototype.inputs] != names


def _check_parameters(
    function: Callable[..., Any], skipped: int, ports: list[Port], prototype: Prototype
) -> None:
    positional, keywords = _prototype.parameters_of(function)
    attrs = [attr["name"] for attr in prototype.attrs]
    if len(positional) != skipped + len(ports) or {p.name for p in keywords} != set(attrs):
        wanted = ["self"] * skipped + [port.name for port in ports] + ["*"] * bool(attrs) + attrs
        raise TypeError(
            f"{function.__qualname__} does not fit the prototype of '{prototype.op_type}': "
            f"its parameters must be ({', '.join(wanted)})"
        )


def _check_annotations(method: Callable[..., Any], ports: list[Port], prototype: Prototype) -> None:
    hints = _prototype.annotations_of(method)
    positional, _ = _prototype.parameters_of(method)

    def refuse(name: str, wanted: str) -> None:
        raise TypeError(
            f"{method.__qualname__} does not fit the prototype of '{prototype.op_type}': "
            f"'{name}' must be annotated {wanted}"
        )

    for parameter, port in zip(positional[1:], ports, strict=True):
        hint = hints.get(parameter.name)
        if hint is not None and _prototype.arity_named_by(hint, Tensor) != port.arity:
            refuse(parameter.name, port.annotation("ge.runtime.Tensor"))
    for attr in prototype.attrs:
        hint = hints.get(attr["name"])
        if hint is not None and _attribute_types.type_named_by(hint) != attr["type"]:
            refuse(attr["name"], attr["type"])
    if hints.get("return", type(None)) is not type(None):
        refuse("return", "None")
