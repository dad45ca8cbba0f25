"""Compiles a model with a Python pass and a Python op, runs it, and compiles it from the cache."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx

HERE = Path(__file__).resolve().parent
PROGRAMS = Path(sys.executable).parent

MODEL = """
<ir_version: 10, opset_import: ["" : 18, "demo" : 1]>
demo (float[batch, 64] x) => (float[batch, 10] y) {
  product1 = MatMul(x, w1)
  hidden = Add(product1, b1)
  clipped = demo.SoftClip<limit = 2.0>(hidden)
  product2 = MatMul(clipped, w2)
  y = Add(product2, b2)
}"""


def write_model_and_input():
    """Returns the output that the model should give."""
    rng = np.random.default_rng(0)
    shapes = {"w1": (64, 128), "b1": (128,), "w2": (128, 10), "b2": (10,)}
    w = {name: rng.standard_normal(shape, np.float32) / 4 for name, shape in shapes.items()}
    model = onnx.parser.parse_model(MODEL)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(w[name], name) for name in w)
    onnx.save(model, "demo.onnx")
    x = rng.standard_normal((5, 64), np.float32)
    np.savez("x.npz", x=x)
    return 2 * np.tanh((x @ w["w1"] + w["b1"]) / 2) @ w["w2"] + w["b2"]


def run(command):
    """Returns the milliseconds that it took."""
    print(f"\n$ {command}", flush=True)
    program, *flags = command.split()
    start = time.perf_counter()
    subprocess.run([PROGRAMS / program, *flags], check=True)
    return 1000 * (time.perf_counter() - start)


def show_fusions():
    (report,) = json.loads(Path("fusion_result.json").read_text()).values()
    counts = report["graph_fusion"]["MatMulAddToGemm"]
    print(f"\nMatMulAddToGemm fused {counts['effect_times']} of {counts['match_times']} matches.")


def demo():
    expected = write_model_and_input()
    shutil.copy(HERE / "passes.py", ".")
    shutil.copy(HERE / "ops.py", ".")
    compile_command = (
        "atc --model=demo.onnx --output=demo --py_pass_path=passes.py --py_op_path=ops.py "
        "--cache_dir=cache"
    )
    cold = run(compile_command)
    first_om = Path("demo.om").read_bytes()
    show_fusions()

    run("omrun demo.om --inputs=x.npz --outputs=y.npz")
    y = np.load("y.npz")["y"]
    np.testing.assert_allclose(y, expected, atol=1e-4)
    print(f"\nWith no Python, omrun came within {np.abs(y - expected).max():.0e} of NumPy.")

    warm = run(compile_command)
    if Path("demo.om").read_bytes() != first_om:
        sys.exit("the cached compile wrote other bytes")
    print(f"\nThe same bytes: {cold:.0f} ms the first time, {warm:.0f} ms from the cache.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        demo()
