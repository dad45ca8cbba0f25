"""A stretch of float16 between two Casts, as converters leave them."""

import numpy as np
from differential.dense_ops import activation, attention, conv, linear, norm, pool, softmax
from differential.draft import Value, require
from differential.plain_ops import binary, concat, reduce, transpose, unary, window
from onnx import TensorProto


def overflowing(g, x):
    """Only the wider type between nodes holds these squares."""
    before = len(g.values)
    large = g.op("Mul", g.op("Tanh", x), g.scalar(2000))
    squares = g.op("Add", g.op("Pow", large, g.scalar(2)), g.scalar(60000))
    y = g.op("Div", large, g.op("Sqrt", squares))
    del g.values[before:-1]  # ONNX Runtime rounds what an op such as Concat reads.
    return y


DRAWS = [unary, binary, binary, activation, transpose, concat, window, reduce, overflowing]
DRAWS += [linear, norm, softmax, attention, conv, pool]


def in_float16(g, x):
    outer = g.values
    y = Value(g.narrowed(x), x.dims)
    g.values, g.dtype = [y], np.float16
    try:
        for _ in range(g.pick(1, 2, 4)):
            y = g.attempt(g.pick(*DRAWS), y) or y
        require(len(g.values) > 1)
        y = g.op("Add", y, g.scalar(0.25))  # So that the twin shakes what is rounded last.
    finally:
        g.values, g.dtype = outer, np.float32
    # ONNX Runtime drops an idle Cast even if a subgraph reads it, and then fails.
    return g.op("Identity", g.node("Cast", y, to=TensorProto.FLOAT), dims=y.dims)
