"""The array that a traced body gets. NumPy's protocols send its calls to the tables here."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ge.custom_op._body import program
from ge.custom_op._body.program import Step, emit
from ge.custom_op._symbolic import numbers, paths, terms
from ge.custom_op._symbolic.numbers import Symbolic, SymFloat, SymInt
from ge.custom_op._symbolic.paths import give_up
from ge.custom_op._symbolic.terms import Term

_Function = TypeVar("_Function", bound=Callable[..., Any])

UFUNCS: dict[str, Callable[..., Array]] = {}  # By name, so that SciPy need not be imported.
UFUNC_METHODS: dict[tuple[str, str], Callable[..., Array]] = {}
FUNCTIONS: dict[Any, Callable[..., Any]] = {}

# The methods that are the NumPy function of the same name.
_METHODS = frozenset(
    [
        "all",
        "any",
        "argmax",
        "argmin",
        "clip",
        "copy",
        "cumsum",
        "dot",
        "max",
        "mean",
        "min",
        "prod",
        "ravel",
        "repeat",
        "round",
        "squeeze",
        "std",
        "sum",
        "swapaxes",
        "take",
        "var",
    ]
)


def implements(*functions: Any) -> Callable[[_Function], _Function]:
    def register(implementation: _Function) -> _Function:
        FUNCTIONS.update(dict.fromkeys(functions, implementation))
        return implementation

    return register


def dispatch(name: str, function: Callable[..., Any] | None, /, *args: Any, **options: Any) -> Any:
    if function is None:
        give_up(f"it calls {name}")
    try:
        inspect.signature(function).bind(*args, **options)
    except TypeError as error:
        give_up(f"of how it calls {name} ({error})")
    return function(*args, **options)


class _Memory:
    """Shared by an array and its views. It counts the changes made in place."""

    version = 0


class Array(NDArrayOperatorsMixin):
    def __init__(self, step: Step, *, view_of: Array | None = None, index: Any = None) -> None:
        self._step = step
        self._memory: _Memory = _Memory() if view_of is None else view_of._memory
        self._version: int = self._memory.version
        # A slice can be read from, and written through to, the array that it is a slice of.
        self._base = view_of if index is not None else None
        self._index = index

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        return np.ndarray

    @property
    def step(self) -> Step:
        if self._version != self._memory.version:
            if self._base is None:
                give_up("it reads an array after changing a view of it in place")
            self._step, self._version = self._base[self._index].step, self._memory.version
        return self._step

    def overwrite(self, step: Step) -> None:
        if self._base is None:
            self._memory.version += 1
        else:
            self._base[self._index] = Array(step)
        self._step, self._version = step, self._memory.version

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._step.dtype

    @property
    def dims(self) -> tuple[Term, ...]:
        return self._step.dims

    @property
    def shape(self) -> tuple[Any, ...]:
        return tuple(map(numbers.wrap, self.dims))

    @property
    def ndim(self) -> int:
        return len(self.dims)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    def astype(self, dtype: Any, *, copy: bool = True) -> Array:
        dtype = np.dtype(dtype)
        if dtype == self.dtype and not copy:
            return self
        kind = program.data_type(dtype)
        return Array(emit("Cast", [self.step], dtype, self.dims, chosen_type=True, dst_type=kind))

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return _call(np.reshape, self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return _call(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Any:
        return self.ravel().copy()

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return lambda *args, **options: _call(getattr(np, name), self, *args, **options)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            give_up(f"it uses .{name} of an array")
        raise AttributeError(f"'numpy.ndarray' object has no attribute '{name}'")

    def __getitem__(self, index: Any) -> Array:
        from ge.custom_op._body import indexing

        return indexing.read(self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        from ge.custom_op._body import indexing

        self.overwrite(indexing.written(self, index, value).step)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("len() of unsized object")
        return int(self.shape[0].__index__())

    def __iter__(self) -> Any:
        return (self[row] for row in range(len(self)))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__
        if method != "__call__":
            function = UFUNC_METHODS.get((name, method))
            return dispatch(f"np.{name}.{method}", function, *inputs, **options)
        (out,) = options.pop("out", (None,))
        result = dispatch(f"np.{name}", UFUNCS.get(name), ufunc, *inputs, **options)
        if out is None:
            return result
        if not isinstance(out, Array):
            give_up("it changes a constant array in place; write a = a + b for a += b")
        if not out.ndim:  # A NumPy scalar is immutable, so += makes a new one.
            return result
        if not np.can_cast(result.dtype, out.dtype, "same_kind"):
            raise TypeError(f"cannot store the {result.dtype} result of {name} as {out.dtype}")
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return _call(function, *args, **options)

    def _needs_values(self, *arguments: Any, **options: Any) -> NoReturn:
        give_up("it needs the values of an array, where np.where or np.take might do")

    __array__ = __bool__ = __float__ = __int__ = __index__ = __contains__ = _needs_values

    def __repr__(self) -> str:
        return f"<a traced {self.dtype} array>"


def _call(function: Any, /, *args: Any, **options: Any) -> Any:
    return dispatch(f"np.{function.__name__}", FUNCTIONS.get(function), *args, **options)


def is_traced(value: Any) -> bool:
    if isinstance(value, Array | Symbolic):
        return True
    if isinstance(value, np.ndarray):
        return value.dtype == object and is_traced(value.tolist())
    return isinstance(value, list | tuple) and any(map(is_traced, value))


def as_array(value: Any, dtype: Any = None) -> Array:
    if isinstance(value, SymInt):
        value = Array(emit("Size", [], np.int64, [], [value.term]))
    elif isinstance(value, SymFloat):
        numerator, denominator = value.ratio.numerator, value.ratio.denominator
        value = as_array(numbers.wrap(numerator)) / as_array(numbers.wrap(denominator))
    elif not is_traced(value):
        return Array(program.constant(np.asarray(value, dtype)))
    elif not isinstance(value, Array):
        value = FUNCTIONS[np.stack]([as_array(item) for item in value])
    assert isinstance(value, Array)
    if dtype is None or value.dtype == dtype:
        return value
    kind = program.data_type(np.dtype(dtype))
    return Array(emit("Cast", [value.step], dtype, value.dims, dst_type=kind))


def operand(value: Any) -> Any:
    """An Array, or a Python number, whose type yields to those of the other operands."""
    weak = isinstance(value, Symbolic) or type(value) in (int, float)
    return value if weak else as_array(value)


def narrowed(dtype: np.dtype[Any], operands: Sequence[Any]) -> np.dtype[Any]:
    """Where NumPy would widen the tensors' floats to its default float64, they keep their type."""
    arrays = [x for x in operands if isinstance(x, Array)]
    chosen = [x.dtype for x in arrays if x.step.chosen_type and x.dtype.kind == "f"]
    return max(chosen) if dtype == np.float64 and chosen else dtype


def promoted(*values: Any) -> list[Array]:
    operands = [operand(value) for value in values]
    kinds = (x.dtype if isinstance(x, Array) else x.__class__() for x in operands)
    dtype = narrowed(np.result_type(*kinds), operands)
    return [as_array(x, dtype) for x in operands]


def expect_equal(a: Term, b: Term) -> None:
    """Guides the choice of sample sizes. The built-in op checks what it needs itself."""
    if a != b:
        paths.current().zeros.append(terms.sub(a, b))


def broadcast_dims(*shapes: Sequence[Term]) -> list[Term]:
    dims: list[Term] = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis in range(-len(shape), 0):
            a, b = dims[axis], shape[axis]
            if isinstance(a, int) and isinstance(b, int) and a != b and 1 not in (a, b):
                raise ValueError(f"the sizes {a} and {b} do not broadcast")
            if 1 not in (a, b):
                expect_equal(a, b)
            dims[axis] = terms.broadcast(a, b)
    return dims


def axis_of(axis: Any, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"an array of rank {rank} has no axis {axis}")
    return int(axis.__index__()) % rank


def as_tuple(value: Any) -> tuple[Any, ...]:
    is_sequence = isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1
    return tuple(value) if is_sequence else (value,)


def axes_of(axes: Any, rank: int) -> list[int]:
    """None stands for all."""
    return [*range(rank)] if axes is None else [axis_of(axis, rank) for axis in as_tuple(axes)]
