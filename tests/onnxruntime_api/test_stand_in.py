"""python -m ge.onnxruntime."""

import json
import sys
from pathlib import Path

import ge
import numpy as np
import onnxruntime
import pytest
from support.models import onnx_model, random, save
from support.programs import BIN, ROOT, run, write

LAUNCHER = [sys.executable, "-m", "ge.onnxruntime"]

PROBES = """
import importlib.metadata, importlib.util
assert importlib.util.find_spec("onnxruntime")
assert not importlib.util.find_spec("onnxruntime.training")
import onnxruntime as ort
from onnxruntime.capi._pybind_state import get_available_providers
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidProtobuf
assert importlib.metadata.version("onnxruntime") == ort.__version__
try:
    ort.InferenceSession(b"not a model")
except InvalidProtobuf:
    print(ort.InferenceSession.__module__)
"""


def test_a_script_starts_as_it_would_alone():
    program = """
    import sys
    print(sys.argv, __name__, sys.path[0], sys.flags.optimize, "numpy" in sys.modules)
    sys.exit(7)
    """
    words = [write("folder/script.py", program), "--flag", "-m", "a b"]
    alone = run(sys.executable, "-O", *words, status=7)
    for options in (
        ["-O", "-m", "ge.onnxruntime"],
        ["-Om", "ge.onnxruntime"],
        ["-Omge.onnxruntime"],
    ):
        assert run(sys.executable, *options, *words, status=7) == alone
    assert "usage" in run(*LAUNCHER, status=1)
    assert "-I" in run(sys.executable, "-I", *LAUNCHER[1:], *words, status=1)


def test_libraries_find_it_where_onnx_runtime_is_installed():
    assert run(*LAUNCHER, "-c", PROBES) == "ge.onnxruntime._session\n"


def test_libraries_find_it_where_onnx_runtime_is_not_installed():
    Path("site").mkdir()
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        Path("site", folder.name).symlink_to(folder)
    run(sys.executable, "-m", "venv", "--without-pip", "bare")
    env = {"PYTHONPATH": f"site:{Path(ge.__file__).parents[1]}"}
    assert "No module" in run("bare/bin/python", "-c", "import onnxruntime", env=env, status=1)
    helper = """
from onnxruntime.transformers.io_binding_helper import TypeHelper
print(TypeHelper.ort_type_to_numpy_type("tensor(double)").__name__)
"""
    said = run("bare/bin/python", *LAUNCHER[1:], "-c", PROBES + helper, env=env)
    assert said.split() == ["ge.onnxruntime._session", "float64"]


def test_child_processes_get_it_and_its_flags():
    program = """
    import multiprocessing, subprocess, sys
    import onnxruntime

    def work():
        print(onnxruntime.InferenceSession("model.onnx").get_outputs()[0].type, flush=True)

    if __name__ == "__main__":
        child = multiprocessing.get_context("spawn").Process(target=work)
        child.start()
        child.join()
        subprocess.run([sys.executable, "-c", "import script; script.work()"])
    """
    save(onnx_model("(float[2] x) => (float[2] y) { y = Neg(x) }"))
    write("script.py", program)
    assert run(*LAUNCHER, "--output_type=FP16", "-m", "script").split() == ["tensor(float16)"] * 2


def test_onnx_runtimes_quantiser_runs_on_it():
    program = """
    import sys, numpy as np
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    class Samples(CalibrationDataReader):
        feeds = iter([{"x": np.full((1, 8), n, np.float32)} for n in (-1, 2)])

        def get_next(self):
            return next(self.feeds, None)

    quantize_static("model.onnx", sys.argv[1], Samples())
    """
    weights = {"w": np.round(random(8, 4) * 8)}  # So that sums are exact in any order.
    save(onnx_model("(float[1, 8] x) => (float[1, 4] y) { y = MatMul(x, w) }", weights))
    run(sys.executable, write("script.py", program), "theirs.onnx")
    run(*LAUNCHER, "script.py", "ours.onnx")
    assert list(Path(".cache").glob("atc/sessions-*/*.om"))
    assert Path("ours.onnx").read_bytes() == Path("theirs.onnx").read_bytes()


def test_a_target_gets_the_real_one():
    target = """
    import importlib.util
    from ge.targets import Target, TargetError, register_target

    @register_target(device="acme")
    class Acme(Target):
        def __init__(self, setup):
            raise TargetError(importlib.util.find_spec("onnxruntime").origin)

        def check(self, model): ...
        def compile(self, model): ...
    """
    model = save(onnx_model("(float[2] x) => (y) { y = Neg(x) }"))
    flags = [f"--model={model}", "--output=model", f"--target={write('acme.py', target)}"]
    program = "import subprocess, sys; subprocess.run(sys.argv[1:])"
    assert onnxruntime.__file__ in run(*LAUNCHER, "-c", program, BIN / "atc", *flags)


def test_rapidocr_reads_what_it_reads_on_onnx_runtime():
    script = ROOT / "tests/bench/library_cases.py", "run", "rapidocr", ".", 0
    ours, theirs = (
        json.loads(run(*python, *script).splitlines()[-1]) for python in (LAUNCHER, LAUNCHER[:1])
    )
    assert (ours["engine"].split(".")[0], theirs["engine"].split(".")[0]) == ("ge", "onnxruntime")
    assert ours["exact"] == theirs["exact"]
    assert ours["exact"][0][0] == "Invoice 2048"
    assert ours["numbers"] == pytest.approx(theirs["numbers"], abs=1e-4)
