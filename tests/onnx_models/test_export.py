"""--export_onnx. The tests in tests/ops also export each op that they run."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from conformance.hard_cases import ATOL, CASES, RTOL
from support.models import (
    assert_outputs,
    compile_model,
    onnx_model,
    onnxruntime_outputs,
    random,
    save,
)
from support.programs import atc, write

SOFT_CLIP = """
    import numpy as np
    from ge.custom_op import register_op, register_op_body
    from ge.runtime import TensorDesc

    @register_op(op_type="SoftClip")
    def meta(x: TensorDesc, *, limit: float) -> TensorDesc:
        return TensorDesc(x.shape, x.data_type)

    @register_op_body(op_type="SoftClip")
    def body(x, *, limit: float):
        return limit * np.tanh(x[::-1] / limit) + x.shape[0]
"""


def export(model, *flags):
    compiled = compile_model(model, "--export_onnx=exported.onnx", *flags)
    onnx.checker.check_model("exported.onnx", full_check=True)
    return compiled, onnx.load("exported.onnx")


def types_in(model):
    return [node.op_type for node in model.graph.node if node.op_type != "Identity"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_hard_case_means_the_same_when_exported(case):
    _, exported = export(case.model, *case.flags)
    assert [y.name for y in exported.graph.output] == [y.name for y in case.model.graph.output]
    # ONNX Runtime has faults of its own here, which the source model meets too.
    for feeds, _ in case.runs:
        expected = onnxruntime_outputs(case.model, feeds)
        assert_outputs(onnxruntime_outputs(exported, feeds), expected, RTOL, ATOL)


def test_ordinary_ops_stay_recognisable():
    model = onnx_model(
        """(float[N,3,8,8] x) => (y) {
          [stem] c = Conv<pads=[1,0,2,1]>(x, w)
          r = Relu(c)
          p = MaxPool<kernel_shape=[2,2]>(r)
          g = GlobalAveragePool(p)
          f = Flatten(g)
          n = LayerNormalization(f, gain, gain)
          m = Gemm<transB=1>(n, head)
          y = Softmax(m)
        }""",
        {"w": random(4, 3, 3, 3), "gain": random(4), "head": random(5, 4)},
    )
    _, exported = export(model)
    assert types_in(exported) == types_in(model)
    assert exported.graph.node[0].name == "stem"
    assert [opset.version for opset in exported.opset_import] == [18]


def test_the_opset_rises_only_as_far_as_an_op_needs():
    text = "(float[1,1,9] x) => (y) { y = AveragePool<kernel_shape=[2], dilations=[3]>(x) }"
    _, exported = export(onnx_model(text, opset=22))
    assert [opset.version for opset in exported.opset_import] == [19]


def test_a_loop_with_no_condition_still_stops():
    compiled, exported = export(
        onnx_model("""(int64 trips, float[2] x) => (y) {
          y = Loop(trips, "", x) <body = trip (int64 i, bool go, float[2] a) => (stop, b) {
            stop = Not(go)
            b = Add(a, a)
          }>
        }""")
    )
    feeds = {"trips": np.array(3), "x": random(2)}
    for outputs in (compiled.run(feeds), onnxruntime_outputs(exported, feeds)):
        assert_outputs(outputs, [2 * feeds["x"]])


def test_a_quantized_product_that_the_opset_lacks():
    model = onnx_model(
        """(uint8[N,3] a, float16 s) => (y) <uint8 z = {9}, uint8[3,1] b = {200, 3, 77}> {
          y = QLinearMatMul(a, s, z, b, s, z, s, z)
        }""",
        opset=21,
    )
    compiled, exported = export(model)
    feeds = {"a": np.uint8([[10, 40, 12], [11, 2, 90]]), "s": np.array(1 / 32, np.float16)}
    for outputs in (compiled.run(feeds), onnxruntime_outputs(exported, feeds)):
        assert outputs[0].tolist() == [[16], [194]]


def test_a_custom_op_is_written_as_its_body():
    model = onnx_model("(float[N,3] x) => (y) { y = mine.SoftClip<limit=2.0>(x) }")
    _, exported = export(model, f"--py_op_path={write('ops.py', SOFT_CLIP)}")
    assert {node.domain for node in exported.graph.node} == {""}
    for x in (random(1, 3), random(4, 3)):
        expected = 2 * np.tanh(x[::-1] / 2) + len(x)
        assert_outputs(onnxruntime_outputs(exported, {"x": x}), [expected])


def test_an_export_that_fails_leaves_the_om_as_it_was():
    path = save(onnx_model("(float[2] x) => (y) { y = Neg(x) }"))
    Path("model.om").write_text("earlier")
    assert "model.onnx" in atc(
        f"--model={path}", "--output=model", f"--export_onnx={path}/below", status=255
    )
    assert Path("model.om").read_text() == "earlier"
