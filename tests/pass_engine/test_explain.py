import numpy as np
import pytest
from pass_engine.pass_files import build, counts, rule
from support.models import random

GEMM = rule("Gemm", "BatchMatMulV2(a, b) + c", "GEMM(a, b, c, 1.0, 1.0)")
WEIGHTS = {"w": random(4, 4), "bias": random(4)}


def explain(body, source=GEMM, name="Gemm", outputs="y"):
    model = f"(float[2,4] x) => ({outputs}) {{ {body} }}"
    return build(model, source, weights=WEIGHTS, flags=[f"--explain={name}"])


def test_one_extra_reader():
    output = explain("[mm] p = MatMul(x, w)  y = Add(p, bias)  [spy] z = Relu(p)", outputs="y, z")
    assert "Pass 'Gemm' (BEFORE_INFER_SHAPE): 0 matches, 0 fusions." in output
    assert "at node 'mm' (BatchMatMulV2): its result is also read by node 'spy' (Relu)" in output
    assert "pattern: passes.py:11: return BatchMatMulV2(a, b) + c" in output


def test_one_attribute():
    exact = """
    def __init__(self):
        super().__init__(PatternMatcherConfigBuilder().enable_ir_attr_match().build())
    """
    source = rule("Leak", "Neg(LeakyRelu(a, negative_slope=0.1))", "a", body=exact)
    output = explain("[act] p = LeakyRelu<alpha = 0.5>(x)  y = Neg(p)", source, "Leak")
    assert (
        "'act' (LeakyRelu): its attribute 'negative_slope' is 0.5, but the pattern's is 0.1"
        in output
    )


@pytest.mark.parametrize("add", ["Add(p, bias)", "Add(bias, p)"])
def test_one_op_name_inside_the_pattern(add):
    output = explain(f"[mm] p = MatMul(x, w)  y = {add}", rule("Gemm", "MatMul(a, b) + c", "a"))
    assert (
        "'mm' (BatchMatMulV2): its op is BatchMatMulV2, but the pattern has MatMul; all else"
        in output
    )


def test_one_op_name_at_the_root_of_the_pattern():
    output = explain("p = MatMul(x, w)  [minus] y = Sub(p, bias)")
    assert "'minus' (Sub): its op is Sub, but the pattern has Add; all else matches" in output


def test_a_decompose_pass_that_names_an_op_that_onnx_models_never_have():
    source = """
    @register_decompose_pass(name="Split", stage=PassStage.BEFORE_INFER_SHAPE, op_types=["MatMul"])
    class Splitter(DecomposePass):
        def replacement(self, node):
            raise AssertionError
    """
    assert "its op is BatchMatMulV2, but op_types has MatMul" in explain(
        "y = MatMul(x, w)", source, "Split"
    )


def test_the_reason_of_a_hook_is_told_also_after_a_cached_build_without_explain():
    hook = """
    def meet_requirements(self, match_result, context):
        context.set_error_message("too small to pay")
        return False
    """
    source = rule("Gemm", "BatchMatMulV2(a, b) + c", "a", body=hook)
    body = "p = MatMul(x, w)  q = Add(p, bias)  r = MatMul(q, w)  y = Sub(r, bias)"
    assert "too small" not in build(f"(float[2,4] x) => (y) {{ {body} }}", source, weights=WEIGHTS)
    for _ in range(2):
        output = explain(body, source)
        assert "meet_requirements returned false: too small to pay" in output
        assert "its op is Sub" in output
        assert counts()["Gemm"] == (1, 0)


def test_require_fusion():
    def require(text, *flags, status=255):
        model = "(float[2,4] x) => (y) { p = MatMul(x, w)  y = Add(p, bias) }"
        return build(
            model, GEMM, weights=WEIGHTS, flags=[f"--require_fusion={text}", *flags], status=status
        )

    assert "pass 'Gemm' made 1 fusion; --explain=Gemm tells why" in require("Gemm:2")
    assert "it is switched off" in require("Gemm:1", "--optimization_switch=Gemm:off")
    assert "did you mean 'Gemm'" in require("Gem:1")
    assert "must be PASS:N" in require("Gemm:-1")
    assert "must be PASS:N" in require("Gemm")
    require("Gemm:1", status=0)
    assert np.fromfile("model.om", np.uint8).size > 0


def test_what_can_fuse_refused_in_a_direct_pass():
    source = """
    @register_fusion_pass(name="Ends", stage=PassStage.BEFORE_INFER_SHAPE)
    class Ends(FusionBasePass):
        def run(self, graph, context):
            assert not can_fuse(map(graph.find_node_by_name, ["first", "last"])).ok
    """
    output = explain("[first] p = Neg(x)  [middle] q = Abs(p)  [last] y = Neg(q)", source, "Ends")
    assert "at node 'last' (Neg): fusing would close a cycle through node 'middle'" in output
