"""Running a model with each build of the CPU's vector kernels."""

import os

import numpy as np

from support.models import save
from support.programs import atc, omrun, run

FLAGS = ["--inputs=inputs.npz", "--outputs=outputs.npz", "--trace=trace.json", "--threads=3"]
# With a cross build (docs/deployment.md), also AArch64 CPUs with and without dot instructions.
AARCH64_OMRUN = os.environ.get("OMKIT_AARCH64_OMRUN")
EMULATED = ["max", "cortex-a53"] if AARCH64_OMRUN else []


def run_on(target, *flags):
    """False if the runtime was built without a target as low as this."""
    if target in EMULATED:
        qemu = ["qemu-aarch64", "-cpu", target, "-L", "/usr/aarch64-linux-gnu"]
        run(*qemu, AARCH64_OMRUN, "model.om", *FLAGS, *flags)
        return True
    try:
        omrun("model.om", "--device=cpu", *FLAGS, *flags, env={"RT2_MAX_SIMD": target})
    except AssertionError as failure:
        if target == "avx512" or "allows none of them" not in str(failure):
            raise
        return False
    return True


def on_each_target(model, feeds, flags=(), then=None):
    """Compiles a model, and yields its outputs on the CPU for every vector target. With `then`,
    they are those of a second run in the same session.
    """
    atc(f"--model={save(model)}", "--output=model", *flags)
    np.savez("inputs.npz", **feeds)
    if then:
        np.savez("then.npz", **then)
    for target in [*EMULATED, "baseline", "avx2", "avx512"]:
        if run_on(target, *["--then=then.npz"] * bool(then)):
            with np.load("outputs.npz") as outputs:
                names = outputs if then else [value.name for value in model.graph.output]
                yield [outputs[name] for name in names]
