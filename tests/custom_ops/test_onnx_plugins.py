import numpy as np
import pytest
from ge.onnx_plugin import onnx_plugin
from support.custom_ops import write_ops
from support.models import assert_outputs, compile_model, onnx_model, random, save
from support.programs import atc

HEADER = """
import json
from ge.es import GraphBuilder
from ge.es.all import Relu
from ge.onnx_plugin import onnx_plugin
"""
MODEL = onnx_model("(float[N] x) => (y) { [leak] y = vendor.Leak<slope=0.25, axes=[1, 2]>(x) }")
X = random(9)


def write_plugin(target, callbacks, opsets="[1, 2]"):
    claim = f'p = onnx_plugin(source="Leak", domain="vendor", opsets={opsets}, target="{target}")\n'
    return write_ops(HEADER + claim + callbacks)


PARSE_NODE = """
@p.parse_node
def parse(node, target):
    assert (node.origin_type, node.attrs["axes"]) == ("vendor::1::Leak", [1, 2])
    assert (node.name, node.inputs, node.outputs) == ("leak", ("x",), ("y",))
    target.set_attr("negative_slope", node.attrs["slope"])
"""
PARSE_OPERATOR = """
@p.parse_node
def overridden(node, target):
    raise AssertionError

@p.parse_operator
def parse(source, target):
    attrs = {attr["name"]: attr for attr in json.loads(source.get_attr("attribute"))["attribute"]}
    assert attrs["axes"] == {"name": "axes", "type": 7, "ints": [1, 2]}
    assert attrs["slope"] == {"name": "slope", "type": 1, "f": "0.25"}
    target.set_attr("negative_slope", float(attrs["slope"]["f"]))
"""
DECOMPOSE = """
@p.decompose
def parts(source):
    builder = GraphBuilder()
    x = builder.create_input(0)
    return builder.build_and_reset([Relu(x) - Relu(0 - x) * source.get_attr("negative_slope")])
"""


@pytest.mark.parametrize(
    ("target", "callbacks"),
    [
        ("LeakyRelu", PARSE_NODE),
        ("LeakyRelu", PARSE_OPERATOR),
        ("PartitionedCall", PARSE_NODE + DECOMPOSE),
    ],
)
def test_a_plugin_says_what_a_node_becomes(target, callbacks):
    write_plugin(target, callbacks)
    model = compile_model(MODEL, env={"ASCEND_CUSTOM_OPP_PATH": "/no/such/package:ops.py"})
    assert_outputs(model.run({"x": X}), [np.where(X > 0, X, X / 4)])
    again = atc(
        "--model=model.onnx", "--output=m", "--py_op_path=ops.py", env={"LD_DEBUG": "files"}
    )
    assert "libpython" not in again


def test_a_plugin_shares_tensors_among_two_dynamic_ports():
    write_ops(
        HEADER
        + """
@register_op(op_type="Balance")
def meta(gains: List[TensorDesc], losses: List[TensorDesc]) -> TensorDesc:
    return gains[0]

register_op_body(op_type="Balance")(lambda gains, losses: sum(gains) - sum(losses))
p = onnx_plugin(source="Net", domain="vendor", opsets={1}, target="Balance")

@p.parse_node
def parse(node, target):
    target.register_dynamic_input("gains", node.attrs["gains"])
    target.register_dynamic_input("losses", len(node.inputs) - node.attrs["gains"])
"""
    )
    source = onnx_model("(float[N] x) => (y) { y = vendor.Net<gains=3>(x, x, x, x) }")
    assert_outputs(compile_model(source, "--py_op_path=ops.py").run({"x": X}), [2 * X])


@pytest.mark.parametrize(
    ("callbacks", "opsets", "message"),
    [
        (PARSE_NODE, "[2]", "Leak"),
        (PARSE_NODE.replace("negative_slope", "slop"), "[1]", "has no attribute 'slop'"),
        (PARSE_OPERATOR.replace("target.set", "source.set"), "[1]", "read-only"),
        (PARSE_NODE * 2, "[1]", "already has a parse_node callback"),
        ("p.decompose(lambda source: None)", "[1]", "must return a Graph, not NoneType"),
    ],
)
def test_a_faulty_plugin_fails_the_build(callbacks, opsets, message):
    write_plugin("LeakyRelu", callbacks, opsets)
    assert message in atc(f"--model={save(MODEL)}", "--output=m", "--py_op_path=ops.py", status=255)


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"opsets": []}, ValueError),
        ({"opsets": [0]}, ValueError),
        ({"opsets": 11}, TypeError),
        ({"source": "a:b"}, ValueError),
        ({"domain": ""}, ValueError),
        ({"target": None}, TypeError),
    ],
)
def test_a_bad_claim_is_refused(change, error):
    with pytest.raises(error):
        onnx_plugin(**{"source": "A", "domain": "d", "opsets": [1], "target": "Relu"} | change)
