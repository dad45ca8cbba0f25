"""The console, the report, --require_npu, --verify, and the other flags beside --target."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from partition.building import Build, exported_parts, named_model
from support.custom_ops import write_ops
from support.drivers import run_python
from support.models import assert_outputs, onnxruntime_outputs, random, save
from support.npu import TESTNPU
from support.programs import atc, omrun, write

W = random(8, 8) / 3
X = {"x": random(4, 8)}
LAYERS = """(float[N, 8] x) => (float[N, 8] y) {
    a = MatMul(x, w)  b = Erf(a)  c = MatMul(b, w)  d = Tanh(c)  e = Erf(d)
    f = MatMul(e, w)  y = Tanh(f) }"""
ONE_SHAPE = "--input_shape=x:4,8"
GEARS = ["--input_shape=x:-1,8", "--dynamic_batch_size=2,4"]


def layers():
    return named_model(LAYERS, {"w": W})


def test_the_console_the_report_and_the_profile_say_what_runs_where():
    build = Build(layers(), ONE_SHAPE, refuse="Erf")
    # Three products of 256 multiply-adds, and four ops on 32 elements.
    expected = """\
NPU: 92.9% of the arithmetic, in 3 parts; 2 nodes on the CPU.
  part1: 'a', 28.6%
  part2: 2 nodes from 'c' to 'd', 32.1%
  part3: 2 nodes from 'f' to 'y', 32.1%
On the CPU:
  node 'b' (Erf): testnpu refuses Erf: the test NPU has no Erf
      float32[4,8] -> float32[4,8]
      likewise at 1 more node: 'e'
"""
    assert expected in build.console
    (gear,) = build.gears
    assert (gear["multiply_adds"], gear["share"]) == (896, pytest.approx(832 / 896))
    assert [part["copied_bytes"] for part in gear["parts"]] == [256] * 3
    np.savez("x.npz", **X)
    profile = omrun("model.om", "--device=testnpu", "--inputs=x.npz", "--profile", "--seconds=0.01")
    assert all(f"testnpu:part{number}" in profile for number in (1, 2, 3))


def test_require_npu_fails_before_compiling_and_leaves_the_earlier_om():
    write("model.om", "earlier")
    build = Build(layers(), *GEARS, "--require_npu", refuse="Erf", status=255)
    assert "--require_npu: these nodes are left on the CPU" in build.console
    assert "likewise at 1 more node: 'e'" in build.console
    assert [part["code_bytes"] for part in build.gears[1]["parts"]] == [0] * 3
    assert Path("model.om").read_text() == "earlier"


@pytest.mark.parametrize("flag", ["--require_npu", "--target_option=a=b"])
def test_a_targets_flag_needs_a_target(flag):
    console = atc(f"--model={save(layers())}", "--output=model", flag, status=255)
    assert "name one with --target" in console


def test_verify_runs_the_parts_of_every_gear_or_says_which_it_left():
    build = Build(layers(), *GEARS, "--verify")
    assert "Verified on the device 'testnpu' (testnpu): with 2 parts" in build.console
    np.savez("x.npz", **X)
    assert "1 other part did not run" in Build(layers(), *GEARS, "--verify=x.npz").console


def test_verify_runs_the_parts_in_a_program_that_has_opened_the_device():
    Build(layers(), ONE_SHAPE)
    options = {"target": TESTNPU.partition("=")[2], "input_shape": "x:4,8", "verify": ""}
    script = f"""
        from ge.graph import Graph
        from ge.offline_compile import build_initialize, build_model
        build_initialize({{}})
        Model("model.om", device="testnpu")
        build_model(Graph.from_onnx("model.onnx"), {options})"""
    assert "Verified on the device 'testnpu'" in run_python(script)


def test_verify_runs_a_python_op_between_two_parts():
    ops = write_ops("""
        @register_op(op_type="Flip")
        def meta(x: TensorDesc) -> TensorDesc:
            return TensorDesc(x.shape, x.data_type)

        @register_op_body(op_type="Flip")
        def flip(x):
            return -x if float(x.sum()) > 0 else x
        """)
    text = "(float[4, 8] x) => (y) { a = MatMul(x, w) b = ops.Flip(a) y = Tanh(b) }"
    flags = [f"--py_op_path={ops}", "--allow_python_runtime", "--verify"]
    assert "with 2 parts" in Build(named_model(text, {"w": W}), *flags, timeout=60).console


def test_verify_names_the_first_part_that_is_off():
    build = Build(layers(), ONE_SHAPE, "--verify", refuse="Erf", skew="Tanh", status=255)
    assert "--verify: part2 ('c' to 'd') is the first that is off" in build.console
    assert not Path("model.om").exists()


def test_verify_finds_a_wrong_part_behind_an_integer_output():
    text = "(float[4, 8] x) => (y) { a = Tanh(x) b = Floor(a) y = Cast<to = 7>(b) }"
    build = Build(named_model(text), "--verify", refuse="Floor,Cast", skew="Tanh", status=255)
    assert "part1 ('a' to 'a') is the first that is off" in build.console


def test_verify_says_when_the_model_magnifies_an_error_that_a_part_may_have():
    text = "(float[4, 8] x) => (y) { a = Add(x, far) y = Sub(a, far) }"
    model = named_model(text, {"far": np.float32(4096)})
    flags = ["--verify", "--verify_tolerance=0.01"]
    build = Build(model, *flags, refuse="Sub", skew="Add", status=255)
    assert "no part is off by itself" in build.console


@pytest.mark.parametrize(("step", "status", "said"), [(1, 0, "own rounding"), (0.2, 255, "is off")])
def test_verify_allows_a_quantised_result_a_step_but_not_five(step, status, said):
    body = "a = Relu(x) q = QuantizeLinear(a, s) y = DequantizeLinear(q, s)"
    model = named_model(f"(float[4, 8] x) => (y) {{ {body} }}", {"s": np.float32(step)})
    assert said in Build(model, "--verify", skew="Relu", status=status).console


def test_a_precision_mode_and_the_export_leave_the_parts_out():
    flags = ["--precision_mode_v2=mixed_bfloat16", "--export_onnx=whole.onnx", "--verify"]
    build = Build(layers(), *GEARS, *flags, refuse="Erf")
    build.check(X, atol=1e-2)
    feeds = {"x": random(3, 8)}
    exported = onnx.load("whole.onnx")
    assert_outputs(onnxruntime_outputs(exported, feeds), onnxruntime_outputs(layers(), feeds))


def test_conversions_of_inputs_and_outputs_are_partitioned_too():
    text = "(float[1, 3, H, W] x) => (y) { y = Conv(x, w) }"
    model = named_model(text, {"w": random(2, 3, 1, 1)})
    write("aipp.cfg", "aipp_op { aipp_mode: static input_format: RGB888_U8 mean_chn_0: 100 }")
    flags = ["--input_shape=x:1,3,-1,-1", "--dynamic_image_size=2,4;6,2", "--output_type=FP16"]
    build = Build(model, *flags, "--insert_op_conf=aipp.cfg", "--require_npu")
    for size in [(2, 4), (6, 2)]:
        image = np.random.default_rng(0).integers(0, 256, (1, *size, 3), dtype=np.uint8)
        x = (image - np.float32([100, 0, 0])).transpose(0, 3, 1, 2)
        (y,) = onnxruntime_outputs(model, {"x": x})
        assert_outputs(build.run({"x": image}), [y.astype(np.float16)], rtol=2e-3)


def test_names_and_reasons_stay_text():
    model = layers()
    model.graph.node[1].name = "</script>\x1b[2J"
    flags = [TESTNPU, ONE_SHAPE, "--target_option=refuse=Erf,MatMul,Tanh", "--report=report.html"]
    console = atc(f"--model={save(model)}", "--output=model", *flags)
    assert "node '</script>\\x1b[2J' (Erf)" in console
    assert Path("report.html").read_text().count("</script>") == 2


def test_the_layers_that_a_budget_narrows_reach_the_target_as_qdq():
    text = "(float[1, 32, 16, 16] x) => (y) { a = Conv(x, w) b = Relu(a) y = Conv(b, w) }"
    model = named_model(text, {"w": random(32, 32, 3, 3) / 17})
    Path("samples").mkdir()
    for seed in range(8):
        np.savez(f"samples/{seed}.npz", x=random(1, 32, 16, 16, seed=seed))
    flags = ["--max_error=0.1", "--samples=samples", "--require_npu", "--verify"]
    assert "Verified on the device" in Build(model, *flags, keep="kept").console
    (part,) = exported_parts()
    makers = {node.output[0]: node.op_type for node in part.graph.node}
    reads = [makers[x] for node in part.graph.node if node.op_type == "Conv" for x in node.input]
    assert set(reads) == {"DequantizeLinear"}
