import json
from pathlib import Path

import numpy as np
import pytest
from support.models import assert_outputs, compile_model, onnx_model, random, save
from support.programs import atc

TWO_LAYERS = """(float[N, 3] x) => (y) {
  [first] h = Relu(x)
  [second] y = Neg(h)
}"""


@pytest.fixture
def flags():
    return [f"--model={save(onnx_model(TWO_LAYERS))}", "--output=out/model"]


def test_a_ge_command_line_works_as_it_is(flags):
    printed = atc(
        *flags,
        *["--framework=5", "--soc_version", "Ascend310P3", "--input_format=NCHW", "--log=error"],
        *["--precision_mode=force_fp16", "--op_select_implmode=high_performance"],
        "--input_shape=x:2,3",
        "--insert_op_conf=",
        "--enable_small_channel=1",
    ).splitlines()
    assert printed[0] == "ATC start working now, please wait for a moment."
    assert printed[1] == "Note: --op_select_implmode, --enable_small_channel tune nothing here."
    assert "runs on a CPU" in printed[2]
    assert "a CPU multiplies scaled 16-bit integers" in printed[3]
    assert printed[-1] == "ATC run success, welcome to the next use."
    assert "soc_version: Ascend310P3" in atc("--mode=6", "--om=out/model.om")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--input_shap=x:1,3", "there is no flag --input_shap; did you mean '--input_shape'?"),
        ("stray", "'stray' belongs to no flag"),
        ("--log=verbose", "--log=verbose: it must be one of debug, info"),
        ("--precision_mode_v2=mixed_bflaot16", "did you mean 'mixed_bfloat16'?"),
        ("--framework=2", "it must be 5 (ONNX), 3 (TensorFlow) or 1"),
        ("--mode=30", "it must be 0, 1, 3 or 6"),
        ("--output=out/", "is a folder; add a name"),
        ("--input_format=NCWH", "it must be one of NCHW"),
        ("--input_shape=1,3", "names no input"),
        ("--input_shape=x:1,,3", "'' is not a size"),
        ("--input_shape=x:1.5,3", "'1.5' is not a size"),
        ("--input_shape=x:8~2,3", "the range '8~2' is empty"),
        ("--input_shape=x:1,3;x:2,3", "names 'x' twice"),
        ("--input_shape=xx:1,3", "did you mean 'x'?"),
        ("--input_fp16_nodes=X", "did you mean 'x'?"),
        ("--output_type=FP8", "'FP8' is none of FP32"),
        ("--output_type=first:0:FP16", "--out_nodes must list it"),
        ("--dynamic_batch_size=1,2", "needs --input_shape with -1"),
        ("--pass_option=fast", "it must be KEY=VALUE"),
    ],
)
def test_a_bad_flag_is_named(flags, flag, message):
    printed = atc(*flags, flag, status=255)
    assert "ATC run failed, Please check the detail log" in printed
    assert message in printed
    assert not Path("out").exists()


def test_the_model_and_the_output_are_required(flags):
    assert "E10001: give the model to compile" in atc(flags[1], status=255)
    assert "E10001: give the file to write" in atc(flags[0], status=255)


def test_the_log_is_shown_only_when_asked_for_twice(flags):
    on_screen = {"ASCEND_SLOG_PRINT_TO_STDOUT": 1}
    assert "[INFO] imported" in atc(*flags, "--log=info", env=on_screen)
    assert "[INFO]" not in atc(*flags, "--log=info")
    assert "[INFO]" not in atc(*flags, "--log=error", env=on_screen)


@pytest.mark.parametrize("flag", ["--input_shape= x : 2~4, 3 ;", "--input_shape_range=x:[2~4,3]"])
def test_a_range_restricts_a_size(flag):
    model = compile_model(onnx_model(TWO_LAYERS), flag)
    x = random(4, 3)
    assert_outputs(model.run({"x": x}), [-np.maximum(x, 0)])
    with pytest.raises((RuntimeError, ValueError), match="2~4"):
        model.run({"x": random(5, 3)})


@pytest.mark.parametrize("outputs", ["first:0;second:0", "h;y"])
def test_outputs_are_chosen_and_cast(outputs):
    first = outputs.split(";")[0]
    model = compile_model(
        onnx_model(TWO_LAYERS), f"--out_nodes={outputs}", f"--output_type={first}:FP16"
    )
    x = random(2, 3)
    h = np.maximum(x, 0)
    assert_outputs(model.run({"x": x}), [h.astype(np.float16), -h])


def test_an_input_is_taken_as_float16():
    model = compile_model(onnx_model(TWO_LAYERS), "--input_fp16_nodes=x", "--output_type=DOUBLE")
    x = random(2, 3).astype(np.float16)
    assert_outputs(model.run({"x": x}), [-np.maximum(x, 0).astype(np.float64)])


def test_mode_1_describes_an_om_and_its_source(flags):
    atc(*flags)
    atc("--mode=1", "--om=out/model.om", "--json=om.json")
    om = json.loads(Path("om.json").read_text())
    assert [(tensor["name"], tensor["shape"]) for tensor in om["inputs"]] == [("x", [-1, 3])]
    assert ["first", "second"] in [step.get("nodes") for block in om["blocks"] for step in block]

    atc("--mode=1", "--om=model.onnx", "--framework=5", "--json=source.json")
    nodes = json.loads(Path("source.json").read_text())["nodes"]
    assert [node["type"] for node in nodes] == ["Data", "Relu", "Neg", "NetOutput"]
    assert "cannot read 'model.onnx'" in atc("--mode=6", "--om=model.onnx", status=255)


def test_mode_3_reports_each_node(flags):
    atc("--mode=3", flags[0])
    assert json.loads(Path("check_result.json").read_text())["result"] == "success"

    save(onnx_model("(float[3] x) => (y) { [ok] h = Relu(x) [odd] y = acme.Frobnicate(h) }"))
    assert "Frobnicate" in atc("--mode=3", flags[0], "--check_report=report.json", status=255)
    report = json.loads(Path("report.json").read_text())
    assert (report["result"], report["total"], report["fail"]) == ("failed", 2, 1)
    assert {op["name"]: op["result"] for op in report["op"]} == {"ok": "success", "odd": "failed"}
