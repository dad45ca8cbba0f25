"""Programs built against an installed runtime: the C++ API, CMake and pkg-config."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from support.deployment import BUILD, affine_model
from support.models import assert_outputs, compile_model, onnx_model, random
from support.programs import ROOT, run

EXAMPLES = ROOT / "docs/examples/deployment"


def test_examples_build_with_find_package(prefix):
    compile_model(affine_model("2,3"))
    run("cmake", "-S", EXAMPLES, "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "out")
    assert run("out/infer_cpp", "model.om") == "y begins with 3\n"
    assert run("out/infer_acl", "model.om") == "shift:0:y begins with 3\n"
    assert "absent.om" in run("out/infer_cpp", "absent.om", status=1)


@pytest.mark.parametrize("file", ["bin/omrun", "lib/librt2.so", "lib/libascendcl.so"])
def test_needs_only_the_c_and_cpp_runtimes(prefix, file):
    libraries = dict(re.findall(r"(lib[\w+]+)\.so\S* => (\S+)", run("ldd", prefix / file)))
    assert libraries.pop("librt2", str(prefix)).startswith(str(prefix))
    assert {"libc"} <= set(libraries) <= {"libc", "libm", "libgcc_s", "libstdc++"}


def compile_network(rows):
    text = f"""(float[{rows},64] x) => (y, positions) {{
        h = MatMul(x, w)
        t = Tanh(h)
        s = Softmax(t)
        m = ReduceMean(s)
        y = Sub(s, m)
        positive = Greater(x, limit)
        {"positions = NonZero(positive)" if rows == "N" else "positions = ArgMax(x)"}
    }}"""
    compile_model(onnx_model(text, {"w": random(64, 96), "limit": np.float32(1)}))


def test_repeated_shape_allocates_nothing():
    compile_network(300)
    printed = run(BUILD / "bin/rt2_call_cost", "model.om", 5)
    assert re.search(r"own output memory: \S+ us, 0 allocations", printed), printed


def test_threads_run_while_others_load_and_unload():
    compile_network("N")
    runs, loads, wrong, midway, end = map(
        int, re.findall(r"\d+", run(BUILD / "bin/rt2_stress", "model.om", 1))
    )
    assert runs > 0
    assert loads > 0
    assert wrong == 0
    assert end < midway + 30


def test_missing_system_packages_are_named_at_once():
    nowhere = ["-DCMAKE_FIND_ROOT_PATH=absent", "-DCMAKE_FIND_ROOT_PATH_MODE_INCLUDE=ONLY"]
    printed = run("cmake", "-S", ROOT, "-B", "out", "-G", "Ninja", *nowhere, status=1)
    (command,) = re.findall(r"sudo apt-get install (.*)", printed)
    listed = (ROOT / "third_party/packages.txt").read_text().split()
    assert {"libhwy-dev", "liblmdb-dev", "zlib1g-dev"} <= set(command.split()) <= set(listed)


def test_the_manual_runs_as_written(prefix):
    page = (ROOT / "docs/deployment.md").read_text()
    array = random(2, 3)
    compile_model(affine_model("2,3"))
    np.savez("x.npz", x=array)
    np.save("x.npy", array)
    Path("omkit-runtime").symlink_to(prefix)
    commands = re.findall(r"^(?:omkit-runtime/bin/omrun|omrun) .*", page, re.MULTILINE)
    path = f"{prefix}/bin:{os.environ['PATH']}"
    run("sh", "-ec", "\n".join(commands), env={"PATH": path})
    names = {"array": array}
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert_outputs([np.load("y.npz")["y"], *names["outputs"]], [2 * array + 1] * 2)
