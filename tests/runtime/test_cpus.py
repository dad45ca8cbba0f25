"""The vector target follows what a CPU says that it has, whoever made it. qemu plays the CPUs."""

import platform
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.models import assert_outputs
from support.programs import BIN, ROOT, run

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or not shutil.which("qemu-x86_64"), reason="needs qemu-x86_64"
)

FIXTURE = Path(__file__).parent / "format1/element_types"


def emulate(cpu, **options):
    flags = [f"--inputs={FIXTURE}.inputs.npz", "--outputs=y.npz", "--bench", "--seconds=0"]
    return run("qemu-x86_64", "-cpu", cpu, BIN / "omrun", f"{FIXTURE}.om", *flags, **options)


@pytest.mark.parametrize(
    ("cpu", "target"),
    [
        ("Dhyana", "avx2"),
        ("Haswell,vendor=CentaurHauls", "avx2"),
        ("Nehalem,vendor=  Shanghai  ", "baseline"),
        ("Haswell,-f16c", "baseline"),
        ("Haswell,-fma", "baseline"),
        ("Haswell,-bmi2", "baseline"),
        ("Haswell,-xsave", "baseline"),
    ],
)
def test_the_target(cpu, target):
    if not (ROOT / f"build/runtime_rt2/CMakeFiles/rt2_{target}.dir").exists():
        pytest.skip(f"OMKIT_SIMD_TARGETS leaves out {target}")
    assert f"{target})" in emulate(cpu)
    with np.load("y.npz") as actual, np.load(f"{FIXTURE}.outputs.npz") as expected:
        assert_outputs(actual.values(), expected.values())


@pytest.mark.parametrize("cpu", ["core2duo", "Nehalem,-popcnt"])
def test_a_cpu_below_the_baseline_is_refused(cpu):
    assert "allows none of them" in emulate(cpu, status=255)
