"""Integer arithmetic in NumPy, as the reference for quantised models."""

import itertools

import numpy as np

from support.models import random

U8, S8 = np.uint8, np.int8
NAMES = {U8: "uint8", S8: "int8"}


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max + 1, shape).astype(dtype)


def trained(*shape, spread=20):
    """Weights that are bell-shaped, and so allow runs of many lengths."""
    return np.clip(np.rint(random(*shape) * spread), -128, 127).astype(S8)


def quantize(steps, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(steps) + zero, limits.min, limits.max).astype(zero.dtype)


def channels(vector, rank=4):
    return np.reshape(vector, (-1,) + (1,) * (rank - 2))


def convolve(x, w, group=1, stride=1, pad=0, dilation=1):
    """In float64, which is exact for these integers."""
    x = np.pad(x.astype(float), [(0, 0)] * 2 + [(pad, pad)] * (x.ndim - 2))
    sizes = [
        (size - dilation * (taps - 1) - 1) // stride + 1
        for size, taps in zip(x.shape[2:], w.shape[2:], strict=True)
    ]
    y = 0
    for tap in itertools.product(*map(range, w.shape[2:])):
        cells = [
            slice(at * dilation, at * dilation + (size - 1) * stride + 1, stride)
            for at, size in zip(tap, sizes, strict=True)
        ]
        under = x[(..., *cells)].reshape(len(x), group, w.shape[1], -1)
        y = y + w[(..., *tap)].astype(float).reshape(group, -1, w.shape[1]) @ under
    return y.reshape(len(x), len(w), *sizes).astype(np.int32)


def attributes(rank, group=1, stride=1, pad=0, dilation=1):
    axes = rank - 2
    return (
        f"<group={group}, strides={[stride] * axes}, pads={[pad] * 2 * axes}, "
        f"dilations={[dilation] * axes}>"
    )


def qdq(value, scale, zero):
    return f"""{value}_q = QuantizeLinear({value}, {scale}, {zero})
        {value}_d = DequantizeLinear({value}_q, {scale}, {zero})"""
