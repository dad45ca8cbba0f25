"""The decorators. Each checks all that it can before it changes anything."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from ge import _op_registry
from ge.custom_op._implementation import Body, Implementation
from ge.custom_op._prototype import Prototype, PythonOp

_Decorated = TypeVar("_Decorated", bound=Callable[..., Any])


def register_op(*, op_type: str, mutates_args: Any = ()) -> Callable[[_Decorated], _Decorated]:
    """The function's signature is the op's prototype, and the function its `infer_meta`."""

    def register(function: _Decorated) -> _Decorated:
        op = PythonOp(op_type, function, mutates_args)
        for other in _op_registry.each(PythonOp, op_type):
            if other.prototype != op.prototype or other.definition.__code__ != function.__code__:
                raise ValueError(
                    f"the op type '{op_type}' is taken by {other.definition.__name__} "
                    f"({other.where}); choose another"
                )
        check_implementations(op.prototype)
        _op_registry.add(
            op, replaces=lambda old: isinstance(old, PythonOp) and old.op_type == op_type
        )
        return function

    return register


def register_op_body(*, op_type: str) -> Callable[[_Decorated], _Decorated]:
    """The function computes the op with NumPy. It is traced into built-in ops."""

    def register(function: _Decorated) -> _Decorated:
        _add_implementation(Body(op_type, function))
        return function

    return register


def register_op_impl(*, op_type: str) -> Callable[[_Decorated], _Decorated]:
    """The class has `execute`, which needs Python at run time, or `declare_launch_args`."""

    def register(cls: _Decorated) -> _Decorated:
        _add_implementation(Implementation(op_type, cls))
        return cls

    return register


def _add_implementation(entry: Body | Implementation) -> None:
    for other in _op_registry.each(type(entry), entry.op_type):
        if not _op_registry.is_repeat(other, entry):
            raise ValueError(
                f"the op '{entry.op_type}' already has {other.noun}, "
                f"{other.definition.__name__} ({other.where}); keep one of the two"
            )
    if op := _op_registry.find(PythonOp, entry.op_type):
        entry.check(op.prototype)
    _op_registry.add(entry)


def check_implementations(prototype: Prototype) -> None:
    for body in _op_registry.each(Body, prototype.op_type):
        body.check(prototype)
    for implementation in _op_registry.each(Implementation, prototype.op_type):
        implementation.check(prototype)


def registered_ops() -> list[str]:
    """The op types that have a Python prototype, in order of name."""
    return sorted({op.op_type for op in _op_registry.each(PythonOp)})


def unregister_op(op_type: str) -> None:
    """Forgets all that this program registered for the op. A loaded model keeps what it uses."""
    entries = _op_registry.each(_op_registry.Registration, op_type)
    if all(_op_registry.owner_of(entry) for entry in entries):
        raise ValueError(f"this program has registered nothing for the op '{op_type}'")
    _op_registry.remove(op_type)
