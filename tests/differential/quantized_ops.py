"""Quantised ops in each of their spellings, and what may stay in bytes between them."""

from dataclasses import dataclass

import numpy as np
from differential.dense_ops import activation, global_pool, pool, sliding
from differential.draft import Value, fixed, require
from differential.plain_ops import concat, partner, transpose, window
from onnx import TensorProto

MICROSOFT = {"domain": "com.microsoft"}


@dataclass(frozen=True)
class Coding:
    step: np.ndarray
    scale: str
    zero: str

    @property
    def names(self):
        return self.scale, self.zero


def coding(g, dtype, shape=()):
    step = g.numbers.uniform(0.008, 0.04, shape).astype(np.float32)
    middle = 128 if dtype == np.uint8 else 0
    zero = np.full(shape, middle + g.pick(0, 0, -128, -20, 9), dtype)
    return Coding(step, g.constant(step), g.constant(zero))


def any_bytes(g):
    return g.pick(np.uint8, np.int8)


def quantize(g, x, code, **axis):
    name = g.node("QuantizeLinear", x, *code.names, **axis)
    g.note(shaken=[0])
    return name


def dequantize(g, name, code, dims, **axis):
    """Fusions may round otherwise, so nothing that comes of this counts as exact."""
    return g.keep(g.node("DequantizeLinear", name, *code.names, **axis), dims)


def round_trip(g, x):
    code = coding(g, any_bytes(g))
    return dequantize(g, quantize(g, x, code), code, x.dims)


def round_trip_by_axis(g, x):
    axis = g.axis(x)
    require(x.filled and x.width(axis) > 1)
    code = coding(g, any_bytes(g), x.width(axis))
    return dequantize(g, quantize(g, x, code, axis=axis), code, x.dims, axis=axis)


def weights(g, shape, axis, by_channel):
    """Of 7 bits, since ONNX Runtime's sums saturate on some CPUs."""
    depth = np.prod(shape) // shape[axis]
    size = (shape[axis],) if by_channel and shape[axis] > 1 else ()
    step = (g.numbers.uniform(1, 2, size) / 64 / depth**0.5).astype(np.float32)
    codes = g.constant(g.numbers.integers(-63, 64, shape).astype(np.int8))
    return codes, Coding(step, g.constant(step), g.constant(np.zeros(size, np.int8)))


def product_of(g, x):
    """The op, its attributes, the shape of its weights, their axis of outputs, and the dims."""
    require(x.rank > 1 and x.filled)
    if x.rank == 2 or g.chance(0.3):
        require(x.width(-1) <= 256)
        width = g.pick(1, 6, 16, 35, 64)
        return "MatMul", {}, (x.width(-1), width), 1, x.resized(-1, fixed(width))
    inputs = x.width(1)
    require(inputs <= 96)
    groups = g.pick(1, 1, inputs)
    channels = g.pick(inputs, 5, 16, 64) if groups == 1 else inputs
    geometry = sliding(g, x, fixed(channels), (1, 3, 3, 5))
    dims = geometry.pop("dims")
    shape = (channels, inputs // groups, *geometry["kernel_shape"])
    return "Conv", {"group": groups, **geometry}, shape, 0, dims


def biases(g, count):
    return g.constant(g.numbers.integers(-3000, 3000, count).astype(np.int32))


def qdq_product(g, x):
    op, attributes, shape, axis, dims = product_of(g, x)
    code = coding(g, any_bytes(g))
    codes, of_weights = weights(g, shape, axis, g.chance(0.5))
    operands = [
        dequantize(g, quantize(g, x, code), code, x.dims),
        Value(g.node("DequantizeLinear", codes, *of_weights.names, axis=axis), ()),
    ]
    if op == "Conv" and g.chance(0.7):
        scale = g.constant(code.step * of_weights.step)
        operands.append(Value(g.node("DequantizeLinear", biases(g, shape[0]), scale, axis=0), ()))
    y = g.op(op, *operands, dims=dims, **attributes)
    for _ in range(g.pick(0, 1, 2, 3)):
        y = g.attempt(g.pick(activation, round_trip, round_trip, qdq_binary), y) or y
    return round_trip(g, y) if g.chance(0.7) else y


def qdq_binary(g, x):
    other = round_trip(g, partner(g, x))
    return round_trip(g, g.op(g.pick("Add", "Add", "Sub", "Mul"), round_trip(g, x), other))


def qdq_between(g, x):
    inner = g.pick(activation, pool, global_pool, concat, transpose, window)
    return round_trip(g, inner(g, round_trip(g, x)))


def qlinear_product(g, x):
    op, attributes, shape, axis, dims = product_of(g, x)
    dtype = any_bytes(g)
    before, after = coding(g, dtype), coding(g, dtype)
    codes, of_weights = weights(g, shape, axis, g.chance(0.5))
    operands = [quantize(g, x, before), *before.names, codes, *of_weights.names, *after.names]
    if op == "Conv" and g.chance(0.7):
        operands.append(biases(g, shape[0]))
    y = g.node(f"QLinear{op}", *operands, **attributes)
    g.note(shaken=[6])
    return dequantize(g, y, after, dims)


def qlinear_elementwise(g, x):
    require(x.rank > 0 and x.filled)
    op, dtype = g.pick("Add", "Mul", "Sigmoid", "LeakyRelu"), any_bytes(g)
    operands = []
    for value in [x] + [g.pick(x, *(v for v in g.values if v.dims == x.dims))] * (len(op) == 3):
        code = coding(g, dtype)
        operands += [quantize(g, value, code), *code.names]
    after = coding(g, dtype)
    y = g.node(f"QLinear{op}", *operands, *after.names, **MICROSOFT)
    g.note(shaken=[*range(1, len(operands), 3), len(operands)])
    return dequantize(g, y, after, x.dims)


def dynamic_product(g, x):
    op, attributes, shape, axis, dims = product_of(g, x)
    codes, of_weights = weights(g, shape, axis, op == "MatMul" and g.chance(0.5))
    narrow, step, zero = g.node("DynamicQuantizeLinear", x, outputs=3)
    g.note(shaken=[0])
    sums = g.node(f"{op}Integer", narrow, codes, zero, **attributes)
    floats = Value(g.node("Cast", sums, to=TensorProto.FLOAT), dims)
    return g.op("Mul", floats, Value(g.node("Mul", step, of_weights.scale), ()))


def block_product(g, x):
    depth, width, block = x.width(-1), g.pick(3, 16, 40), g.pick(16, 32)
    require(x.rank > 1 and x.filled and depth <= 256)
    blocks = -(-depth // block)
    codes = g.numbers.integers(0, 256, (width, blocks, block // 2)).astype(np.uint8)
    scales = (g.numbers.uniform(1, 2, width * blocks) / 8 / depth**0.5).astype(np.float32)
    sizes = {"K": depth, "N": width, "bits": 4, "block_size": block}
    y = g.node("MatMulNBits", x, g.constant(codes), g.constant(scales), **sizes, **MICROSOFT)
    g.note(shaken=[0])
    return g.keep(y, x.resized(-1, fixed(width)))


QUANTIZED = [round_trip, round_trip_by_axis, qdq_product, qdq_product, qdq_binary, qdq_between]
QUANTIZED += [qlinear_product, qlinear_elementwise, dynamic_product, block_product]
