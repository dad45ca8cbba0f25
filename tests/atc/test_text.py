"""Text files as users save them, and a model's text on its way to a terminal or a file."""

import json
import os
import re
from pathlib import Path

import numpy as np
import pytest
from ge import offline_compile
from ge.rt2 import Error, Model
from support.models import compile_model, onnx_model, save
from support.programs import atc, omrun, write

WEIGHT = np.float32(0.123)
EYE = np.eye(2, 32, dtype=np.float32)
PRODUCT = "(float[2,32] x) => (y) { [head] y = MatMul(x, w) }"
SAVINGS = {
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "windows": lambda text: text.replace("\n", " \r\n").encode("utf-8-sig"),
    "gbk": lambda text: text.encode("gbk"),
}
RESPELLING_PASS = """
    from ge.es.all import BatchMatMulV2, MatMul
    from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass

    @register_fusion_pass(name="Respell", stage=PassStage.BEFORE_INFER_SHAPE)
    class Respell(PatternFusionPass):
        @pattern
        def product(self, inputs):
            return BatchMatMulV2(inputs[0], inputs[1])

        def replacement(self, inputs):
            return MatMul(inputs[0], inputs[1])
"""
DROPPING_PASS = """
    from ge.es.all import Identity
    from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass

    @register_fusion_pass(name="Drop", stage=PassStage.BEFORE_INFER_SHAPE)
    class Drop(PatternFusionPass):
        @pattern
        def identity(self, inputs):
            return Identity(inputs[0])

        def replacement(self, inputs):
            return inputs[0]
"""


def product_model(text=PRODUCT):
    return onnx_model(text, {"w": np.full((32, 32), WEIGHT)})


def weight_when_keeping(listing, *flags, text=PRODUCT):
    Path("keep.cfg").write_bytes(listing)
    flags = ["--precision_mode_v2=mixed_bfloat16", "--keep_dtype=keep.cfg", *flags]
    return compile_model(product_model(text), *flags).run({"x": EYE})[0][0, 0]


@pytest.mark.parametrize("saved", SAVINGS.values(), ids=SAVINGS)
def test_line_ends_and_encodings_of_comments_change_nothing(saved):
    assert weight_when_keeping(saved("# 保持\nhead\n")) == WEIGHT

    aipp = "# 图像\naipp_op {\ninput_format: YUV400_U8 # 灰\nmean_chn_0: 5\n}\n"
    Path("aipp.cfg").write_bytes(saved(aipp))
    Path("switch.cfg").write_bytes(saved("# 关\nConstantFolding:off\n"))
    model = onnx_model("(float[1,1,1,1] x) => (y) { y = Neg(x) }")
    model = compile_model(model, "--insert_op_conf=aipp.cfg", "--fusion_switch_file=switch.cfg")
    assert model.run({"x": np.full((1, 1, 1, 1), 7, np.uint8)})[0].item() == -2
    assert "ConstantFolding" not in Path("fusion_result.json").read_text()


@pytest.mark.parametrize(
    ("flag", "text", "message"),
    [
        ("keep_dtype", "head\u200b", r"no node 'head\u200b'; did you mean 'head'?"),
        ("insert_op_conf", "aipp_op {\rcrop\uff1a",
         "line 2, column 5 of 'f': expected ':', found '\uff1a'"),
        ("insert_op_conf", "aipp_op\u00a0{", r"found '\u00a0'"),
        ("singleop", "\0[\0]", "save it as UTF-8"),
        ("singleop", '[{"op": "Elu", "attrs": []}]', "did you mean 'attr'?"),
        ("singleop", '[{"attr": [1], "attr": []}]', "the key 'attr' is given twice"),
        ("fusion_switch_file", '{"Switch": {}, "GraphFusion": {"ALL": "off"}}',
         "must have the form"),
        ("fusion_switch_file", '{"Switch": {"GraphFusion": {"ALL": "off"}, "GraphFusion": {}}}',
         "the key 'GraphFusion' is given twice"),
    ],
)  # fmt: skip
def test_nothing_in_a_file_is_passed_over(flag, text, message):
    Path("f").write_bytes(text.encode())
    model = f"--model={save(product_model())}"
    assert message in atc(model, "--output=m", f"--{flag}=f", status=255)


def test_a_kept_name_stands_for_the_nodes_that_do_its_work():
    assert weight_when_keeping(b"") != WEIGHT
    assert weight_when_keeping(b"w") == WEIGHT
    plugin = f"--py_pass_path={write('respell.py', RESPELLING_PASS)}"
    assert weight_when_keeping(b"head", plugin, "--require_fusion=Respell:1") == WEIGHT
    loop = """(float[2,32] x) => (y) <int64 trips = {1}> {
        [again] y = Loop(trips, "", x) <body = body (i, go, v) => (go, u) { u = MatMul(v, w) }>
    }"""
    assert weight_when_keeping(b"again", text=loop) == WEIGHT


def test_a_kept_node_that_is_gone_is_reported():
    model = save(onnx_model("(float[2] x) => (y) { [spare] y = Identity(x) }"))
    plugin = write("drop.py", DROPPING_PASS)
    flags = [f"--keep_dtype={write('keep.cfg', 'spare')}", f"--py_pass_path={plugin}"]
    assert "lists spare, which the passes removed" in atc(f"--model={model}", "--output=m", *flags)


# An escape sequence, a line end, C1's CSI, GBK, a turn of direction, and HTML.
HOSTILE = b"\x1b[2J\r\xc2\x9b\xbe\xed\xe2\x80\xae</script>"
SHOWN = r"\x1b[2J\x0d\u009b\xbe\xed\u202e</script>"


def save_with_hostile_names(op):
    mark = "M" * len(HOSTILE)
    model = onnx_model(f"(float[N{mark}] x) => (y{mark}) {{ [n{mark}] y{mark} = {op}(x) }}")
    Path("m.onnx").write_bytes(model.SerializeToString().replace(mark.encode(), HOSTILE))


def assert_escaped(printed):
    assert SHOWN in printed
    assert not re.search("[\x1b\x9b\u202e\ufffd]", printed)


def test_names_reach_a_terminal_escaped_and_files_stay_valid():
    save_with_hostile_names("NoSuchOp")
    assert_escaped(atc("--model=m.onnx", "--output=m", status=255))
    save_with_hostile_names("Tanh")
    atc("--model=m.onnx", "--output=m")
    assert_escaped(atc("--mode=6", "--om=m.om"))
    assert_escaped(omrun("m.om", "--info"))
    assert_escaped(omrun("m.om", status=255))

    np.savez("x.npz", x=np.zeros(2, np.float32))
    flags = ["--profile", "--seconds=0", "--trace=t.json", "--outputs=y.npz"]
    printed = omrun("m.om", "--inputs=x.npz", *flags)
    assert_escaped(printed)
    assert f"n{SHOWN}" in printed
    (event,) = json.loads(Path("t.json").read_bytes().decode())["traceEvents"]
    assert event["args"]["nodes"] == ["n\x1b[2J\r\x9b\ufffd\ufffd\u202e</script>"]
    with np.load("y.npz") as outputs:
        assert [array.tolist() for array in outputs.values()] == [[0, 0]]


def test_python_runs_a_model_with_such_names_and_escapes_its_errors():
    save_with_hostile_names("Tanh")
    atc("--model=m.onnx", "--output=m")
    model = Model("m.om")
    assert HOSTILE in model.outputs[0].name.encode(errors="surrogateescape")
    assert model.run({"x": np.zeros(2, np.float32)})[0].tolist() == [0, 0]
    with pytest.raises(Error, match=r"cannot read '\\x1b\\xff'"):
        Model(os.fsdecode(b"\x1b\xff"))


@pytest.mark.parametrize(("op", "cause"), [("Add", "broadcast"), ("NoSuchOp", "NoSuchOp")])
def test_a_nul_in_a_nodes_name_cuts_no_message_short(op, cause):
    model = onnx_model(f"(float[2] a, float[3] b) => (y) {{ y = {op}(a, b) }}")
    model.graph.node[0].name = "n\0m"
    printed = atc(f"--model={save(model)}", "--output=m", status=255)
    assert "n\\x00m" in printed and cause in printed


def test_a_key_of_ge_in_another_case_is_refused():
    with pytest.raises(ValueError, match=r"did you mean 'ge\.insertOpFile'"):
        offline_compile.build_initialize({"ge.insert_op_file": "aipp.cfg"})
