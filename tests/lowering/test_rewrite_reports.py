"""Lowering's rewrites under the flags that inspect passes."""

import json
from pathlib import Path

import numpy as np
import pytest
from ge import offline_compile
from ge.graph import Graph
from pass_engine.pass_files import build, counts, rule
from support.devices import traced_kernels
from support.models import onnx_model, random
from support.programs import atc

LAYERS = 6
REQUIRE = f"--require_fusion=FuseAttention:{LAYERS}"
LAYER = """
    q0# = MatMul(h#, wq#)  q1# = Add(q0#, bias)  q2# = Reshape(q1#, split)
    k0# = MatMul(h#, wk#)  k1# = Add(k0#, bias)  k2# = Reshape(k1#, split)
    v0# = MatMul(h#, wv#)  v1# = Add(v0#, bias)  v2# = Reshape(v1#, split)
    q# = Transpose<perm=[0,2,1,3]>(q2#)  k# = Transpose<perm=[0,2,3,1]>(k2#)
    v# = Transpose<perm=[0,2,1,3]>(v2#)
    s0# = MatMul(q#, k#)  s1# = Div(s0#, root)  [cap#] s2# = CAP(s1#)  s3# = Add(s2#, mask)
    [softmax#] p# = Softmax(s3#)  c0# = MatMul(p#, v#)
    c1# = Transpose<perm=[0,2,1,3]>(c0#)  c2# = Reshape(c1#, whole)
    r# = Add(c2#, h#)  NEXT = LayerNormalization(r#, bias, bias)
"""


def bert(capped=()):
    """An encoder with open sizes. The `capped` layers put their scores through Tanh."""
    body = "".join(
        LAYER.replace("CAP", "Tanh" if i in capped else "Identity")
        .replace("NEXT", f"h{i + 1}")
        .replace("#", str(i))
        for i in range(LAYERS)
    )
    names = [f"w{kind}{i}" for kind in "qkv" for i in range(LAYERS)]
    weights = {name: random(8, 8, seed=seed) / 3 for seed, name in enumerate(names)}
    weights |= {"bias": random(8), "root": np.float32(2)}
    weights |= {"split": np.array([0, 0, 2, 4]), "whole": np.array([0, 0, 8])}
    inputs = "float[batch,tokens,8] h0, float[batch,1,1,tokens] mask"
    return onnx_model(f"({inputs}) => (h{LAYERS}) {{ {body} }}", weights)


def test_attention_is_counted_once_for_each_layer():
    output = build(bert(), flags=["--explain=FuseAttention", REQUIRE, "--verify"])
    assert output.count("Pass 'FuseAttention' (lowering): 6 matches, 6 fusions.") == 1
    assert "skipped" not in output
    assert (counts()["FuseAttention"], counts()["JoinSiblings"]) == ((6, 6), (6, 6))


def test_a_look_alike_names_the_node_and_the_reason_and_writes_no_om():
    output = build(bert(capped=[3]), flags=["--explain=FuseAttention", REQUIRE], status=255)
    assert "skipped at node 'cap3' (Tanh): it stands between the product of queries" in output
    assert "pass 'FuseAttention' made 5 fusions" in output
    assert not list(Path().glob("*.om*"))


@pytest.mark.parametrize("zero", [np.uint8(3), np.int8(-125)])
def test_quantised_attention_gets_a_reason(zero):
    body = """s = MatMul(q, k)  [softmax] p = Softmax(s)  [round] b = QuantizeLinear(p, step, zero)
        f = DequantizeLinear(b, step, zero)  y = MatMul(f, v)"""
    model = f"(float[3,4] q, float[4,5] k, float[5,6] v) => (y) {{ {body} }}"
    weights = {"step": np.float32(1 / 255), "zero": zero}
    output = build(model, weights=weights, flags=["--explain=FuseAttention"])
    assert "skipped at node 'round' (" in output
    assert "it quantises the result of node 'softmax'" in output


def test_a_reason_that_repeats_is_told_once():
    output = build(bert(capped=range(1, 6)), flags=["--explain=FuseAttention"])
    assert output.count("it stands between") == 1
    assert "likewise at 4 more nodes: 'cap2', 'cap3', 'cap4', ...\n" in output


def test_a_users_reasons_are_grouped_though_they_name_other_nodes():
    body = "".join(f"[n{i}] a{i} = Neg(x{i})  x{i + 1} = Abs(a{i})  [spy{i}] z{i} = Exp(a{i})  "
                   for i in range(3))  # fmt: skip
    model = f"(float[2] x0) => (x3, z0, z1, z2) {{ {body} }}"
    output = build(model, rule("Drop", "Abs(Neg(a))", "Abs(a)"), flags=["--explain=Drop"])
    assert output.count("its result is also read by node 'spy") == 1
    assert "likewise at 2 more nodes: " in output


def test_the_report_draws_fusions_and_is_the_same_from_the_cache():
    reports = []
    for _ in range(2):
        build(bert(capped=[0]), rule("Other", "Neg(a)", "a"), flags=["--report=report.json"])
        reports.append(
            {p["name"]: p for p in json.loads(Path("report.json").read_text())["passes"]}
        )
    assert reports[1]["Other"]["cache"]["result"] == "hit"
    cold, warm = (report["FuseAttention"] | {"seconds": 0} for report in reports)
    assert cold == warm
    assert [refusal["node"] for refusal in warm["refusals"]] == ["node 'cap0' (Tanh)"]
    assert len(warm["fusions"]) == 5
    before, after = (warm["fusions"][0][side] for side in ("before", "after"))
    assert "softmax1" in [node["name"] for node in before]
    assert "FusedAttention" in [node["op"] for node in after]


def test_only_its_own_name_switches_a_rewrite_off():
    feeds = {"h0": random(2, 5, 8), "mask": random(2, 1, 1, 5)}
    build(bert(), flags=["--optimization_switch=ALL:off", REQUIRE])
    assert "Attention" in traced_kernels(feeds, "--device=cpu")
    Path("switch.cfg").write_text('{"Switch": {"GraphFusion": {"FuseAttention": "off"}}}')
    flags = ["--fusion_switch_file=switch.cfg", "--explain=FuseAttention", "--verify"]
    assert "Pass 'FuseAttention' is switched off." in build(bert(), flags=flags)
    assert "Attention" not in traced_kernels(feeds, "--device=cpu")
    assert "it is switched off" in build(bert(), flags=[*flags, REQUIRE], status=255)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--optimization_switch=MarkDirectSums:off", "'MarkDirectSums' cannot be switched off"),
        ("--explain=FuseAtention", "did you mean 'FuseAttention'?"),
        ("--explain=?", "FuseAttention, FuseByteArithmetic"),
    ],
)
def test_bad_flags(flag, message):
    assert message in build("(float[2] x) => (y) { y = Neg(x) }", flags=[flag], status=255)


def test_a_users_pass_keeps_a_name_that_a_rewrite_has():
    own = rule("FuseAttention", "Neg(a)", "a")
    flags = ["--optimization_switch=FuseAttention:off", "--require_fusion=Lowering.FuseAttention:6"]
    build(bert(), own, flags=flags)
    assert "FuseAttention" not in counts()


def test_the_python_api_takes_the_same_options():
    build(bert())
    offline_compile.build_initialize()
    try:
        offline_compile.build_model(
            Graph.from_onnx("model.onnx"), {"require_fusion": "FuseAttention:6"}
        )
        with pytest.raises(RuntimeError, match="made 6 fusions"):
            offline_compile.build_model(
                Graph.from_onnx("model.onnx"), {"require_fusion": "FuseAttention:7"}
            )
    finally:
        offline_compile.build_finalize()


@pytest.mark.parametrize(
    ("body", "places"),
    [
        # The body is built more than once, until its carried size has a symbol.
        ("""y = Loop(many, "", x) <body = b (int64 i, bool go, float[] a) => (again, grown) {
                again = Identity(go)  p = MatMul(a, w)  r = Relu(p)  grown = Concat<axis=0>(a, r)
            }>""", 1),
        ("""y = If(c) <then_branch = t () => (r) { p = MatMul(x, w)  r = Relu(p) },
                       else_branch = e () => (r) { p = MatMul(x, w)  r = Tanh(p) }>""", 2),
        # Each branch gets a copy of what follows.
        ("""a = If(c) <then_branch = t () => (r) { r = Neg(x) },
                       else_branch = e () => (r) { r = Unsqueeze(x, first) }>
            p = MatMul(a, w)  r2 = Relu(p)  y = ReduceSum<keepdims=0>(r2)""", 1),
        ("p = MatMul(w, w)  r = Relu(p)  y = Add(x, r)", 0),
    ],
)  # fmt: skip
def test_each_place_counts_once(body, places):
    weights = {"w": random(4, 4), "many": np.int64(17), "first": np.array([0])}
    build(f"(float[N,4] x, bool c) => (y) {{ {body} }}", weights=weights)
    assert counts()["FuseEpilogues"] == (places, places)


def test_dumps_of_core_graphs_parse_again_but_do_not_compile():
    env = {"DUMP_GE_GRAPH": 1, "DUMP_GRAPH_FORMAT": "readable|onnx|ge_proto"}
    build(bert(), env=env | {"DUMP_GRAPH_LEVEL": "CoreGraph|FuseAttention|FuseRotary|Lowered"})
    texts = {p.stem.split("_", 3)[3]: p.read_text() for p in sorted(Path().glob("ge_readable_*"))}
    assert list(texts) == ["CoreGraph", "After_FuseAttention", "Lowered", "LoweredGeneralBlock"]
    parsed = {stage: Graph.from_text(text).to_text() for stage, text in texts.items()}
    assert [text.count("= FusedAttention(") for text in parsed.values()] == [0, 6, 6, 6]
    assert "dims=[h0[0], 2, h0[1], 4]" in parsed["Lowered"]
    assert "broadcast(" in parsed["LoweredGeneralBlock"]

    fused = "graph(x: float32[2,2]) { y = FusedMatMul(x, x, dims=[9, 9])  return y }"
    Graph.from_text(fused).save_to_air("core.air")
    assert "only lowering may make this op" in atc("--model=core.air", "--output=m", status=255)
