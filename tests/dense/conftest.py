import json
import os
from pathlib import Path

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.models import assert_outputs, onnx_model, save
from support.programs import atc, omrun, run

FLAGS = ["--inputs=inputs.npz", "--outputs=outputs.npz", "--trace=trace.json", "--threads=3"]
# With a cross build (docs/deployment.md), also AArch64 CPUs with and without dot instructions.
AARCH64_OMRUN = os.environ.get("OMKIT_AARCH64_OMRUN")
EMULATED = ["max", "cortex-a53"] if AARCH64_OMRUN else []


def run_on(target):
    """False if the runtime was built without a target as low as this."""
    if target in EMULATED:
        qemu = ["qemu-aarch64", "-cpu", target, "-L", "/usr/aarch64-linux-gnu"]
        run(*qemu, AARCH64_OMRUN, "model.om", *FLAGS)
        return True
    try:
        omrun("model.om", *FLAGS, env={"RT2_MAX_SIMD": target})
    except AssertionError as failure:
        if target == "avx512" or "allows none of them" not in str(failure):
            raise
        return False
    return True


@pytest.fixture
def check():
    """Compiles a graph in ONNX's text form, and checks its outputs on every vector target.

    They are compared with `expected`, or else with ONNX's reference. Returns the kernels that ran.
    """

    def compile_and_check(text, weights, feeds, expected=None, tolerance=2e-5, flags=()):
        model = onnx_model(text, weights, opset=20)
        if expected is None:
            with np.errstate(all="ignore"):
                expected = ReferenceEvaluator(model).run(None, feeds)
        atc(f"--model={save(model)}", "--output=model", *flags)
        np.savez("inputs.npz", **feeds)
        for _ in filter(run_on, [*EMULATED, "baseline", "avx2", "avx512"]):
            with np.load("outputs.npz") as outputs:
                actual = [outputs[value.name] for value in model.graph.output]
            assert_outputs(actual, expected, rtol=tolerance, atol=tolerance)
        return [
            event["name"] for event in json.loads(Path("trace.json").read_text())["traceEvents"]
        ]

    return compile_and_check
