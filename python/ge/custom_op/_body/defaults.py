"""Marks the constants that a body makes of Python numbers alone, such as np.sqrt(2 / np.pi).

Their float64 is only NumPy's default, which lets narrowing.py compute in float32 where they meet a
tensor. A plain array or scalar may have come from anywhere, and so counts as the author's choice.
A mark that gets lost on the way therefore costs speed and nothing else.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

# Where marks begin. From there on, NumPy's protocols pass them along.
MAKERS = (
    *(np.array, np.asarray, np.arange, np.linspace, np.zeros, np.ones, np.full, np.eye, np.tri),
    *(np.hanning, np.hamming, np.blackman, np.bartlett, np.kaiser),
    *(np.sqrt, np.exp, np.log, np.log2, np.log10, np.sin, np.cos),
)


@dataclass
class _Mark:
    """Shared by an array and its views."""

    holds: bool = True


class _DefaultArray(np.ndarray[Any, Any]):
    mark: _Mark

    def __array_finalize__(self, source: Any) -> None:
        self.mark = getattr(source, "mark", None) or _Mark(holds=False)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return _pass_along(getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _pass_along(function, args, options)


class _DefaultScalar(np.float64):
    pass


def _leaves(value: Any) -> list[Any]:
    if type(value) in (list, tuple):
        return [leaf for item in value for leaf in _leaves(item)]
    return [value]


def is_default(value: Any) -> bool:
    plain = (bool, int, float, range, slice, type(None), type(...), _DefaultScalar)
    return all(
        x.mark.holds if type(x) is _DefaultArray else type(x) in plain for x in _leaves(value)
    )


def _unmarked(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_unmarked, value))
    if type(value) is _DefaultScalar:
        return np.float64(value.item())
    return np.ndarray.view(value, np.ndarray) if type(value) is _DefaultArray else value


def derive(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    """Calls the function, and marks its result if all the arguments are marked or Python's."""
    given = [*args, *options.values()]
    result = function(*_unmarked(tuple(args)), **{k: _unmarked(v) for k, v in options.items()})
    if not is_default(given):
        for x in _leaves(given):
            if type(x) is _DefaultArray:  # The call may have written other numbers into it.
                x.mark.holds = False
        return result
    if type(result) is not np.ndarray:
        return _DefaultScalar(result) if type(result) is np.float64 else result
    marked = result.view(_DefaultArray)
    viewed = (x for x in _leaves(given) if type(x) is _DefaultArray)
    marked.mark = next(
        (x.mark for x in viewed if np.may_share_memory(_unmarked(x), result)), _Mark()
    )
    return marked


def _is_foreign(value: Any) -> bool:
    """Traced, or of another library. Its own protocols then answer, and see the marks."""
    return hasattr(type(value), "__array_ufunc__") and not issubclass(type(value), np.ndarray)


def _pass_along(function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    if any(map(_is_foreign, _leaves([*args, *options.values()]))):
        return NotImplemented
    return derive(function, args, options)


def _derived(base: type, name: str) -> Callable[..., Any]:
    if base is np.float64:
        return lambda *args: _pass_along(getattr(base, name), args, {})
    return lambda *args, **options: derive(getattr(base, name), args, options)


# The methods that bring in another type or other numbers, and that no protocol sees.
for _name in ("__setitem__", "astype", "dot", "fill", "put"):
    setattr(_DefaultArray, _name, _derived(np.ndarray, _name))
for _operator in ("add", "sub", "mul", "truediv", "pow"):
    for _name in (f"__{_operator}__", f"__r{_operator}__"):
        setattr(_DefaultScalar, _name, _derived(np.float64, _name))
_DefaultScalar.__neg__ = _derived(np.float64, "__neg__")  # type: ignore[method-assign]
