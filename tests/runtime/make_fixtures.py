"""Adds the missing OM files of the present format to formatN/, with inputs and expected outputs.

Those come from ONNX Runtime, or from NumPy where it cannot run the model.
Every later release must run these files, so one that exists is never written again.
It also freezes the format's schema.
Run from the tests folder: python -m runtime.make_fixtures
With a FOLDER, it writes the files there instead and freezes nothing: as seeds for fuzzing, say.
"""

import os
import re
import sys
import tempfile
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx
from ge.graph import Graph
from support.models import onnx_model, onnxruntime_outputs, random, save
from support.programs import ROOT, atc, write

FORMAT = ROOT / "runtime_rt2/format"
VERSION = re.search(r"kOmVersion = (\d+)", (FORMAT / "container.h").read_text())[1]


@dataclass
class Fixture:
    model: onnx.ModelProto
    feeds: dict
    flags: list = field(default_factory=list)
    outputs: list | None = None
    suffix: str = ".om"


def integers(dtype, low, high, *shape):
    return np.random.default_rng(shape).integers(low, high, shape, dtype, endpoint=True)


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
    return Fixture(onnx_model(text, weights), {"x": random(2, 3, 9, 10)})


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
    return Fixture(onnx_model(text, weights, opset=20), {"ids": np.arange(14).reshape(2, 7) % 11})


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
    return Fixture(onnx_model(text), {"x": random(5), "trips": np.array(3), "flip": np.array(True)})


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
    return Fixture(
        onnx_model(text, weights), {"x": random(9, 4), "ids": np.arange(36).reshape(9, 4) % 3}
    )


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
    return Fixture(onnx_model(text), feeds)


def winograd_and_blocks():
    """A residual 3x3 layer, and then an inverted residual block with squeeze-and-excite."""
    text = """(float[N,32,8,11] x) => (y) {
        a = Conv<pads=[1,1,1,1], group=2>(x, square, bias)
        b = Add(a, x)
        c = Relu(b)
        d = Conv(c, expand)
        e = HardSwish(d)
        f = Conv<group=40, pads=[1,1,1,1]>(e, depthwise)
        mean = GlobalAveragePool(f)
        gate = Sigmoid(mean)
        g = Mul(f, gate)
        y = Conv(g, project)
    }"""
    weights = {
        "square": random(32, 16, 3, 3) / 12,
        "bias": random(32),
        "expand": random(40, 32, 1, 1) / 6,
        "depthwise": random(40, 1, 3, 3) / 3,
        "project": random(3, 40, 1, 1) / 6,
    }
    x = integers(np.int8, -7, 7, 4, 32, 8, 11) * np.float32(0.3)
    return Fixture(onnx_model(text, weights), {"x": x})


def static_int8():
    """Scales are powers of two, so that floats give the very results that integers do."""

    def requantized(name):
        return f"""{name}_q = QuantizeLinear({name}, step, zero)
                   {name}_d = DequantizeLinear({name}_q, step, zero)"""

    text = f"""(uint8[N,64,16,16] x) => (y) {{
        x_d = DequantizeLinear(x, step, zero)
        square_d = DequantizeLinear<axis=0>(square, scales)
        bias_d = DequantizeLinear<axis=0>(bias, bias_scales)
        a = Conv<pads=[1,1,1,1]>(x_d, square_d, bias_d)
        b = Relu(a)
        {requantized("b")}
        point_d = DequantizeLinear(point, fine)
        c = Conv(b_d, point_d)
        {requantized("c")}
        d = Add(c_d, b_d)
        {requantized("d")}
        depthwise_d = DequantizeLinear(depthwise, fine)
        e = Conv<group=32, strides=[2,2], pads=[1,1,1,1]>(d_d, depthwise_d)
        {requantized("e")}
        f = MaxPool<kernel_shape=[4,4], strides=[4,4]>(e_d)
        {requantized("f")}
        g = Flatten(f_d)
        {requantized("g")}
        classes_d = DequantizeLinear(classes, fine)
        y = MatMul(g_d, classes_d)
    }}"""
    scales = np.float32([1 / 32, 1 / 64] * 16)
    weights = {
        "step": np.float32(1 / 16),
        "fine": np.float32(1 / 256),
        "zero": np.uint8(120),
        "square": integers(np.int8, -7, 7, 32, 64, 3, 3),
        "scales": scales,
        "bias": integers(np.int32, -500, 500, 32),
        "bias_scales": scales / 16,
        "point": integers(np.int8, -128, 127, 32, 32, 1, 1),
        "depthwise": integers(np.int8, -128, 127, 32, 1, 3, 3),
        "classes": integers(np.int8, -128, 127, 128, 21),
    }
    x = 106 + 4 * integers(np.uint8, 0, 7, 1, 64, 16, 16)
    return Fixture(onnx_model(text, weights), {"x": x})


def byte_steps():
    """Scales are powers of two, as above."""

    def requantized(name):
        return f"""{name}_q = QuantizeLinear({name}, step, zero)
                   {name}_d = DequantizeLinear({name}_q, step, zero)"""

    text = f"""(float[N,20,4,4] x) => (y) {{
        doubled = Mul(x, two)  {requantized("doubled")}
        w_d = DequantizeLinear(w, fine)
        a = Conv(doubled_d, w_d)  {requantized("a")}
        b = Abs(a_d)  {requantized("b")}
        c = Add(b_d, doubled_d)  {requantized("c")}
        d = Conv(c_d, w_d)
        e = LeakyRelu<alpha=0.5>(d)  {requantized("e")}
        f = GlobalAveragePool(e_d)  {requantized("f")}
        g = Neg(f_d)  {requantized("g")}
        h = Mul(e_d, g_d)  {requantized("h")}
        i = Conv(h_d, w_d)
        j = Add(i, c_d)  {requantized("j")}
        y = Sub(j_d, g_d)
    }}"""
    weights = {
        "step": np.float32(1 / 16),
        "fine": np.float32(1 / 256),
        "two": np.float32(2),
        "zero": np.uint8(120),
        "w": integers(np.int8, -128, 127, 20, 20, 1, 1),
    }
    return Fixture(onnx_model(text, weights), {"x": random(2, 20, 4, 4)})


def dynamic_int8():
    """The weights are so small that ONNX Runtime's 16-bit sums cannot saturate."""
    text = """(float[N,40] rows, float[N,5,6,7] image) => (y, z) {
        q, scale, zero = DynamicQuantizeLinear(rows)
        sums = MatMulInteger(q, matrix, zero, matrix_zero)
        floats = Cast<to=1>(sums)
        both = Mul(scale, scales)
        scaled = Mul(floats, both)
        y = Add(scaled, bias)
        pixels, pixel_scale, pixel_zero = DynamicQuantizeLinear(image)
        z = ConvInteger<pads=[1,1,1,1]>(pixels, filter, pixel_zero, filter_zero)
    }"""
    weights = {
        "matrix": integers(np.int8, -63, 63, 40, 19),
        "matrix_zero": np.int8(3),
        "scales": abs(random(19)) / 200,
        "bias": random(19, seed=1),
        "filter": integers(np.uint8, 0, 127, 4, 5, 3, 3),
        "filter_zero": np.uint8(60),
    }
    return Fixture(onnx_model(text, weights), {"rows": random(3, 40), "image": random(3, 5, 6, 7)})


def bfloat16():
    """Both factors are bfloat16 already, so it does not matter which of them a CPU rounds."""

    def short(*shape):
        return (random(*shape).view(np.uint32) & 0xFFFF0000).view(np.float32)

    text = """(float[N,35] rows, float[N,3,6,7] image) => (y, z) {
        y = Gemm(rows, matrix, bias)
        z = Conv<strides=[2,2]>(image, filter, bias)
    }"""
    weights = {"matrix": short(35, 19), "filter": short(19, 3, 3, 3), "bias": random(19)}
    feeds = {"rows": short(2, 35), "image": short(2, 3, 6, 7)}
    return Fixture(onnx_model(text, weights), feeds, ["--precision_mode_v2=mixed_bfloat16"])


def gears():
    text = """(float[1,3,H,W] x) => (y) {
        a = Conv(x, filter)
        y = AveragePool<kernel_shape=[2,2]>(a)
    }"""
    flags = ["--input_shape=x:1,3,-1,-1", "--dynamic_image_size=4,6;7,5"]
    model = onnx_model(text, {"filter": random(4, 3, 2, 2)})
    return Fixture(model, {"x": random(1, 3, 7, 5)}, flags)


def aipp():
    matrix = np.array([[298, 0, 409], [298, -100, -208], [298, 516, 0]])
    entries = " ".join(f"matrix_r{r}c{c}: {value}" for (r, c), value in np.ndenumerate(matrix))
    config = f"""aipp_op {{
        aipp_mode: static input_format: YUV420SP_U8 src_image_size_w: 8 src_image_size_h: 6
        crop: true load_start_pos_w: 2 load_start_pos_h: 2 crop_size_w: 6 crop_size_h: 4
        csc_switch: true {entries} input_bias_0: 16 input_bias_1: 128 input_bias_2: 128
        mean_chn_0: 120 mean_chn_1: 110 mean_chn_2: 100
        var_reci_chn_0: 0.015625 var_reci_chn_1: 0.03125 var_reci_chn_2: 0.0078125
    }}"""
    planes = integers(np.uint8, 0, 255, 2, 9, 8, 1)
    chroma = planes[:, 6:].reshape(2, 3, 4, 2).repeat(2, axis=1).repeat(2, axis=2)
    yuv = np.concatenate([planes[:, :6], chroma], axis=3)[:, 2:, 2:] - np.array([16, 128, 128])
    normal = (np.clip((yuv @ matrix.T) >> 8, 0, 255) - [120, 110, 100]) / [64, 32, 128]
    model = onnx_model("(float[N,3,4,6] x) => (y) { y = Conv(x, w) }", {"w": random(4, 3, 2, 2)})
    outputs = onnxruntime_outputs(model, {"x": np.float32(normal.transpose(0, 3, 1, 2))})
    return Fixture(model, {"x": planes}, [f"--insert_op_conf={write('aipp.cfg', config)}"], outputs)


def traced_op():
    model = onnx_model("(float[B,S,W] x) => (y) { y = example.Rotary<base=100.0>(x) }")
    x = random(2, 5, 6)
    turned = (x[..., :3] + 1j * x[..., 3:]) * np.exp(
        1j * np.outer(range(5), 100 ** -(np.arange(3) / 3))
    )
    y = np.concatenate([turned.real, turned.imag], axis=-1).astype(np.float32)
    flags = [f"--py_op_path={ROOT}/docs/examples/custom_ops/rotary.py"]
    return Fixture(model, {"x": x}, flags, [y])


def packed_operands():
    """Groups, filters that are packed at run time, and depths that only the inputs give."""
    text = """(float[N,C,6,6] x, float[M,K,3,3] free, float[4,1,3,3] each, float[N,D] rows,
               uint8[N,C,6,6] pixels, uint8[N,D] bytes)
              => (grouped, fed, depthwise, product, integers, sums, empty) {
        grouped = Conv<group=2>(x, filter)
        fed = Conv<group=2>(x, free)
        depthwise = Conv<group=4>(x, each)
        product = MatMul(rows, matrix)
        integers = ConvInteger<group=2>(pixels, byte_filter)
        sums = MatMulInteger(bytes, byte_matrix)
        empty = MatMul(rows, nothing)
    }"""
    weights = {
        "filter": random(38, 2, 3, 3),
        "matrix": random(21, 19),
        "byte_filter": integers(np.int8, -60, 60, 36, 2, 3, 3),
        "byte_matrix": integers(np.int8, -60, 60, 21, 19),
        "nothing": random(21, 0),
    }
    feeds = {
        "x": random(2, 4, 6, 6),
        "free": random(34, 2, 3, 3),
        "each": random(4, 1, 3, 3),
        "rows": random(2, 21),
        "pixels": integers(np.uint8, 0, 255, 2, 4, 6, 6),
        "bytes": integers(np.uint8, 0, 255, 2, 21),
    }
    return Fixture(onnx_model(text, weights), feeds)


def narrow_weights():
    """float16 and 8-bit weights of float32 products, and a table that is also looked up."""
    text = """(int64[N] ids, float[N,16,6,6] image) => (y, z) {
        codes = Gather(table, ids)
        embedded = DequantizeLinear(codes, step, zero)
        wide = Cast<to=1>(half)
        hidden = MatMul(embedded, wide)
        turned = Transpose(table)
        head = DequantizeLinear(turned, step, zero)
        y = MatMul(hidden, head)
        filter_d = DequantizeLinear<axis=0>(filter, scales)
        z = Conv<pads=[1,1,1,1]>(image, filter_d)
    }"""
    weights = {
        "table": integers(np.uint8, 0, 255, 70, 48),
        "step": np.float32(0.004),
        "zero": np.uint8(131),
        "half": (random(48, 48) / 7).astype(np.float16),
        "filter": integers(np.int8, -128, 127, 32, 16, 3, 3),
        "scales": abs(random(32)) / 1000,
    }
    feeds = {"ids": np.array([3, 69, -2]), "image": random(3, 16, 6, 6)}
    return Fixture(onnx_model(text, weights), feeds)


def int16_products():
    """The results are so small that a 16-bit product's error is within the usual tolerance."""
    text = """(float[N,70] rows, float[N,32,9,9] image) => (y, z) {
        h = MatMul(rows, matrix)
        w = DequantizeLinear<axis=1>(codes, scales)
        y = MatMul(h, w)
        z = Conv(image, filter)
    }"""
    weights = {
        "matrix": random(70, 67) / 64,
        "codes": integers(np.int8, -127, 127, 67, 19),
        "scales": abs(random(19)) / 20000,
        "filter": random(16, 32, 3, 3) / 4000,
    }
    feeds = {"rows": random(3, 70), "image": random(3, 32, 9, 9)}
    return Fixture(onnx_model(text, weights), feeds, ["--precision_mode_v2=mixed_float16"])


def state():
    """One state is appended to, one is scattered into, and one is replaced."""
    text = """(float[N,T,4] x, float[N,P,4] past_rows, float[N,9,4] past_slots,
        float[N,1,4] past_sum) => (y, present_rows, present_slots, present_sum) {
        present_rows = Concat<axis=1>(past_rows, x)
        present_slots = TensorScatter<axis=1>(past_slots, x)
        sum = ReduceSum(x, axis)
        present_sum = Add(past_sum, sum)
        y = Concat<axis=1>(present_rows, present_slots, present_sum)
    }"""
    x = random(2, 3, 4)
    y = np.hstack([x, x, np.zeros((2, 6, 4), np.float32), x.sum(1, keepdims=True)])
    model = onnx_model(text, {"axis": [1]}, opset=24)
    return Fixture(model, {"x": x}, ["--state=past_*:present_*"], [y])


def graph():
    """With open sizes, subgraphs, attributes of several types, and small and large constants."""
    text = """(float[N,3,H,W] x, int64 trips, bool flip) => (y, sums) {
        a = Conv<pads=[1,1,1,1], strides=[2,1]>(x, filter)
        b = LeakyRelu<alpha=0.25>(a)
        c = Pad<mode="reflect">(b, margins)
        d = ReduceMean<keepdims=0>(c, spatial)
        grown, sums = Loop(trips, "", d) <body = step (int64 i, bool go, float[?,?] last)
                                              => (bool more, float[?,?] next, float sum) {
            more = Identity(go)
            next = MatMul(last, matrix)
            sum = ReduceMax<keepdims=0>(next)
        }>
        y = If(flip) <
            then_branch = yes () => (float[?,?] negated) { negated = Neg(grown) },
            else_branch = no () => (float[?,?] waves) { waves = Sin(d) }>
    }"""
    weights = {
        "filter": random(36, 3, 3, 3) / 5,
        "margins": [0, 0, 1, 0, 0, 0, 0, 2],
        "spatial": [2, 3],
        "matrix": random(36, 36) / 6,
    }
    feeds = {"x": random(2, 3, 6, 5), "trips": np.array(3), "flip": np.array(True)}
    return Fixture(onnx_model(text, weights), feeds, suffix=".air")


def freeze(fixture, stem):
    if stem.with_suffix(fixture.suffix).exists():
        return
    outputs = fixture.outputs or onnxruntime_outputs(fixture.model, fixture.feeds)
    names = [output.name for output in fixture.model.graph.output]
    names = [name for name in names if not name.startswith("present_")]  # These are state.
    np.savez_compressed(f"{stem}.inputs.npz", **fixture.feeds)
    np.savez_compressed(f"{stem}.outputs.npz", **dict(zip(names, outputs, strict=True)))
    source = save(fixture.model)
    if fixture.suffix == ".om":
        atc(f"--model={source}", f"--output={stem}", *fixture.flags)
        return
    imported = Graph.from_onnx(source)
    imported.save_to_air(f"{stem}.air")
    nodes = [f"{node.type} {node.name}\n" for node in imported.get_all_nodes()]
    stem.with_suffix(".nodes.txt").write_text("".join(nodes))


def freeze_schema(path):
    """As one file without comments, for the build to compare later schemas with."""
    if path.exists():
        return
    names = re.findall(r'^include ".*/(.*)";', (FORMAT / "plan.fbs").read_text(), re.MULTILINE)
    text = "".join((FORMAT / name).read_text() for name in [*names, "plan.fbs"])
    text = " ".join(re.sub(r"//.*|^include.*|^namespace.*", "", text, flags=re.MULTILINE).split())
    lines = [f"// The schema of OM format {VERSION}, which never changes.", "namespace rt2.fb;"]
    for definition in text.replace("}", "}\n").splitlines():
        lines += textwrap.wrap(definition.strip(), 100, subsequent_indent="  ")
    path.write_text("\n".join(lines) + "\n")


def main(elsewhere=None):
    here = Path(__file__).resolve().parent
    folder = Path(elsewhere).resolve() if elsewhere else here / f"format{VERSION}"
    folder.mkdir(parents=True, exist_ok=True)
    makers = [convolution, attention, control_flow, indexing, element_types, winograd_and_blocks]
    makers += [static_int8, dynamic_int8, bfloat16, gears, aipp, traced_op, packed_operands]
    makers += [narrow_weights, int16_products, byte_steps, state]
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for make in makers:
            freeze(make(), folder / make.__name__)
        if not elsewhere:
            freeze(graph(), here / "format1/graph")  # Graph files have a version of their own.
            freeze_schema(FORMAT / f"frozen/format{VERSION}.fbs")


if __name__ == "__main__":
    main(*sys.argv[1:])
