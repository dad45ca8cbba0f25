"""A float16 result survives larger intermediates, and 4-bit and 2-bit types keep their range."""

import numpy as np
import onnx
import pytest
from ops.against_onnxruntime import Fixed, run_node
from support.models import assert_outputs, compile_model, onnx_model, save
from support.programs import atc


def half(value, *shape):
    return np.full(shape, value, np.float16)


BYTES = np.full((2, 256), 128, np.uint8), Fixed(np.full((256, 2), 8, np.int8))  # Sums of 2 ** 18.
LARGE = half(256, 2, 4), half(256, 4, 2)  # So are these.
ROW = np.float16([[[60000, 20000]]])
ONES = Fixed(half(1, 2))
WITH_SUM = {"outputs": ["y", "", "", "sum"]}


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "expected"),
    [
        ("com.microsoft:MatMulIntegerToFloat", [*BYTES, half(2**-7, 1), Fixed(half(2**-7, 1))], {},
         half(16, 2, 2)),
        ("com.microsoft:MatMulIntegerToFloat", [*BYTES, half(2**-13, 1), half(2**-13, 2)], {},
         half(2**-8, 2, 2)),
        ("com.microsoft:MatMulIntegerToFloat",
         [*BYTES, half(0.5, 1), half(0.5, 1), None, None, half(-32768, 2)], {}, half(32768, 2, 2)),
        ("com.microsoft:DynamicQuantizeMatMul", [half(255, 2, 256), BYTES[1], half(2**-11, 1)], {},
         half(255, 2, 2)),
        ("com.microsoft:FusedMatMul", LARGE, {"alpha": 0.125}, half(32768, 2, 2)),
        ("Gemm", [*LARGE, half(40000, 2)], {"alpha": 0.25, "beta": -2.0}, half(-14464, 2, 2)),
        ("com.microsoft:SkipLayerNormalization", [ROW, ROW, ONES], WITH_SUM,
         np.float16([[[1, -1]]])),
        ("com.microsoft:SkipSimplifiedLayerNormalization", [ROW, ROW, ONES], WITH_SUM,
         np.float16([[[3, 1]]] / np.sqrt(5))),
        ("DequantizeLinear", [np.int32([2**20]), half(2**-10)], {}, half(1024, 1)),
        ("QuantizeLinear", [np.float32([100_000]), half(1000)], {"opset": 23}, np.uint8([100])),
        ("QLinearMatMul", [BYTES[0], half(2**-13), np.uint8(0), BYTES[1], half(2**-13), np.int8(0),
                           half(2**-14), np.uint8(0)], {}, np.full((2, 2), 64, np.uint8)),
    ],
)  # fmt: skip
def test_only_the_result_must_fit_float16(op, inputs, attrs, expected):
    assert_outputs(run_node(op, inputs, **attrs)[:1], [expected], rtol=0, atol=0)


def test_a_scaled_product_in_a_subgraph_keeps_its_type():
    text = """(bool c, {0}[1,1] a) => (y) {{
        y = If(c) <then_branch = t () => (p) {{ p = Gemm<alpha = 0.25>(a, a) }},
                   else_branch = e () => (q) {{ q = Neg(a) }}>
    }}"""
    for name in ["float16", "int32"]:
        feeds = {"c": np.array(True), "a": np.full((1, 1), 256, name)}
        outputs = compile_model(onnx_model(text.format(name))).run(feeds)
        assert_outputs(outputs, [np.full((1, 1), 16384, name)])


QUANTIZE = "q = QuantizeLinear(x, scale, moved)  y = DequantizeLinear(q, scale, moved)"
ROUTES = {
    "identity": f"moved = Identity(zero) {QUANTIZE}",
    "reshaping": f"a = Unsqueeze(zero, axes) b = Transpose(a) moved = Squeeze(b) {QUANTIZE}",
    "quantized": f"moved = QuantizeLinear(nought, scale, zero) {QUANTIZE}",
    "sequence": f"s = SequenceConstruct(zero) moved = SequenceAt(s, first) {QUANTIZE}",
    "function": f"moved = local.Pass(zero) {QUANTIZE}",
    "out of a branch": f"""moved = If(yes) <then_branch = t () => (a) {{ a = Identity(zero) }},
        else_branch = e () => (b) {{ b = Identity(zero) }}> {QUANTIZE}""",
    "through a loop": f"""moved = Loop(once, yes, zero)
        <body = b (i, go, z) => (go, next) {{ next = Identity(z) }}> {QUANTIZE}""",
    "into a loop": f"""moved = Identity(zero) r = Loop(once, yes, x)
        <body = b (i, go, v) => (go, y) {{ {QUANTIZE} }}>""",
}


def narrow_model(kind, nodes):
    result = "r" if " r = " in nodes else "y"
    constants = f"""{kind} zero = {{0}}, float scale = {{1}}, float nought = {{0}},
        int64[1] axes = {{0}}, int64 first = {{0}}, int64 once = {{1}}, bool yes = {{1}}"""
    model = onnx_model(f"(float[3] x) => ({result}) <{constants}> {{ {nodes} }}", opset=25)
    function = '<domain: "local", opset_import: ["" : 25]> Pass (a) => (b) { b = Identity(a) }'
    model.functions.append(onnx.parser.parse_function(function))
    return model


@pytest.mark.parametrize(
    ("kind", "route", "expected"),
    [
        *[("int4", route, [-8, 1, 7]) for route in ROUTES],
        ("uint4", "identity", [0, 1, 15]),
        ("int2", "identity", [-2, 1, 1]),
        ("uint2", "identity", [0, 1, 3]),
        ("int8", "identity", [-100, 1, 100]),
    ],
)
def test_a_zero_point_keeps_its_range_on_any_route(kind, route, expected):
    (y,) = compile_model(narrow_model(kind, ROUTES[route])).run({"x": np.float32([-100, 1, 100])})
    assert y.tolist() == expected


def test_a_zero_point_that_is_fed_keeps_its_range():
    model = compile_model(narrow_model("int4", ROUTES["identity"]), "--input_shape=zero:")
    (y,) = model.run({"x": np.float32([-100, 1, 100]), "zero": np.array(1, np.int8)})
    assert y.tolist() == [-9, 1, 6]


def test_a_cast_to_a_narrow_type_is_refused():
    model = save(narrow_model("int4", "q = CastLike(x, zero)  y = Cast<to = 1>(q)"))
    assert "int4 is not supported" in atc(f"--model={model}", "--output=m", status=255)
