"""Ranks that a run decides, lists whose length the op settles, and inputs with a default.

A Value has one rank, so each draw leaves its open ranks behind before it ends.
"""

import numpy as np
from differential.draft import CURVES, MOST_ELEMENTS, RUNS, Value, fixed, require
from onnx import TensorProto, helper, numpy_helper

FLOAT, BOOL, INT64 = TensorProto.FLOAT, TensorProto.BOOL, TensorProto.INT64


class Open:
    """A float32 tensor with any shape in each run."""

    def __init__(self, name, shapes):
        require(max(int(np.prod(shape)) for shape in shapes) <= MOST_ELEMENTS)
        self.name, self.shapes = name, [tuple(shape) for shape in shapes]


def rounding(g, op, *names, **attributes):
    """A node of float32 operands, whose rounding the reference allows for."""
    name = g.node(op, *names, **attributes)
    g.note(shaken=list(range(len(names))), blurred=2e-6 if op in CURVES else 0)
    return name


def squeeze_all(g, x):
    shapes = [[size for size in shape if size != 1] for shape in x.shapes]
    return Open(g.node("Squeeze", x.name), shapes)


def torch_squeeze(g, x):
    """The If that PyTorch writes for squeeze(axis)."""
    least = min(map(len, x.shapes))
    # ONNX Runtime refuses the branch if it can tell that the size is never 1.
    axes = [axis for axis in range(-least, least) if any(shape[axis] == 1 for shape in x.shapes)]
    require(axes)
    axis = g.pick(*axes)
    size = g.node("Gather", g.node("Shape", x.name), g.ints(axis))
    name = g.node(
        "If",
        g.node("Equal", size, g.ints(1)),
        then_branch=g.subgraph([], lambda: [(g.node("Squeeze", x.name, g.ints(axis)), FLOAT)]),
        else_branch=g.subgraph([], lambda: [(x.name, FLOAT)]),
    )
    return Open(name, [np.delete(s, axis) if s[axis] == 1 else s for s in x.shapes])


def squeezed(g, x):
    return g.pick(squeeze_all, torch_squeeze, torch_squeeze)(g, x)


def broadcast(g, op, *values):
    try:
        runs = zip(*(value.shapes for value in values), strict=True)
        shapes = [np.broadcast_shapes(*map(tuple, run)) for run in runs]
    except ValueError:
        require(False)
    return Open(rounding(g, op, *(value.name for value in values)), shapes)


def read(g, x, source):
    """One op whose result depends on the rank."""
    kind = g.pick("unary", "softmax", "transpose", "unsqueeze", "again", "meet", "rank", "reshape")
    if kind == "unary":
        return Open(rounding(g, g.pick("Tanh", "Neg", "Sin"), x.name), x.shapes)
    if kind == "softmax":
        require(all(x.shapes))
        return Open(rounding(g, "Softmax", x.name, axis=g.pick(0, -1)), x.shapes)
    if kind == "transpose":
        return Open(g.node("Transpose", x.name), [shape[::-1] for shape in x.shapes])
    if kind == "unsqueeze":
        return Open(g.node("Unsqueeze", x.name, g.ints(-1)), [(*shape, 1) for shape in x.shapes])
    if kind == "again":
        return squeezed(g, x)
    if kind == "meet":
        others = [squeezed(g, source) for _ in range(g.pick(1, 1, 3))]
        return broadcast(g, "Sum", x, *others)
    if kind == "rank":
        rank = g.node("Cast", g.node("Size", g.node("Shape", x.name)), to=FLOAT)
        return Open(rounding(g, "Add", x.name, rank), x.shapes)
    flat = rounding(g, "Cos", g.node("Reshape", x.name, g.ints(-1)))
    return Open(g.node("Reshape", flat, g.node("Shape", x.name)), x.shapes)


def flattened(g, x):
    """With its shape in the values, so that a wrong one shows."""
    shape = g.node("Cast", g.node("Shape", x.name), to=FLOAT)
    name = g.node(
        "Concat", g.node("Reshape", x.name, g.ints(-1)), rounding(g, "Sin", shape), axis=0
    )
    return g.keep(name, [tuple(int(np.prod(shape)) + len(shape) for shape in x.shapes)])


def squeeze_and_read(g, x):
    require(x.filled)
    value = squeezed(g, x)
    for _ in range(g.pick(0, 1, 2, 4)):
        value = read(g, value, x)
    return flattened(g, value)


def sum_from_scalar(g, x):
    """The state gains its rank on the first trip, if there is one."""
    require(x.filled)
    stacks = g.chance(0.5)
    trips = [g.pick(1 if stacks else 0, 1, 3) for _ in range(RUNS)]
    count = g.feed([np.array(number, np.int64) for number in trips], [])
    names = [g.fresh() for _ in range(3)]
    inputs = [
        helper.make_tensor_value_info(name, element, shape)
        for name, element, shape in zip(names, (INT64, BOOL, FLOAT), ([], [], None), strict=True)
    ]
    terms = []

    def build():
        terms.append(squeezed(g, x) if g.chance(0.6) else x)
        total = rounding(g, "Add", rounding(g, "Tanh", names[2]), terms[0].name)
        return [(names[1], BOOL), (total, FLOAT), (terms[0].name, FLOAT)]

    body = g.subgraph(inputs, build)
    total, rows = g.node("Loop", count, g.constant(np.True_), g.scalar(0), body=body, outputs=2)
    runs = list(zip(trips, terms[0].shapes, strict=True))
    if stacks:
        return flattened(g, Open(rows, [(made, *shape) for made, shape in runs]))
    return flattened(g, Open(total, [shape if made else () for made, shape in runs]))


def open_list(g, runs):
    return g.feed([np.array(numbers, np.int64) for numbers in runs], [None])


def settled_length(g, x):
    require(x.rank > 0 and x.filled)
    kind = g.pick("Pad", "Tile", "Slice")
    count = 2 * x.rank if kind == "Pad" else x.rank
    lists = [[g.pick(0, 0, 1) + (kind == "Tile") for _ in range(count)] for _ in range(RUNS)]
    shapes = np.array(x.shapes)
    if kind == "Pad":
        shapes += np.reshape(lists, (RUNS, 2, -1)).sum(1)
    elif kind == "Tile":
        shapes *= lists
    else:
        lists = [numbers[: g.rng.randint(1, x.rank)] for numbers in lists]
        shapes -= [numbers + [0] * (x.rank - len(numbers)) for numbers in lists]
    ends = [open_list(g, [[2**62] * len(numbers) for numbers in lists])] if kind == "Slice" else []
    dims = list(zip(*shapes.tolist(), strict=True))
    return g.op(kind, x, open_list(g, lists), *ends, dims=dims, exact=True)


def default_input(g, x):
    """Some runs feed it, and the others leave it out."""
    shape = [x.width(-1)] if g.chance(0.5) else []
    arrays = [np.asarray(g.numbers.uniform(-2, 2, shape), np.float32) for _ in range(RUNS + 1)]
    name = g.feed(arrays[1:], shape)
    g.weights.append(numpy_helper.from_array(arrays[0], name))
    for feeds in g.feeds:
        if g.chance(0.5):
            del feeds[name]
    default = Value(name, tuple(map(fixed, shape)), exact=True)
    return g.op(g.pick("Add", "Mul", "Max"), x, default)


OPEN_RANKS = [squeeze_and_read, squeeze_and_read, sum_from_scalar, settled_length, default_input]
