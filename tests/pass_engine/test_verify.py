import re
from pathlib import Path

import numpy as np
import pytest
from ge.es.all import Erf, Tanh
from ge.passes import PatternFusionPass, pattern
from ge.rt2 import Error as RunError
from ge.testing import check_rewrite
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
    odd = "(int64[N] years) => (y) { i = Sub(years, first)  y = Gather(table, i) }"
    weights = {"first": np.int64(1900), "table": random(200)}
    assert "--verify=FILE.npz" in verify(odd, weights=weights, status=255)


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


def printed_error(output):
    return float(re.search(r"error is ([-+.e\d]*\d)", output)[1])


DROP_TANH = rule("DropTanh", "Tanh(a)", "a")


@pytest.mark.parametrize("masked", [1, 7])
@pytest.mark.parametrize(("op", "fill"), [("Add", -1e5), ("Add", -3e38), ("Mul", 1e7)])
def test_large_elements_excuse_no_others(masked, op, fill):
    model = f"""(float[4,8] x) => (y) {{ t = Tanh(x)  large = {op}(x, fill)
        y = Where(mask, large, t) }}"""
    weights = {"mask": np.arange(8) < masked, "fill": np.float32(fill)}
    assert "pass 'DropTanh' changed" in verify(model, DROP_TANH, weights=weights, status=255)


def test_large_float16_columns_excuse_no_others():
    model = """(float16[8,2] x, float16[8,8] z) => (y) { scores = Tanh(x)  boxes = Mul(z, side)
        y = Concat<axis=1>(boxes, scores) }"""
    weights = {"side": np.float16(1000)}
    assert "pass 'DropTanh' changed" in verify(model, DROP_TANH, weights=weights, status=255)


def quantised_layers(spelling):
    rng = np.random.default_rng(0)
    weights = {"unit": np.float32(0.0011), "step": np.float32(0.031), "zero": np.uint8(128)}
    text = "x0 = Tanh(x)"
    for i in range(4):
        weights[f"w{i}"] = rng.integers(-127, 127, (128, 128), np.int8)
        weights[f"b{i}"] = random(128, seed=i)
        if spelling == "dynamic":
            text += f""" q{i}, s{i}, z{i} = DynamicQuantizeLinear(x{i})
                n{i} = MatMulInteger(q{i}, w{i}, z{i})  f{i} = Cast<to=1>(n{i})
                u{i} = Mul(s{i}, unit)  p{i} = Mul(f{i}, u{i})"""
        else:
            text += f""" q{i} = QuantizeLinear(x{i}, step, zero)
                d{i} = DequantizeLinear(q{i}, step, zero)  v{i} = DequantizeLinear(w{i}, unit)
                p{i} = MatMul(d{i}, v{i})"""
        text += f" a{i} = Add(p{i}, b{i})  x{i + 1} = LayerNormalization(a{i}, gain)"
    return f"(float[256,128] x) => (x4) {{ {text} }}", weights | {"gain": np.ones(128, "f")}


@pytest.mark.parametrize("spelling", ["dynamic", "qdq"])
def test_a_quantised_model_is_accepted_and_a_wrong_pass_in_it_is_not(spelling):
    model, weights = quantised_layers(spelling)
    # It is off by no more than rounding is, but some values land on the other side of a tie.
    respell = rule("Respell", "Tanh(a)", "Tanh(a) * 1.000005")
    assert "own rounding moves 'x4'" in verify(model, respell, weights=weights)
    flags = ["--verify_tolerance=1e-4"]
    assert "the tolerance 0.0001" in build(model, respell, weights=weights, flags=flags, status=255)
    near = rule("Near", "Tanh(a)", "Erf(a)")
    assert "pass 'Near' changed" in verify(model, near, weights=weights, status=255)


def test_lowering_is_blamed_where_only_its_fusions_differ():
    model, weights = quantised_layers("qdq")  # The OM sums integers, and the graph floats.
    output = build(model, weights=weights, flags=["--verify_tolerance=0"], status=255)
    assert "the passes keep the answer, but omkit's own fusions in lowering" in output


def test_an_output_that_is_all_rounding_error_blames_nobody():
    model = "(float[64,8] x) => (y) { a = Div(x, three)  b = Mul(a, three)  y = Sub(b, x) }"
    third = rule("Third", "RealDiv(a, 3.0)", "a * (1 / 3)")
    assert "Verified" in verify(model, third, weights={"three": np.float32(3)})


BFLOAT16 = ["--verify", "--precision_mode_v2=mixed_bfloat16"]


def test_the_printed_error_is_that_of_the_om_in_its_precision_mode():
    x, w = random(8, 64), random(64, 64)
    np.savez("x.npz", x=x)
    model = "(float[8,64] x) => (y) { y = MatMul(x, w) }"
    output = build(model, weights={"w": w}, flags=["--verify=x.npz", BFLOAT16[1]])
    exact = x @ w
    unit = np.maximum(abs(exact), np.sqrt(np.mean(exact**2)))
    assert printed_error(output) == pytest.approx(np.max(abs(results(x=x)[0] - exact) / unit), 0.05)
    assert "unchanged" not in output


def test_a_precision_mode_is_blamed_for_what_it_loses_and_excuses_no_pass():
    model = """(float[2,32] x) => (y) { t = Tanh(x)
        p = MatMul(t, a)  q = MatMul(t, b)  y = Sub(p, q) }"""
    weights = {"a": 1 + random(32, 32) / 4096, "b": np.ones((32, 32), "f")}
    output = build(model, weights=weights, flags=BFLOAT16, status=255)
    assert "precision mode mixed_bfloat16 changed the answer" in output
    assert not Path("model.om").exists()

    nudge = rule("Nudge", "Tanh(a)", "Tanh(a) * 1.01")
    output = build(
        model, nudge, weights=weights | {"a": random(32, 32)}, flags=BFLOAT16, status=255
    )
    assert "pass 'Nudge' changed the answer" in output


def test_a_tolerance_is_taken_by_atc_and_by_ge_testing():
    model = "(float[64] x) => (y) { y = Tanh(x) }"
    nudge = rule("Nudge", "Tanh(a)", "Tanh(a) * 1.003")
    assert printed_error(build(model, nudge, flags=["--verify_tolerance=4e-3"])) == 0.003
    assert "the tolerance 0.002" in build(
        model, nudge, flags=["--verify_tolerance=2e-3"], status=255
    )
    for bad in ("-1", "nan", "tight"):
        assert "must be a number" in build(model, flags=[f"--verify_tolerance={bad}"], status=255)

    class Near(PatternFusionPass):
        @pattern
        def tanh(self, inputs):
            return Tanh(inputs[0])

        def replacement(self, inputs):
            return Erf(inputs[0] * 0.8)

    text = "graph(x: float32[8,2]) { t = Tanh(x) y = Add(t, float32[2]{0, -1e6}) return y }"
    check_rewrite(Near, text, tolerance=0.2)
    with pytest.raises(AssertionError, match="changed the results"):
        check_rewrite(Near, text)


def test_an_output_type_that_cannot_hold_the_answer_is_blamed():
    model = "(float[64] x) => (y) { y = Mul(x, gain) }"
    flags = ["--verify", "--output_type=FP16", "--input_fp16_nodes=x"]
    assert 1e-4 < printed_error(build(model, weights={"gain": np.float32(3.3)}, flags=flags)) < 1e-3
    output = build(model, weights={"gain": np.float32(1e5)}, flags=flags, status=255)
    assert "--output_type changed the answer" in output


def test_gears_and_image_preprocessing_are_run_as_written():
    config = "aipp_op { aipp_mode: static input_format: RGB888_U8 var_reci_chn_0: 0.01 }"
    flags = [
        "--verify",
        "--input_shape=x:1,3,-1,-1",
        "--dynamic_image_size=6,10;12,4;20,30",
        f"--insert_op_conf={write('aipp.cfg', config)}",
    ]
    model = "(float[1,3,H,W] x) => (y) { y = Min(x, limit) }"
    options = {"weights": {"limit": np.float32(100)}, "flags": flags}
    assert "on 3 seeded input sets" in build(model, **options)
    np.savez("x.npz", x=np.zeros((1, 6, 4, 3), np.uint8))
    output = build(
        model, weights=options["weights"], flags=["--verify=x.npz", *flags[1:]], status=255
    )
    assert "--verify=x.npz: the inputs match no gear" in output
    # Only a pixel is large enough to show this.
    assert "pass 'Unclip'" in build(
        model, rule("Unclip", "Minimum(a, 100.0)", "a"), status=255, **options
    )


DEMANDING = {
    "convolutions": """(float[B,1,T] x) => (y) { a = Conv<strides=[50]>(x, long)
        b = Conv<strides=[50]>(a, long)  y = Tanh(b) }""",
    "spectrum": "(float[B,T,1] x) => (y) { s = STFT(x, hop, window)  y = Tanh(s) }",
    "frames": "(float[B,T] x) => (y) { f = Reshape(x, frames)  y = Tanh(f) }",
    "exact length": "(float[B,T] x) => (y) { p = MatMul(x, tall)  y = Tanh(p) }",
    "past and mask": """(float[B,S,4] x, float[B,P,4] past, int64[B,L] attention_mask) => (y) {
        k = Concat<axis=1>(past, x)  t = Transpose<perm=[2,0,1]>(k)  m = Cast<to=1>(attention_mask)
        s = Mul(t, m)  y = Tanh(s) }""",
    "token ids": """(int64[B,S] ids, int64[B,S] types) => (y) { a = Gather(words, ids)
        b = Gather(kinds, types)  s = Add(a, b)  y = Tanh(s) }""",
    "sample rate": """(float[T] x, int64 sr) => (y) { c = Equal(sr, rate)  y = If(c) <
        then_branch = t () => (r) { r = Tanh(x) }, else_branch = e () => (s) { s = Neg(x) }> }""",
    "noise": """(float[T] x, float[2] scales) => (y) { noise, gain = Split<num_outputs=2>(scales)
        r = RandomNormalLike(x)  n = Mul(r, noise)
        t = Tanh(x)  g = Mul(t, gain)  y = Add(g, n) }""",
}


@pytest.mark.parametrize("name", DEMANDING)
def test_seeded_inputs_reach_the_fault_in_audio_and_language_models(name):
    weights = {
        "long": random(1, 1, 400) / 20,
        "hop": np.int64(160),
        "window": random(400),
        "frames": np.int64([0, -1, 441]),
        "tall": random(3001, 2) / 50,
        "words": np.concatenate([np.zeros((8, 4), "f"), random(500, 4)]),
        "kinds": np.zeros((2, 4), "f"),
        "rate": np.int64(22050),
    }
    used = {
        key: array for key, array in weights.items() if re.search(rf"\b{key}\b", DEMANDING[name])
    }
    assert "pass 'DropTanh' changed" in verify(DEMANDING[name], DROP_TANH, weights=used, status=255)


def test_outliers_are_left_out_where_they_make_a_model_explode():
    model = "(float[16,64] x) => (y) { s = Mul(x, x)  p = MatMul(s, w)  y = Exp(p) }"
    output = build(model, weights={"w": np.diag(np.full(64, 0.7019, "f"))}, flags=BFLOAT16)
    assert 0 < printed_error(output) < 0.01


def test_a_few_ties_do_not_excuse_many_changes_of_the_same_size():
    model = "(float[20000] x) => (y) { t = Tanh(x)  s = Mul(t, gain)  y = Floor(s) }"
    weights = {"gain": np.float32(99.5)}
    assert "Verified" in verify(model, rule("Odd", "Tanh(a)", "Neg(Tanh(Neg(a)))"), weights=weights)
    nudge = rule("Nudge", "Tanh(a)", "Tanh(a) * 1.001")
    assert "pass 'Nudge' changed" in verify(model, nudge, weights=weights, status=255)
