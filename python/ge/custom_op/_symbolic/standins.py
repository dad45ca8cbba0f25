"""What the user's modules see in place of the functions that no special method can reach."""

from __future__ import annotations

import builtins
import contextlib
import functools
import math
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from ge import _user_code
from ge.custom_op._symbolic import bytecode, numbers
from ge.custom_op._symbolic.numbers import Symbolic

# Pairs of a real object and its stand-in, which must treat plain arguments as the real one does.
Standins = list[tuple[Any, Any]]


class _TypeStandin(type):
    """A class that passes for a built-in one everywhere but when it is called."""

    real: Any
    convert: Callable[..., Any]

    def __call__(cls, *arguments: Any, **options: Any) -> Any:
        return cls.convert(*arguments, **options)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, cls.real)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(
            subclass.real if isinstance(subclass, _TypeStandin) else subclass, cls.real
        )

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.real

    def __hash__(cls) -> int:
        return hash(cls.real)

    def __getattr__(cls, name: str) -> Any:
        if name == "dtype":  # Where NumPy looks when it gets a class that it does not know.
            return sys.modules["numpy"].dtype(cls.real)
        return getattr(cls.real, name)


def type_standin(real: type, convert: Callable[..., Any]) -> Any:
    members = {"real": real, "convert": staticmethod(convert)}
    return _TypeStandin(real.__name__, (), members)


def _converter(real: type, of_symbolic: Callable[[Any], Any]) -> Callable[..., Any]:
    def convert(*arguments: Any, **options: Any) -> Any:
        if len(arguments) == 1 and isinstance(arguments[0], Symbolic):
            return of_symbolic(arguments[0])
        return real(*arguments, **options)

    return convert


def _type_of(types: Standins) -> Any:
    """So that `type(n) is int` holds where `int` is a stand-in."""

    def find(*arguments: Any) -> Any:
        if len(arguments) != 1:
            return type(*arguments)
        found = arguments[0].__class__
        return next((standin for real, standin in types if real is found), found)

    return type_standin(type, find)


def _extreme(real: Callable[..., Any], of_two: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def choose(*arguments: Any, **options: Any) -> Any:
        if options:
            return real(*arguments, **options)
        values = list(arguments[0]) if len(arguments) == 1 else arguments
        return functools.reduce(of_two, values) if values else real(values)

    return choose


_NUMBER_TYPES: Standins = [
    (int, type_standin(int, _converter(int, math.trunc))),
    (float, type_standin(float, _converter(float, numbers.to_float))),
]


def for_sizes(more_types: Standins) -> Standins:
    types = _NUMBER_TYPES + more_types
    extremes = [(min, _extreme(min, numbers.smaller)), (max, _extreme(max, numbers.larger))]
    return [*types, (type, _type_of(types)), *extremes]


FOR_SIZES = for_sizes([])


@dataclass(frozen=True)
class WhereCalled:
    """A stand-in that is used only as in `np.float32(n)`, so that the real one can be compared."""

    standin: Any


class _ModuleStandin:
    """A library whose members are looked up among the stand-ins."""

    def __init__(self, module: ModuleType, standins: Mapping[int, Any]) -> None:
        self.__module = module
        self.__standins = standins

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__module, name)
        found = self.__standins.get(id(value))
        if type(found) is WhereCalled and bytecode.calls_what_it_loads(sys._getframe(1)):
            return found.standin
        return _standin_for(value, self.__standins)


def _standin_for(value: Any, standins: Mapping[int, Any]) -> Any:
    if isinstance(value, ModuleType) and value.__name__.partition(".")[0] in ("math", "numpy"):
        return _ModuleStandin(value, standins)
    found = standins.get(id(value), value)
    return value if type(found) is WhereCalled else found


def _namespace_of(value: Any) -> dict[str, Any] | None:
    if isinstance(value, FunctionType):
        return value.__globals__
    if isinstance(value, type):
        value = sys.modules.get(value.__module__)
    return vars(value) if isinstance(value, ModuleType) else None


def user_namespaces(function: Callable[..., Any]) -> list[dict[str, Any]]:
    """The globals of the function, and of the user's modules that these lead to."""
    found: dict[int, dict[str, Any]] = {}
    pending: list[Any] = [function, getattr(function, "__wrapped__", None)]
    package = function.__module__.partition(".")[0] if function.__module__ else ""
    while pending:
        namespace = _namespace_of(pending.pop())
        if namespace is None or id(namespace) in found:
            continue
        name = namespace.get("__name__", "")
        installed = "-packages" in (namespace.get("__file__") or "")
        if _user_code.is_library(name) or (installed and name.partition(".")[0] != package):
            continue
        found[id(namespace)] = namespace
        pending += namespace.values()
    return list(found.values())


_one_at_a_time = threading.RLock()


@contextlib.contextmanager
def installed(function: Callable[..., Any], standins: Standins) -> Iterator[None]:
    by_id = {id(real): standin for real, standin in standins}
    shadows = {name: by_id[id(real)] for name, real in vars(builtins).items() if id(real) in by_id}
    shadows.pop("_", None)
    with _one_at_a_time, contextlib.ExitStack() as undo:
        for namespace in user_namespaces(function):
            for name, value in list(namespace.items()):
                if (standin := _standin_for(value, by_id)) is not value:
                    namespace[name] = standin
                    undo.callback(namespace.__setitem__, name, value)
            for name in shadows.keys() - namespace.keys():
                namespace[name] = shadows[name]
                undo.callback(namespace.pop, name, None)
        yield
