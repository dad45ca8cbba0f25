"""A model at a stated limit runs, and one past it is refused by atc, not by the loader later."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from ge.rt2 import Error, Model
from support.models import assert_outputs, compile_model, onnx_model, random, save
from support.programs import atc, write


def refusal(path="model.onnx"):
    printed = atc(f"--model={path}", "--output=refused", status=255)
    assert not Path("refused.om").exists()
    return printed


def field(number, payload):
    """A protobuf field, for what the onnx package would be too slow or too careful to write."""
    size, digits = len(payload), bytearray()
    while size >= 0x80:
        digits.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([number << 3 | 2, *digits, size]) + payload


def with_graph(graph):
    header = onnx.ModelProto(ir_version=10, opset_import=[onnx.helper.make_opsetid("", 18)])
    Path("model.onnx").write_bytes(header.SerializeToString() + field(7, graph))


def test_rank():
    def of_rank(rank):
        return f"float[{','.join(['1'] * (rank - 2))},2,3]"

    x = random(*[1] * 14, 2, 3)
    model = compile_model(onnx_model(f"({of_rank(16)} x) => (y) {{ y = Transpose(x) }}"))
    assert_outputs(model.run({"x": x}), [x.T])
    for text, weights in [
        (f"({of_rank(17)} x) => (y) {{ y = Flatten(x) }}", {}),
        ("(float[2] x) => (w) {}", {"w": x[None]}),
        (f"({of_rank(16)} x) => (y) {{ y = Unsqueeze(x, w) }}", {"w": np.int64([0])}),
    ]:
        assert "rank 17; the limit is 16" in refusal(save(onnx_model(text, weights)))


def test_size_of_an_axis():
    weights = {"scales": np.float32([1000]), "pads": np.int64([0, 2**62])}
    for text in [
        f'(float[{2**62}] x) => (y) {{ y = Resize(x, "", scales) }}',
        '(float[2] x) => (y) { p = Pad(x, pads) y = Resize(p, "", scales) }',
    ]:
        assert f"the limit is {2**48}" in refusal(save(onnx_model(text, weights)))


def nested_ifs(depth):
    def graph(text):
        return onnx_model(text).graph.SerializeToString()

    def branch(name, body):
        head = onnx.AttributeProto(name=name, type=onnx.AttributeProto.GRAPH)
        return field(5, head.SerializeToString() + field(6, body))

    body = graph("() => (y0) { y0 = Neg(x) }")
    for level in range(1, depth + 1):
        node = onnx.helper.make_node("If", ["flag"], [f"y{level}"]).SerializeToString()
        node += branch("then_branch", body)
        node += branch("else_branch", graph("() => (e) { e = Abs(x) }"))
        inputs = "float[2] x, bool flag" if level == depth else ""
        body = graph(f"({inputs}) => (y{level}) {{}}") + field(1, node)
    return body


def test_nesting():
    with_graph(nested_ifs(64))
    atc("--model=model.onnx", "--output=model")
    x = random(2)
    assert_outputs(Model("model.om").run({"x": x, "flag": np.array(True)}), [-x])
    with_graph(nested_ifs(65))
    assert "more than 64 deep" in refusal()


def test_nodes():
    with_graph(field(1, b"") * 10_000_001)
    assert "over 10000000 nodes" in refusal()


def test_sparse_initializer():
    model = onnx_model("(float[1] x) => (y) { y = Add(x, w) }")
    values = onnx.numpy_helper.from_array(np.float32([1]), "w")
    indices = onnx.numpy_helper.from_array(np.int64([0]))
    sparse = onnx.helper.make_sparse_tensor(values, indices, [2**31 + 1])
    model.graph.sparse_initializer.append(sparse)
    assert f"at most {2**31} elements" in refusal(save(model))


def test_threads():
    compile_model(onnx_model("(float[2] x) => (y) { y = Neg(x) }"))
    with pytest.raises(Error, match="1024"):
        Model("model.om", threads=1025)


def size_through(count, step):
    """Returns zeros, of the size that repeating `step` makes of the input's."""
    steps = " ".join(step.format(old=f"v{i}", new=f"v{i + 1}") for i in range(count))
    text = f"(float[N] x) => (y) {{ v0 = Shape(x) {steps} y = ConstantOfShape(v{count}) }}"
    return onnx_model(text, {"two": np.int64([2]), "three": np.int64([3])})


@pytest.mark.parametrize(
    ("count", "step"),
    [
        (200, "{new} = Mul({old}, {old})"),
        (60_000, "{new}t = Mul({old}, three) {new} = Div({new}t, two)"),
    ],
)
def test_arithmetic_too_long_for_a_formula_is_left_to_the_run(count, step):
    model = compile_model(size_through(count, step))
    assert_outputs(model.run({"x": random(1)}), [np.zeros(1, np.float32)])


@pytest.mark.parametrize("depth", [65, 1_000_000])
def test_json_nesting(depth):
    entry = '{"op": "Relu", "input_desc": [], "output_desc": [], "attr": %s}'
    path = write("ops.json", f"[{entry % ('[' * depth + ']' * depth)}]")
    assert "more than 64 deep" in atc(f"--singleop={path}", "--output=oms", status=255)
