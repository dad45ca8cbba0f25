"""Adds the missing OM files to format1/, each with its inputs and ONNX Runtime's outputs.

Every later release must run these files, so one that exists is never written again.
Run from the tests folder: python -m runtime.make_fixtures
"""

import tempfile
from pathlib import Path

import numpy as np
from support.models import onnx_model, onnxruntime_outputs, random, save
from support.programs import atc

FOLDER = Path(__file__).parent / "format1"


def convolution():
    text = """(float[N,3,9,10] x) => (y, pooled) {
        a = Conv<pads=[1,1,1,1]>(x, stem, bias)
        b = Relu(a)
        c = Conv<pads=[1,1,1,1]>(b, square)
        d = Conv(c, expand)
        e = Relu(d)
        f = Conv<group=20, strides=[2,2], pads=[1,1,1,1]>(e, depthwise)
        pooled = MaxPool<kernel_shape=[2,2], pads=[0,0,1,1]>(f)
        g = GlobalAveragePool(pooled)
        h = Flatten(g)
        i = MatMul(h, classes)
        y = Softmax(i)
    }"""
    shapes = {
        "stem": (8, 3, 3, 3),
        "bias": (8,),
        "square": (8, 8, 3, 3),
        "expand": (20, 8, 1, 1),
        "depthwise": (20, 1, 3, 3),
        "classes": (20, 5),
    }
    weights = {name: random(*shape) / 4 for name, shape in shapes.items()}
    return onnx_model(text, weights), {"x": random(2, 3, 9, 10)}


def attention():
    text = """(int64[B,S] ids) => (y) {
        embedded = Gather(table, ids)
        normal = LayerNormalization(embedded, scale)
        projected = MatMul(normal, weight)
        split = Reshape(projected, heads)
        q = Transpose<perm=[0,2,1,3]>(split)
        k = Transpose<perm=[0,2,3,1]>(split)
        scores = MatMul(q, k)
        weights = Softmax(scores)
        mixed = MatMul(weights, q)
        smooth = Gelu(mixed)
        y = Add(smooth, q)
    }"""
    weights = {
        "table": random(11, 16),
        "scale": random(16),
        "weight": random(16, 16) / 6,
        "heads": [0, 0, 2, 8],
    }
    return onnx_model(text, weights, opset=20), {"ids": np.arange(14).reshape(2, 7) % 11}


def control_flow():
    text = """(float[N] x, int64 trips, bool flip) => (grown, sums, y) {
        grown, sums = Loop(trips, "", x) <body = step (int64 i, bool go, float[?] last)
                                              => (bool more, float[?] next, float sum) {
            more = Identity(go)
            next = Concat<axis=0>(last, x)
            sum = ReduceSum<keepdims=0>(next)
        }>
        y = If(flip) <
            then_branch = yes () => (float[?] negated) { negated = Neg(grown) },
            else_branch = no () => (float[?] waves) { waves = Sin(x) }>
    }"""
    return onnx_model(text), {"x": random(5), "trips": np.array(3), "flip": np.array(True)}


def indexing():
    text = """(float[N,4] x, int64[N,4] ids)
            => (best, places, added, running, distinct, positions, kept, counted, peak) {
        best, places = TopK(x, two)
        added = ScatterElements<axis=1, reduction="add">(x, ids, x)
        running = CumSum(x, one)
        distinct = Unique(ids)
        positions = NonZero(ids)
        boxes = Unsqueeze(x, first)
        scores = Transpose<perm=[0,2,1]>(boxes)
        kept = NonMaxSuppression(boxes, scores, two, overlap)
        size = Size(x)
        counted = Range(one, size, one)
        peak = ArgMax(x)
    }"""
    weights = {"first": [0], "one": 1, "two": [2], "overlap": np.float32([0.2])}
    return onnx_model(text, weights), {"x": random(9, 4), "ids": np.arange(36).reshape(9, 4) % 3}


def element_types():
    text = """(float[N] x, uint8[N] bytes, double[N,N] m)
            => (y, half, whole, wrapped, product, waves) {
        e = Exp(x)
        l = Log(x)
        t = Tanh(l)
        c = Erf(x)
        y = Max(e, t, c)
        half = Cast<to=10>(x)
        rounded = Round(e)
        whole = Cast<to=6>(rounded)
        wrapped = Mul(bytes, bytes)
        product = MatMul(m, m)
        waves = Cos(e)
    }"""
    feeds = {
        "x": random(21),
        "bytes": np.arange(21, dtype=np.uint8),
        "m": random(21, 21).astype(float),
    }
    return onnx_model(text), feeds


def main():
    for make in [convolution, attention, control_flow, indexing, element_types]:
        stem = FOLDER / make.__name__
        if stem.with_suffix(".om").exists():
            continue
        model, feeds = make()
        outputs = zip(model.graph.output, onnxruntime_outputs(model, feeds), strict=True)
        np.savez_compressed(f"{stem}.inputs.npz", **feeds)
        np.savez_compressed(
            f"{stem}.outputs.npz", **{output.name: value for output, value in outputs}
        )
        with tempfile.TemporaryDirectory() as folder:
            atc(f"--model={save(model, f'{folder}/model.onnx')}", f"--output={stem}", cwd=folder)


if __name__ == "__main__":
    main()
