"""Files of OM format 1 give the same answers in every release, on every vector target."""

import os
from pathlib import Path

import numpy as np
import pytest
from support.models import assert_outputs
from support.programs import ROOT, omrun, run

FIXTURES = sorted((Path(__file__).parent / "format1").glob("*.om"))
each_fixture = pytest.mark.parametrize("om", FIXTURES, ids=lambda path: path.stem)


def flags(om):
    return [om, f"--inputs={om.with_suffix('.inputs.npz')}", "--outputs=y.npz"]


def check_outputs(om):
    with np.load("y.npz") as actual, np.load(om.with_suffix(".outputs.npz")) as expected:
        assert list(actual) == list(expected)
        assert_outputs(actual.values(), expected.values())


@each_fixture
@pytest.mark.parametrize(
    ("target", "cpu_flag"), [("baseline", ""), ("avx2", "avx2"), ("avx512", "avx512bw")]
)
def test_vector_targets(om, target, cpu_flag):
    if cpu_flag not in Path("/proc/cpuinfo").read_text():
        pytest.skip(f"this CPU has no {target}")
    if not (ROOT / f"build/runtime_rt2/CMakeFiles/rt2_{target}.dir").exists():
        pytest.skip(f"OMKIT_SIMD_TARGETS leaves out {target}")
    assert f"{target})" in omrun(*flags(om), "--bench", "--seconds=0", env={"RT2_MAX_SIMD": target})
    check_outputs(om)


@each_fixture
@pytest.mark.skipif(
    "OMKIT_AARCH64_OMRUN" not in os.environ, reason="needs a cross build; see docs/deployment.md"
)
def test_aarch64(om):
    run(
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        os.environ["OMKIT_AARCH64_OMRUN"],
        *flags(om),
    )
    check_outputs(om)
