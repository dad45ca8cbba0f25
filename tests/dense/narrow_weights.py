"""The ways in which a model can store a weight in fewer than 32 bits."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16
from support.models import onnx_model, onnxruntime_outputs, random


@dataclass
class Weight:
    nodes: str  # They compute it in float32,
    stored: dict  # from these.
    values: np.ndarray


def plain(name, shape, axis=None):
    values = random(*shape, seed=ord(name[0])) / 8
    return Weight("", {name: values}, values)


def widened(dtype):
    def make(name, shape, axis=None):
        codes = plain(name, shape).values.astype(dtype)
        nodes = f"{name} = Cast<to=1>({name}_codes)"
        return Weight(nodes, {f"{name}_codes": codes}, codes.astype(np.float32))

    return make


def dequantized(dtype, per_channel=True, zeros=True, scale_type=np.float32):
    def make(name, shape, axis):
        rng, limits = np.random.default_rng([ord(name[0]), *shape]), np.iinfo(dtype)
        channels = (shape[axis],) if per_channel else ()
        codes = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        scale = np.asarray(rng.uniform(5e-4, 2e-3, channels)).astype(scale_type)
        zero = np.asarray(rng.integers(limits.min, limits.max, channels, dtype) * dtype(zeros))
        along = [-1 if per_channel and i == axis else 1 for i in range(len(shape))]
        centred = codes.astype(np.float32) - zero.astype(np.float32).reshape(along)
        values = (centred * scale.astype(np.float32).reshape(along)).astype(scale_type)
        nodes = f"""{name}_own = DequantizeLinear<axis={axis}>({name}_codes, {name}_s, {name}_z)
            {name} = Cast<to=1>({name}_own)"""
        stored = {f"{name}_codes": codes, f"{name}_s": scale, f"{name}_z": zero}
        return Weight(nodes, stored, values.astype(np.float32))

    return make


FORMS = {
    "float32": plain,
    "float16": widened(np.float16),
    "bfloat16": widened(bfloat16),
    "int8": dequantized(np.int8, zeros=False),
    "uint8": dequantized(np.uint8),
    "uint8 per tensor": dequantized(np.uint8, per_channel=False),
    "int8 to float16": dequantized(np.int8, scale_type=np.float16),
    "uint8 to bfloat16": dequantized(np.uint8, scale_type=bfloat16),
}


def assert_as_small_as_its_source(ratio=1.15):
    assert Path("model.om").stat().st_size < ratio * Path("model.onnx").stat().st_size + 4000


def check_stored(check, text, weights, feeds, others=None, tolerance=2e-5):
    """Compares with the same model in float32, and the file's size with its source's."""
    others = others or {}
    wide = onnx_model(text, {name: w.values for name, w in weights.items()} | others, opset=20)
    nodes = " ".join(weight.nodes for weight in weights.values())
    stored = {key: array for w in weights.values() for key, array in w.stored.items()}
    expected = onnxruntime_outputs(wide, feeds)
    kernels = check(text.replace("{", "{" + nodes, 1), stored | others, feeds, expected, tolerance)
    assert_as_small_as_its_source()
    return kernels
