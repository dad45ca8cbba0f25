"""Seeded random graphs with open sizes, each with the inputs of its runs."""

import numpy as np
from differential.classical_ops import CLASSICAL
from differential.dense_ops import IMAGES, PRODUCTS
from differential.draft import RUNS, Draft, Value, fixed, require
from differential.half_precision import in_float16
from differential.open_ranks import OPEN_RANKS
from differential.plain_ops import ELEMENTWISE, INDEXING, VIEWS
from differential.quantized_ops import QUANTIZED
from differential.resizing import nearest
from differential.sequence_ops import SEQUENCES
from onnx import TensorProto, helper

FLOAT, BOOL = TensorProto.FLOAT, TensorProto.BOOL
STRAIGHT = ELEMENTWISE * 2 + VIEWS + INDEXING + PRODUCTS + IMAGES
STRAIGHT += [*QUANTIZED, *CLASSICAL, *[in_float16, nearest] * 3]


def grow(g, x, count, ops, keep_dims=False):
    """Applies ops, mostly each to the result of the last."""

    def step(g, value):
        result = g.pick(*ops)(g, value)
        require(not keep_dims or result.dims == x.dims)
        return result

    latest = x
    for _ in range(count * 5):
        result = g.attempt(step, latest if g.chance(0.75) else g.pick(*g.values))
        latest = result or latest
        count -= result is not None
        if count == 0:
            break
    return latest


def branch(g, x):
    """The branches may differ in their sizes."""
    if x.rank > 0 and g.chance(0.4):
        axis = g.axis(x)
        size = g.node("Gather", g.node("Shape", x), g.constant(np.int64(axis)))
        taken = [sizes > 2 for sizes in x.dims[axis]]
        condition = g.node("Greater", size, g.constant(np.int64(2)))
    else:
        taken = [g.chance(0.5) for _ in range(RUNS)]
        condition = g.feed([np.array(flag) for flag in taken], [])
    results = []

    def build():
        results.append(grow(g, x, g.pick(1, 2, 4), STRAIGHT + NESTED))
        return [(results[-1], FLOAT)]

    name = g.node(
        "If", condition, then_branch=g.subgraph([], build), else_branch=g.subgraph([], build)
    )
    shapes = [results[0 if flag else 1].shapes[run] for run, flag in enumerate(taken)]
    if results[0].rank != results[1].rank:
        flat = g.node("Reshape", g.node("Tanh", name), g.ints(-1))
        require(results[0].filled and results[1].filled)
        return g.keep(flat, [tuple(int(np.prod(shape)) for shape in shapes)])
    return g.keep(name, list(zip(*shapes, strict=True)))


def loop(g, x):
    """Carries one value of a steady shape and one that grows, and stacks a third."""
    require(x.rank > 0 and x.filled)
    trips = [g.pick(1, 2, 3) for _ in range(RUNS)]
    count = g.feed([np.array(number, np.int64) for number in trips], [])
    index, going, state, history = (g.fresh() for _ in range(4))
    inputs = [
        helper.make_tensor_value_info(index, TensorProto.INT64, []),
        helper.make_tensor_value_info(going, BOOL, []),
        helper.make_tensor_value_info(state, FLOAT, None),
        helper.make_tensor_value_info(history, FLOAT, None),
    ]
    axis = g.axis(x)
    rows = []

    def build():
        now = g.op("Add", Value(state, x.dims), g.op("Cast", index, to=FLOAT, dims=()))
        after = g.op("Tanh", grow(g, now, g.pick(1, 3), STRAIGHT + NESTED, keep_dims=True))
        rows.append(grow(g, after, g.pick(1, 2), STRAIGHT))
        require(rows[0].filled)
        longer = g.node("Concat", history, after, axis=axis)
        return [(going, BOOL), (after, FLOAT), (longer, FLOAT), (rows[0], FLOAT)]

    body = g.subgraph(inputs, build)
    names = g.node("Loop", count, g.constant(np.True_), x, x, body=body, outputs=3)
    lengths = [size * (trips[run] + 1) for run, size in enumerate(x.dims[axis])]
    all_dims = [x.dims, x.resized(axis, lengths), [tuple(trips), *rows[0].dims]]
    return g.pick(*[g.keep(name, dims) for name, dims in zip(names, all_dims, strict=True)])


NESTED = [branch, loop, *OPEN_RANKS, *SEQUENCES]


def first_dims(g):
    def open_size(most):
        if g.chance(0.2):
            return fixed(g.rng.randint(1, most))
        least = 0 if g.chance(0.1) else 1
        return (g.rng.randint(2, most), g.pick(1, g.rng.randint(1, most)), g.rng.randint(least, 3))

    width = fixed(g.pick(1, 3, 4, 8, 12, 16, 32, 33, 64))
    return g.pick(
        [open_size(3), width, open_size(20), open_size(20)],
        [open_size(3), open_size(20), width],
        [open_size(9), width],
        [open_size(6) for _ in range(g.pick(1, 2, 3))],
    )


def random_graph(seed):
    """Returns a model and a list of feeds."""
    g = Draft(seed)
    g.opsets["ai.onnx.ml"] = g.pick(3, 3, 5)
    x = g.input(first_dims(g))
    g.values.append(x)
    # Some graphs dwell on one family of ops, so that its members often meet.
    favourites = g.pick([], VIEWS + ELEMENTWISE, PRODUCTS, IMAGES, QUANTIZED * 3, CLASSICAL) * 5
    last = grow(g, x, g.rng.randint(2, 14), STRAIGHT + NESTED + favourites)
    read = {name for node in g.nodes for name in node.input}
    outputs = [v for v in g.values if v is last or g.chance(0.07 if v.name in read else 0.9)]
    return g.model(outputs), g.feeds
