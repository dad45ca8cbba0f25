"""An OM holds each weight once, and no wider than its source does."""

import os

import numpy as np
import pytest
from support.models import compile_model, onnx_model, random


def codes(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


MODELS = {
    "open sizes": (
        """(float[N,256] x, float[N,256] r, float[N,256] s) => (y, z) {
            p = MatMul(x, a) y = Add(p, r) q = MatMul(x, b) z = Add(q, s)
        }""",
        {"a": random(256, 256), "b": random(256, 256, seed=1)},
    ),
    "float16": (
        "(float16[N,512] x) => (y) { y = MatMul(x, w) }",
        {"w": random(512, 512).astype(np.float16)},
    ),
    "tied": (
        "(int64[N] ids) => (y) { e = Gather(w, ids) t = Transpose(w) y = MatMul(e, t) }",
        {"w": random(1024, 256)},
    ),
    "tied int8": (
        """(int64[N] ids) => (y) {
            q = Gather(w, ids) e = DequantizeLinear(q, s, z) a = Tanh(e)
            t = Transpose(w) f = DequantizeLinear(t, s, z) y = MatMul(a, f)
        }""",
        {"w": codes(1024, 256), "s": np.float32(0.01), "z": np.uint8(128)},
    ),
    "4 bits": (
        """(float[N,1024] x) => (y) {
            y = com.microsoft.MatMulNBits<K=1024, N=512, bits=4, block_size=32>(x, w, s)
        }""",
        {"w": codes(512, 32, 16), "s": random(512 * 32)},
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_file_is_hardly_larger_than_its_source(name):
    compile_model(onnx_model(*MODELS[name]))
    assert os.path.getsize("model.om") <= 1.15 * os.path.getsize("model.onnx")
