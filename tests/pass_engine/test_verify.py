from pathlib import Path

import numpy as np
import pytest
from ge.rt2 import Error as RunError
from pass_engine.pass_files import build, results, rule
from support.models import random
from support.programs import write

MODEL = """(float[N,4] x) => (y) {
    a = MatMul(x, w)  b = Add(a, bias)  c = Neg(b)  d = Neg(c)  e = Sigmoid(d)  f = Mul(d, e)
    [harmless] g = Abs(e)  h = Sub(f, g)  [fatal] i = Abs(h)  j = Relu(i)  k = Relu(j)
    [late] l = Abs(k)  y = Div(l, two)
}"""
WEIGHTS = {"w": random(4, 4), "bias": random(4), "two": np.float32(2)}
RIGHT = [
    rule("Gemm", "BatchMatMulV2(a, b) + c", "GEMM(a, b, c, 1.0, 1.0)"),
    rule("Cancel", "Neg(Neg(a))", "a"),
    rule("Merge", "Relu(Relu(a))", "Relu(a)"),
    rule("Negate", "a - b", "a + Neg(b)", stage="AFTER_INFER_SHAPE"),
    rule("Halve", "RealDiv(a, 2.0)", "a * 0.5", stage="AFTER_INFER_SHAPE"),
]


def verify(model, *sources, flag="--verify", **options):
    return build(model, *sources, flags=[flag], **options)


def test_right_passes_are_verified():
    required = [
        f"--require_fusion={name}:1" for name in ("Gemm", "Cancel", "Merge", "Negate", "Halve")
    ]
    output = build(MODEL, *RIGHT, weights=WEIGHTS, flags=["--verify", *required])
    assert "Verified: the outputs are unchanged on 2 seeded input sets." in output


def test_a_wrong_pass_among_five_right_ones_is_named_with_its_first_wrong_fusion():
    sources = [*RIGHT[:3], rule("DropAbs", "Abs(a)", "a"), *RIGHT[3:]]
    for _ in range(2):  # The second build replays the passes from the cache.
        output = verify(MODEL, *sources, weights=WEIGHTS, status=255)
        assert "pass 'DropAbs' changed the answer: output 'y' differs in" in output
        assert "number 2 of 3, which replaced node 'fatal' (Abs) with nothing" in output
        assert not Path("model.om").exists()


@pytest.mark.parametrize(
    ("report", "blame"),
    [
        ("report_fuse([node], [], context)", "replaced node 'act' (Relu)"),
        ("pass", "did not report"),
    ],
)
def test_a_direct_edit_is_named(report, blame):
    source = f"""
    @register_fusion_pass(name="Cut", stage=PassStage.AFTER_ORIGIN_GRAPH_OPTIMIZE)
    class Cut(FusionBasePass):
        def run(self, graph, context):
            data, node, last = (graph.find_node_by_name(name) for name in ("x", "act", "last"))
            graph.remove_edge(data, 0, node, 0)
            graph.remove_edge(node, 0, last, 0)
            graph.add_data_edge(data, 0, last, 0)
            {report}
            graph.remove_node(node)
    """
    output = verify(
        "(float[8] x) => (y) { [act] r = Relu(x)  [last] y = Neg(r) }", source, status=255
    )
    assert "pass 'Cut' changed the answer" in output
    assert blame in output


def test_the_users_inputs_find_what_seeded_ones_cannot():
    model = "(float[N] x) => (y) { y = Min(x, limit) }"
    options = {"weights": {"limit": np.float32(1000)}}
    unclip = rule("Unclip", "Minimum(a, 1000.0)", "a")
    assert "Verified" in verify(model, unclip, **options)
    np.savez_compressed("x.npz", x=np.float32([1, 2000]))
    output = verify(model, unclip, flag="--verify=x.npz", status=255, **options)
    assert "at [1] it was 1000 and is now 2000" in output


@pytest.mark.parametrize(
    ("arrays", "message"),
    [({"z": random(2)}, "no input 'z'; its inputs are x"), ({"x": random(3)}, "float32[2]")],
)
def test_inputs_that_do_not_fit_are_refused(arrays, message):
    np.savez("x.npz", **arrays)
    assert message in verify(
        "(float[2] x) => (y) { y = Relu(x) }", flag="--verify=x.npz", status=255
    )


def test_seeded_inputs_take_both_branches():
    model = """(float[8] x, bool c) => (y) { y = If(c) <
        then_branch = t () => (float[8] r) { r = Neg(x) },
        else_branch = e () => (float[8] s) { s = Abs(x) }> }"""
    assert "pass 'DropAbs'" in verify(model, rule("DropAbs", "Abs(a)", "a"), status=255)


def test_nan_does_not_hide_a_wrong_pass():
    model = "(float[32] x) => (y) { r = Sqrt(x)  s = ReduceSum(r)  y = Neg(s) }"
    assert "pass 'Unsign'" in verify(model, rule("Unsign", "Neg(a)", "a"), status=255)


def test_seeded_inputs_adapt_to_what_the_model_takes():
    model = "(int64[B,S] ids, float[P,Q,3] x) => (y) { e = Gather(table, ids)  y = Add(e, x) }"
    assert "Verified" in verify(model, weights={"table": random(2, 3)})
    odd = "(float[N] x) => (y) { y = Reshape(x, shape) }"
    assert "--verify=FILE.npz" in verify(odd, weights={"shape": np.int64([11, 13])}, status=255)


def test_a_random_model_is_not_blamed_on_a_pass():
    model = "(float[64] x) => (y) { r = RandomUniformLike(x)  n = Neg(r)  y = Neg(n) }"
    assert "each time it runs" in verify(model, RIGHT[1], status=255)


def test_passes_are_verified_around_a_custom_op_that_a_later_pass_decomposes():
    source = """
    from ge.custom_op import register_op
    from ge.runtime import TensorDesc

    @register_op(op_type="Twice")
    def twice(x: TensorDesc) -> TensorDesc:
        if x.shape.origin_shape.dims[0] > 10:
            raise ValueError("too long")
        return x
    """
    body = """
    @register_decompose_pass(name="Body", stage=PassStage.AFTER_INFER_SHAPE, op_types=["Twice"])
    class Body(DecomposePass):
        def replacement(self, node):
            builder = GraphBuilder()
            return builder.build_and_reset([builder.create_input(0) * 2.0])
    """
    model = "(float[N] x) => (y) { [a] p = Abs(x)  q = my.Twice(p)  y = my.Twice(q) }"
    flags = ["--verify", f"--py_op_path={write('ops.py', source)}"]
    output = build(model, body, rule("DropAbs", "Abs(a)", "a"), flags=flags, status=255)
    assert "pass 'DropAbs' changed the answer" in output
    assert "replaced node 'a' (Abs)" in output

    output = build(model, body, flags=flags)
    assert "Verified" in output
    assert "Warning" not in output
    with pytest.raises(RunError, match="too long"):  # The op's check outlives it.
        results(x=random(11))
