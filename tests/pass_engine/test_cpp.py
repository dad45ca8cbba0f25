"""The examples in docs/examples/cpp: passes in a library, and a program that links the compiler."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx
from ge.rt2 import Model
from pass_engine.pass_files import HEADER, build, counts, rule
from support.models import onnx_model, random, save
from support.programs import ROOT, run, write

EXAMPLES = ROOT / "build/examples"
LIBRARY = f"--pass_library={EXAMPLES / 'libexample_passes.so'}"
MODEL = "(float[8] x) => (y) { s = Sigmoid(x)  m = Mul(s, x)  r = Relu(m)  y = Abs(r) }"


def test_a_library_s_passes_are_run_switched_and_verified_like_any():
    build(MODEL, flags=[LIBRARY, "--verify"])
    assert (counts()["FuseSwish"], counts()["DropAbsAfterRelu"]) == ((1, 1), (1, 1))
    build(MODEL, flags=[f"--pass_library={EXAMPLES}", "--optimization_switch=FuseSwish:off"])
    assert "FuseSwish" not in counts()
    assert counts()["DropAbsAfterRelu"] == (1, 1)


def test_a_missing_library_and_a_name_used_twice_are_refused():
    assert "cannot load the pass library 'no.so'" in build(
        MODEL, flags=["--pass_library=no.so"], status=255
    )
    twin = rule("FuseSwish", "Neg(a)", "a")
    assert "two passes are named 'FuseSwish'" in build(MODEL, twin, flags=[LIBRARY], status=255)


def test_a_program_builds_several_models_with_python_passes_and_exits_cleanly():
    hooks = """
    def __init__(self):
        self.seen = 0

    def meet_requirements(self, match_result, context):
        self.seen += 1
        print("match", self.seen, "on", context.get_option_value("ge.socVersion"))
        return True
    """
    at_exit = "import atexit\natexit.register(print, 'Python has shut down')\n"
    write("passes.py", HEADER + at_exit + rule("Cancel", "Neg(Neg(a))", "a", body=hooks))
    save(onnx_model("(float[3] x) => (y) { a = Neg(x)  b = Neg(a)  y = Relu(b) }"), "good.onnx")
    program = EXAMPLES / "example_build_model"
    output = run(
        program,
        "passes.py",
        "missing.onnx",
        "good.onnx",
        env={"ATC_PYTHON": sys.executable},
        status=1,
    )

    assert output.count("match 1 on Host") == 2
    assert output.endswith("Python has shut down\n")
    assert "missing.onnx: cannot" in output
    assert not Path("missing.onnx.om").exists()
    assert json.loads(Path("good.onnx.json").read_text())["passes"][0]["effect_times"] == 1
    x = random(3)
    np.testing.assert_array_equal(Model("from_text.om").run({"x": x})[0], x)
    np.testing.assert_array_equal(Model("good.onnx.om").run({"x": x})[0], np.maximum(x, 0))


def test_saving_a_model_spares_what_it_was_built_from():
    write("passes.py", HEADER + rule("Cancel", "Neg(Neg(a))", "a"))
    weights = random(1024)
    model = onnx_model("(float[1024] x) => (y) { y = Add(x, w) }", {"w": weights})
    onnx.save(model, "m.onnx", save_as_external_data=True, location="m.onnx.om")
    env = {"ATC_PYTHON": sys.executable}
    output = run(EXAMPLES / "example_build_model", "passes.py", "m.onnx", env=env, status=1)
    assert "is the same file as the model's external data" in output
    assert Path("m.onnx.om").read_bytes() == weights.tobytes()
