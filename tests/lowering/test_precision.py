"""The decisions of the precision stage, as the dump of the core graph shows them."""

import re
from pathlib import Path

import numpy as np
import pytest
from support.models import onnx_model, random, save
from support.programs import atc, write

DUMPS = {"DUMP_GE_GRAPH": 2, "DUMP_GRAPH_FORMAT": "readable", "DUMP_GRAPH_LEVEL": "Lowered"}
LAYERS = """(float[4,64] x) => (y) {
    [first] p = MatMul(x, a) [sine] s = Sin(p) [second] q = MatMul(s, b) t = Softmax(q)
    wide = Cast<to=1>(c) [third] y = MatMul(t, wide)
}"""


def decisions(*flags):
    """For each op, what each of its nodes says."""
    weights = {"a": random(64, 48), "b": random(48, 40), "c": random(40, 32).astype(np.float16)}
    atc(f"--model={save(onnx_model(LAYERS, weights))}", "--output=model", *flags, env=DUMPS)
    [dump] = Path().glob("ge_readable_*.txt")
    found = {}
    for op, rest in re.findall(r"= (\w+)\((.*)", dump.read_text()):
        said = re.findall(r'(?:_number_format|_storage|encoding)="?(\w+)', rest)
        found.setdefault(op, []).append(" ".join(said))
    return found


def test_by_default_each_weight_keeps_its_type():
    found = decisions()
    assert found["EncodedWeight"] == ["panels", "panels", "scaled_float16"]
    assert found["BatchMatMulV2"] == ["", "", ""]


def test_a_mode_narrows_all_but_the_input_of_a_softmax():
    found = decisions("--precision_mode_v2=mixed_bfloat16")
    assert found["EncodedWeight"] == ["bfloat16_panels"] * 3
    assert found["BatchMatMulV2"] == ["bfloat16 bfloat16", "bfloat16 float32", "bfloat16 bfloat16"]
    assert found["Sin"] == found["SoftmaxV2"] == ["bfloat16"]


def test_a_kept_product_keeps_its_weights_and_its_operands():
    kept = write("kept.txt", "third\n")
    found = decisions("--precision_mode_v2=mixed_bfloat16", f"--keep_dtype={kept}")
    assert found["EncodedWeight"] == ["bfloat16_panels", "bfloat16_panels", "scaled_float16"]
    assert found["BatchMatMulV2"][2] == "float32 float32"
    assert found["SoftmaxV2"] == ["float32"]


def test_a_mode_with_float32_results_stores_nothing_in_16_bits():
    found = decisions("--precision_mode_v2=cube_fp16in_fp32out")
    assert (found["BatchMatMulV2"], found["Sin"]) == (["float16"] * 3, [""])
    assert found["EncodedWeight"] == ["int16_panels"] * 3


NARROW = "bfloat16_panels"


@pytest.mark.parametrize(
    ("flag", "text", "encodings"),
    [
        ("keep_dtype", "OpType::BatchMatMulV2", ["panels", "panels", "scaled_float16"]),
        ("keep_dtype", "OpType::MatMul", ["panels", "panels", "scaled_float16"]),
        ("keep_dtype", "OpType::Conv2D", [NARROW] * 3),
        (
            "op_precision_mode",
            "\ufeff[ByOpType]\r\nBatchMatMulV2=high_performance\r\n"
            "[ByNodeName]\r\nfirst = high_precision # It overflows.\r\nabsent=high_precision\r\n",
            ["panels", NARROW, NARROW],
        ),
        (
            "op_precision_mode",
            "; A remark.\nMatMul=high_precision ; Another.",
            ["panels", "panels", "scaled_float16"],
        ),
        (
            "modify_mixlist",
            '{"black-list": {"to-add": ["BatchMatMulV2"]}}',
            ["panels", "panels", "scaled_float16"],
        ),
        ("modify_mixlist", '{"white-list": {"to-add": ["BatchMatMulV2"]}}', [NARROW] * 3),
        (
            "customize_dtypes",
            "first::InputDtype:float16,float16,OutputDtype:float16\n"
            "second::InputDtype:float32,float32,OutputDtype:float32",
            [NARROW, "panels", NARROW],
        ),
        (
            "customize_dtypes",
            "OpType::BatchMatMulV2:InputDtype:float,float,OutputDtype:float",
            ["panels", "panels", "scaled_float16"],
        ),
    ],
)
def test_ges_files_that_ask_for_precision_are_honoured(flag, text, encodings):
    found = decisions("--precision_mode_v2=mixed_bfloat16", f"--{flag}={write('file', text)}")
    assert found["EncodedWeight"] == encodings


@pytest.mark.parametrize(
    ("mode", "types", "first"),
    [
        ("high_precision", "", "panels"),
        ("high_precision", "Pooling,BatchMatMulV2", "panels"),
        ("high_precision", "Pooling", NARROW),
        ("high_precision_for_all", "Pooling", "panels"),
        ("high_performance", "BatchMatMulV2", NARROW),
    ],
)
def test_a_precise_implementation_is_honoured(mode, types, first):
    flags = [f"--op_select_implmode={mode}", f"--optypelist_for_implmode={types}"]
    assert decisions("--precision_mode_v2=mixed_bfloat16", *flags)["EncodedWeight"][0] == first


@pytest.mark.parametrize(
    ("flag", "text", "message", "status"),
    [
        ("keep_dtype", "OpType::Sofmax", "lists Sofmax, which the model does not have", 0),
        ("op_precision_mode", "[ByType]", "'[ByType]' should be NAME=MODE", 255),
        ("op_precision_mode", "Neg=high_precison", "did you mean 'high_precision'?", 255),
        ("modify_mixlist", '{"blacklist": {}}', "must have the form", 255),
        ("customize_dtypes", "first:float32", "should be NODE::InputDtype", 255),
    ],
)
def test_a_request_that_cannot_be_met_is_named(flag, text, message, status):
    model = save(onnx_model("(float[2] x) => (y) { y = Neg(x) }"))
    flags = ["--precision_mode=force_fp16", f"--{flag}={write('file', text)}"]
    assert message in atc(f"--model={model}", "--output=m", *flags, status=status)


def test_a_misspelt_implementation_mode_is_refused_where_it_would_count():
    flags = [f"--model={save(onnx_model('(float[2] x) => (y) { y = Neg(x) }'))}", "--output=m"]
    flags.append("--op_select_implmode=high_precison")
    assert "tunes nothing" in atc(*flags)
    assert "did you mean" in atc(*flags, "--precision_mode=force_fp16", status=255)


@pytest.mark.parametrize(
    "flags",
    [
        ["--precision_mode=force_fp16", "--precision_mode_v2=origin"],
        ["--precision_mode=force_fp32", "--precision_mode_v2=fp16"],
    ],
)
def test_of_two_modes_the_models_own_precision_wins(flags):
    assert decisions(*flags) == decisions(*reversed(flags)) == decisions()
