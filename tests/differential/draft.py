"""A random ONNX graph under construction.

Each graph is run RUNS times, and every value knows its shape in each run. So an op can choose
parameters that suit all the runs, with no symbolic arithmetic here that might share our mistakes.
"""

import itertools
import random
from dataclasses import dataclass, replace

import numpy as np
import onnx
from differential.reference import annotate
from onnx import helper, numpy_helper

RUNS = 3
MOST_ELEMENTS = 40_000
MOST_RANK = 5
OPSETS = {"": 18, "ai.onnx.ml": 3, "com.microsoft": 1}

# Runtimes compute these to within an error that does not shrink with the result.
CURVES = {"Cos", "Elu", "Erf", "HardSwish", "Sigmoid", "Sin", "Tanh"}
# The ops that round, and whose results depend on how.
ROUNDING = CURVES | {
    *("Add", "Sub", "Mul", "Div", "Sum", "Mean", "CumSum", "ReduceSum", "ReduceMean", "ScatterND"),
    *("MatMul", "Gemm", "Conv", "AveragePool", "GlobalAveragePool", "Resize", "Softmax"),
    *("BatchNormalization", "LayerNormalization"),
}


class UnsuitableError(Exception):
    """The chosen op does not fit the chosen value."""


def require(condition):
    if not condition:
        raise UnsuitableError


@dataclass(frozen=True)
class Value:
    """A float32 tensor. Only an `exact` one, the same bits anywhere, is compared or rounded."""

    name: str
    dims: tuple[tuple[int, ...], ...]  # For each axis, its size in each run.
    exact: bool = False

    @property
    def rank(self):
        return len(self.dims)

    @property
    def shapes(self):
        return [tuple(sizes[run] for sizes in self.dims) for run in range(RUNS)]

    @property
    def filled(self):
        return all(min(sizes) > 0 for sizes in self.dims)

    def width(self, axis):
        """The size of an axis that must be the same in every run."""
        require(self.rank > 0 and len(set(self.dims[axis])) == 1 and self.dims[axis][0] > 0)
        return self.dims[axis][0]

    def resized(self, axis, sizes):
        dims = list(self.dims)
        dims[axis] = tuple(sizes)
        return tuple(dims)


def fixed(size):
    return (size,) * RUNS


def product(dims):
    return tuple(int(np.prod([sizes[run] for sizes in dims])) for run in range(RUNS))


def broadcast(*values):
    try:
        shapes = [
            np.broadcast_shapes(*run) for run in zip(*(v.shapes for v in values), strict=True)
        ]
    except ValueError:
        raise UnsuitableError from None
    return tuple(zip(*shapes, strict=True))


class Draft:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.counter = itertools.count()
        self.nodes, self.inputs, self.weights, self.values = [], [], [], []
        self.feeds = [{} for _ in range(RUNS)]
        self.size_names = {}
        self.opsets = dict(OPSETS)
        self.dtype = np.float32  # Of the values that are being made: see half_precision.py.

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *options):
        return self.rng.choice(options)

    def axis(self, value):
        require(value.rank > 0)
        return self.rng.randrange(value.rank)

    def fresh(self):
        return f"v{next(self.counter)}"

    def feed(self, arrays, declared):
        name = self.fresh()
        element = helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
        self.inputs.append(helper.make_tensor_value_info(name, element, declared))
        for feeds, array in zip(self.feeds, arrays, strict=True):
            feeds[name] = array
        return name

    def input(self, dims, named_as=None):
        """`named_as` declares other sizes than are fed, as careless exporters do."""
        declared = []
        for sizes, alias in zip(dims, named_as or dims, strict=True):
            if len(set(sizes)) == 1 and sizes == alias:
                declared.append(sizes[0])
            else:
                name = self.size_names.setdefault(alias, f"d{len(self.size_names)}")
                declared.append(name if self.chance(0.9) else None)
        value = Value("", tuple(dims), exact=True)
        arrays = [self.numbers.uniform(-2, 2, shape) for shape in value.shapes]
        if value.rank > 0 and self.chance(0.25):
            # An error that spreads from large elements shows in their small neighbours.
            axis = self.axis(value)
            for array in arrays:
                lines = np.moveaxis(array, axis, -1)
                lines *= np.repeat(self.numbers.choice([1, 1e-2, 1e-4, 0], 8), 4)[
                    np.arange(lines.shape[-1]) % 32
                ]
        name = self.feed([array.astype(np.float32) for array in arrays], declared)
        return replace(value, name=name if self.dtype == np.float32 else self.narrowed(name))

    def narrowed(self, x):
        name = self.node("Cast", x, to=onnx.TensorProto.FLOAT16)
        self.note(widened=True)
        return name

    def constant(self, array):
        name = self.fresh()
        self.weights.append(numpy_helper.from_array(np.asarray(array), name))
        return name

    def ints(self, *values):
        return self.constant(np.array(values, np.int64))

    def scalar(self, number):
        return Value(self.constant(self.dtype(number)), (), exact=True)

    def weight(self, *shape, low=-1.0, high=1.0):
        array = self.numbers.uniform(low, high, shape).astype(self.dtype)
        return Value(self.constant(array), tuple(map(fixed, shape)), exact=True)

    def node(self, op, *inputs, outputs=1, **attributes):
        """Returns the name of its output, or a list of them."""
        names = [self.fresh() for _ in range(outputs)]
        sources = [value.name if isinstance(value, Value) else value for value in inputs]
        self.nodes.append(helper.make_node(op, sources, names, **attributes))
        return names[0] if outputs == 1 else names

    def note(self, **notes):
        """Tells the reference about the latest node."""
        annotate(self.nodes[-1], **notes)

    def keep(self, name, dims, exact=False):
        """Makes a result available to later ops, also in the middle of a pattern."""
        require(len(dims) <= MOST_RANK and max(product(dims)) <= MOST_ELEMENTS)
        self.values.append(Value(name, tuple(dims), exact))
        return self.values[-1]

    def op(self, op, *inputs, dims=None, exact=False, **attributes):
        """By default the inputs broadcast."""
        values = [value for value in inputs if isinstance(value, Value)]
        dims = broadcast(*values) if dims is None else dims
        exact = exact and all(value.exact for value in values)
        name = self.node(op, *inputs, **attributes)
        if op in ROUNDING and not exact:
            self.note(shaken=[port for port, x in enumerate(inputs) if isinstance(x, Value)])
            if self.dtype == np.float16:
                self.note(by=4e-3, blurred=1e-3 if op in CURVES else 2e-7)
            elif op in CURVES:
                self.note(blurred=2e-6)
        return self.keep(name, dims, exact)

    def attempt(self, grow, value):
        """Returns what `grow` made of the value, or None with the graph as it was."""
        lists = (self.nodes, self.inputs, self.weights, self.values)
        lengths = [len(items) for items in lists]
        try:
            return grow(self, value)
        except UnsuitableError:
            for value_info in self.inputs[lengths[1] :]:
                for feeds in self.feeds:
                    feeds.pop(value_info.name, None)
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            return None

    def subgraph(self, inputs, build):
        """`build` returns its outputs' names and element types. It can read the outer values."""
        outer_nodes, outer_values = self.nodes, self.values
        self.nodes, self.values = [], list(outer_values)
        try:
            outputs = [
                helper.make_tensor_value_info(self.node("Identity", name), element, None)
                for name, element in build()
            ]
            return helper.make_graph(self.nodes, self.fresh(), inputs, outputs)
        finally:
            self.nodes, self.values = outer_nodes, outer_values

    def model(self, outputs):
        described = [
            helper.make_tensor_value_info(v.name, onnx.TensorProto.FLOAT, None) for v in outputs
        ]
        graph = helper.make_graph(self.nodes, "random", self.inputs, described, self.weights)
        opsets = [helper.make_opsetid(*opset) for opset in self.opsets.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)
