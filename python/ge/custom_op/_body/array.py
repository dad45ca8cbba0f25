"""The array that a traced body gets. NumPy's protocols send its calls to the tables here."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from ge.custom_op._body import defaults, program
from ge.custom_op._body.program import Step, emit
from ge.custom_op._symbolic import numbers, paths, terms
from ge.custom_op._symbolic.numbers import Symbolic, SymFloat, SymInt
from ge.custom_op._symbolic.paths import give_up
from ge.custom_op._symbolic.terms import Term

_Function = TypeVar("_Function", bound=Callable[..., Any])

UFUNCS: dict[str, Callable[..., Array]] = {}  # By name, so that SciPy need not be imported.
UFUNC_METHODS: dict[tuple[str, str], Callable[..., Array]] = {}
FUNCTIONS: dict[Any, Callable[..., Any]] = {}
INDEXING: dict[str, Callable[..., Array]] = {}
# These come first where an argument is complex. Ufuncs are there by name too.
ON_COMPLEX: dict[Any, Callable[..., Any]] = {}

# Where a result has no axes, NumPy gives a scalar; but these give an array,
_GIVE_ARRAYS: tuple[Any, ...] = (
    *(np.array, np.asarray, np.asanyarray, np.copy, np.where, np.tensordot),
    *(np.zeros, np.ones, np.empty, np.full, np.broadcast_to, np.expand_dims),
    *(np.zeros_like, np.ones_like, np.empty_like, np.full_like, np.tile, np.roll, np.pad),
)
# and these give whichever of the two they got.
_KEEP_FORM = (np.reshape, np.squeeze, np.transpose, np.moveaxis, np.real, np.imag)

# The methods that are the NumPy function of the same name.
_METHODS = frozenset(
    [
        "all",
        "any",
        "argmax",
        "argmin",
        "clip",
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


def _in_place(name: str) -> Callable[[Array, Any], Any]:
    def update(self: Array, other: Any) -> Any:
        # A scalar is immutable, so Python falls back on the operator that makes a new one.
        return (
            NotImplemented if self.is_scalar else getattr(NDArrayOperatorsMixin, name)(self, other)
        )

    return update


class Array(NDArrayOperatorsMixin):
    """It also stands for one of NumPy's scalars, which differs from an array with no axes."""

    def __init__(
        self, step: Step, *, view_of: Array | None = None, index: Any = None, scalar: bool = False
    ) -> None:
        if view_of is not None and view_of.is_scalar:
            view_of = None
        self.is_scalar: bool = scalar
        self._step = step
        self._memory: _Memory = _Memory() if view_of is None else view_of._memory
        self._version: int = self._memory.version
        # A slice can be read from, and written through to, the array that it is a slice of.
        self._base = view_of if index is not None else None
        self._index = index

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        return self.dtype.type if self.is_scalar else np.ndarray

    def in_form(self, *, scalar: bool) -> Array:
        scalar = scalar and not self.ndim
        same = scalar == self.is_scalar and not isinstance(self, Number)
        return self if same else Array(self.step, scalar=scalar)

    def as_number(self) -> Array:
        return Number(self.step, scalar=True)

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
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def real(self) -> Any:
        return call(np.real, self)

    @property
    def imag(self) -> Any:
        return call(np.imag, self)

    @property
    def T(self) -> Any:
        return self.transpose()

    @property
    def mT(self) -> Any:
        return self.swapaxes(-1, -2)

    def astype(self, dtype: Any, *, copy: bool = True) -> Array:
        dtype = np.dtype(dtype)
        if dtype.kind == "c":
            result: Array = ON_COMPLEX["astype"](self, dtype, copy=copy)
            return result
        step = program.cast(self.step, dtype, chosen_type=True)
        if dtype != self.dtype or copy:
            return Array(step, scalar=self.is_scalar)
        self._step = step  # The same values, in a type that is now the author's choice.
        return self

    def conj(self) -> Any:
        return np.conjugate(self) if self.dtype.kind == "c" else self

    conjugate = conj

    def copy(self) -> Any:
        return call(np.copy, self).in_form(scalar=self.is_scalar)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return call(np.reshape, self, shape[0] if len(shape) == 1 else shape, **options)

    def transpose(self, *axes: Any) -> Any:
        return call(np.transpose, self, axes[0] if len(axes) == 1 else axes or None)

    def flatten(self) -> Any:
        return self.ravel().copy()

    def __getattr__(self, name: str) -> Any:
        if name in _METHODS:
            return lambda *args, **options: call(getattr(np, name), self, *args, **options)
        if not name.startswith("_") and hasattr(np.ndarray, name):
            give_up(f"it uses .{name} of an array")
        raise AttributeError(f"'numpy.ndarray' object has no attribute '{name}'")

    def __getitem__(self, index: Any) -> Array:
        return INDEXING["read"](self, index)

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.is_scalar:
            raise TypeError(f"'numpy.{self.dtype}' object does not support item assignment")
        self.overwrite(INDEXING["written"](self, index, value).step)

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
            result = dispatch(f"np.{name}.{method}", function, *inputs, **options)
            return result.in_form(scalar=True)
        (out,) = options.pop("out", (None,))
        function = (ON_COMPLEX if _any_complex(inputs) else UFUNCS).get(name)
        result = dispatch(f"np.{name}", function, ufunc, *inputs, **options)
        return result.in_form(scalar=True) if out is None else _stored(result, out)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        return call(function, *args, **options)

    def __pow__(self, exponent: Any) -> Any:
        # NumPy's operator takes these short cuts, which differ for bools and at -inf.
        if not self.is_scalar and type(exponent) is int and exponent == 2:
            return np.square(self)
        if not self.is_scalar and type(exponent) is float and exponent == 0.5:
            return np.sqrt(self) if self.dtype.kind == "f" else np.power(self, exponent)
        return np.power(self, exponent)

    def _needs_values(self, *arguments: Any, **options: Any) -> NoReturn:
        give_up("it needs the values of an array, where np.where or np.take might do")

    __array__ = __bool__ = __float__ = __int__ = __index__ = __contains__ = _needs_values

    def __repr__(self) -> str:
        return f"<a traced {self.dtype} array>"


_OPERATORS = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
_BIT_OPERATORS = ("and", "or", "xor", "lshift", "rshift")
for _name in _OPERATORS + _BIT_OPERATORS:
    setattr(Array, f"__i{_name}__", _in_place(f"__i{_name}__"))


class Number(Array):
    """A Python number that only a run knows. Its type yields to that of any array."""

    @property  # type: ignore[misc]
    def __class__(self) -> type[Any]:
        return float if self.dtype.kind == "f" else int


def _on_numbers(name: str) -> Callable[..., Any]:
    def calculate(self: Array, *other: Any) -> Any:
        result = getattr(Array, name)(self, *other)
        return result.as_number() if all(map(is_weak, other)) else result

    return calculate


for _name in _OPERATORS + _BIT_OPERATORS:
    for _method in (f"__{_name}__", f"__r{_name}__"):
        setattr(Number, _method, _on_numbers(_method))
for _method in ("__neg__", "__pos__", "__abs__"):
    setattr(Number, _method, _on_numbers(_method))


def _any_complex(values: Sequence[Any]) -> bool:
    return any(
        _any_complex(x)
        if isinstance(x, list | tuple)
        else type(x) is complex or (isinstance(x, np.ndarray | np.generic) and x.dtype.kind == "c")
        for x in values
    )


def _stored(result: Array, out: Any) -> Array:
    if not isinstance(out, Array):
        give_up("it changes a constant array in place; write a = a + b for a += b")
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"cannot store a result of the type {result.dtype} as {out.dtype}")
    out[...] = result
    return out


def call(function: Any, /, *args: Any, **options: Any) -> Any:
    """What a NumPy function gives for traced arguments."""
    name, out = f"np.{function.__name__}", options.pop("out", None)
    traced = (_any_complex(args) and ON_COMPLEX.get(function)) or FUNCTIONS.get(function)
    result = dispatch(name, traced, *args, **options)
    if not isinstance(result, Array):
        return result
    if out is not None:
        if out.dtype != result.dtype:  # NumPy may then compute in that type.
            give_up(f"it gives {name} an `out` of another type than its result's")
        return _stored(result, out)
    if function in _KEEP_FORM:
        first = args[0] if args else next(iter(options.values()))
        return result.in_form(scalar=not isinstance(first, np.ndarray))
    return result.in_form(scalar=function not in _GIVE_ARRAYS)


def is_traced(value: Any) -> bool:
    if isinstance(value, Array | Symbolic):
        return True
    if isinstance(value, np.ndarray):
        return value.dtype == object and is_traced(value.tolist())
    return isinstance(value, list | tuple) and any(map(is_traced, value))


def is_weak(value: Any) -> bool:
    """Whether it is a Python number, whose type yields to those of the other operands."""
    if isinstance(value, Symbolic):
        return not value.typed
    return isinstance(value, Number) or type(value) in (int, float, complex)


def _require_fit(size: Any, dtype: np.dtype[Any]) -> None:
    """NumPy never wraps a Python int. A size that overflows 64 bits fails the run anyway."""
    limits = np.iinfo(dtype)
    if (limits.min > -(2**63) and size < limits.min) or (limits.bits < 64 and size > limits.max):
        raise OverflowError(f"Python integer {size} out of bounds for {dtype}")


def _of_symbolic(value: Symbolic, dtype: Any) -> Array:
    if isinstance(value, SymInt):
        if dtype is not None and np.dtype(dtype).kind in "iu" and not value.typed:
            _require_fit(value, np.dtype(dtype))
        return Array(emit("Size", [], np.int64, [], [value.term]))
    assert isinstance(value, SymFloat)
    # Its fraction only says how it rounds to an integer, so the float is computed as Python does.
    op, *operands = value.origin
    result: Array = op(*(as_array(number, np.float64) for number in operands))
    return result.astype(np.float64) if value.typed else result


def as_array(value: Any, dtype: Any = None) -> Array:
    """Converts as NumPy does by itself. A type that the author names goes through `astype`."""
    if isinstance(value, Symbolic):
        value = _of_symbolic(value, dtype)
    elif not is_traced(value):
        chosen_type = not defaults.is_default(value)
        return Array(program.constant(np.asarray(value, dtype), chosen_type=chosen_type))
    elif not isinstance(value, Array):
        value = FUNCTIONS[np.stack]([as_array(item, dtype) for item in value])
    assert isinstance(value, Array)
    if isinstance(value, Number):
        value = Array(value.step)
    return (
        value if dtype is None or value.dtype == dtype else Array(program.cast(value.step, dtype))
    )


def operand(value: Any) -> Any:
    return value if is_weak(value) else as_array(value)


def common_type(operands: Sequence[Any]) -> np.dtype[Any]:
    return np.result_type(*(x.__class__() if is_weak(x) else x.dtype for x in operands))


def promoted(*values: Any) -> list[Array]:
    operands = [operand(value) for value in values]
    dtype = common_type(operands)
    return [as_array(x, dtype) for x in operands]


def rounding_once(function: Callable[..., Array], *arrays: Array) -> Array:
    """NumPy computes on float16 in float32, and rounds each result. Only a Cast is sure to."""
    if arrays[0].dtype != np.float16:
        return function(*arrays)
    result = function(*(as_array(x, np.float32) for x in arrays))
    return as_array(result, np.float16) if result.dtype.kind == "f" else result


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
