"""Files of each released format give the same answers in every release, on every vector target."""

import os
from pathlib import Path

import numpy as np
import pytest
from ge.graph import Graph
from support.devices import kernels_in_trace
from support.models import assert_outputs
from support.programs import ROOT, atc, omrun, run

FOLDER = Path(__file__).parent / "format1"
FIXTURES = sorted(FOLDER.parent.glob("format*/*.om"))
each_fixture = pytest.mark.parametrize("om", FIXTURES, ids=lambda om: f"{om.parent.name}-{om.stem}")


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


@pytest.mark.parametrize(
    ("name", "kernels"),
    [
        ("winograd_and_blocks", {"WinogradConv", "ExpandDepthwise"}),
        ("static_int8", {"QuantizedConv", "QuantizedDepthwiseConv", "QuantizedMatMul"}),
        ("dynamic_int8", {"DynamicQuantize", "QuantizedConv", "QuantizedMatMul"}),
        ("bfloat16", {"MatMulBfloat16", "ConvBfloat16"}),
    ],
)
def test_the_files_reach_the_special_kernels(name, kernels):
    omrun(*flags(FOLDER / f"{name}.om"), "--device=cpu", "--trace=trace.json")
    assert kernels <= set(kernels_in_trace())


def test_gears_still_refuse_other_sizes():
    np.savez("x.npz", x=np.zeros((1, 3, 4, 5), np.float32))
    assert "gear" in omrun(FOLDER / "gears.om", "--inputs=x.npz", status=255)


def test_a_graph_file_loads_whole_and_compiles():
    graph = Graph()
    graph.load_from_air(FOLDER / "graph.air")
    nodes = [f"{node.type} {node.name}" for node in graph.get_all_nodes()]
    assert nodes == (FOLDER / "graph.nodes.txt").read_text().splitlines()
    atc(f"--model={FOLDER}/graph.air", "--framework=1", "--output=graph")
    omrun("graph.om", f"--inputs={FOLDER}/graph.inputs.npz", "--outputs=y.npz")
    check_outputs(FOLDER / "graph.air")


@each_fixture
@pytest.mark.skipif(
    "OMKIT_AARCH64_OMRUN" not in os.environ, reason="needs a cross build; see docs/deployment.md"
)
def test_aarch64(om):
    run(
        "qemu-aarch64",
        "-L",
        "/usr/aarch64-linux-gnu",
        # The loader there hangs in pthread_create with the libc of Debian's arm64 packages.
        "-E",
        "LD_LIBRARY_PATH=/usr/aarch64-linux-gnu/lib",
        os.environ["OMKIT_AARCH64_OMRUN"],
        *flags(om),
    )
    check_outputs(om)
