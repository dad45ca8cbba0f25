"""Nothing is loaded from the working folder."""

import re
import sys
from pathlib import Path

import pytest
from support.models import compile_model, onnx_model, save
from support.programs import BIN, ROOT, run, write

BUILD = ROOT / "build"


def search_paths(folder):
    """Of each program, library and Python module."""
    paths = {}
    for file in filter(Path.is_file, folder.rglob("*")):
        with file.open("rb") as contents:
            if contents.read(4) == b"\x7fELF":
                found = re.search(r"R(?:UN)?PATH.*\[(.*)\]", run("readelf", "--dynamic", file))
                paths[file.name] = found[1].split(":") if found else []
    return paths


def test_built_files_search_only_fixed_folders():
    paths = search_paths(BUILD / "bin") | search_paths(BUILD / "site")
    assert {"atc", "omrun", "libascendcl.so", "libge_compiler.so"} <= set(paths)
    for name, entries in paths.items():
        assert all(entry.startswith(("/", "$ORIGIN")) for entry in entries), name


def install():
    for component in ["runtime", "package"]:
        run("cmake", "--install", BUILD, "--component", component, "--prefix", "installed")


def test_the_documented_headers_include_only_what_is_installed():
    install()
    for header in [
        "compiler/api/ge_api.h",
        "compiler/ir/text_form.h",
        "compiler/passes/registry.h",
        "runtime_rt2/model.h",
    ]:
        run("c++", "-std=c++20", "-M", "-Iinstalled/include", f"installed/include/{header}")


def test_installed_files_search_only_beside_themselves():
    install()
    paths = search_paths(Path("installed"))
    assert paths["atc"] == paths["omrun"] == ["$ORIGIN/../lib"]
    for name, entries in paths.items():
        assert entries and all(entry.startswith("$ORIGIN") for entry in entries), name
    assert "omkit" in run("installed/bin/atc", "--version")


@pytest.mark.parametrize("program", ["atc", "pyatc"])
def test_a_compile_ignores_libraries_and_modules_in_the_working_folder(program):
    save(onnx_model("(float[2] x) => (y) { y = Neg(x) }"))
    plugin = write("passes/plugin.py", "import json, numpy\nprint('imported')")
    for name in [
        "stdc++.so.6",
        "m.so.6",
        "z.so.1",
        "lmdb.so.0",
        "zstd.so.1",
        "crypto.so.3",
    ]:
        Path(f"lib{name}").touch()
    for name in ["ge", "json", "numpy", "signal", "sitecustomize", "sysconfig", "typing"]:
        write(f"{name}.py", "raise SystemExit('from the working folder')")
    flags = ["--model=model.onnx", "--output=model", f"--py_pass_path={plugin}"]
    assert "imported" in run(BIN / program, *flags)
    assert "float32[2]" in run(BIN / "omrun", "model.om", "--info")


def test_a_device_is_sought_beside_the_runtime_after_a_change_of_folder():
    compile_model(onnx_model("(float[2] x) => (y) { y = Neg(x) }"))
    Path("lib").symlink_to(BUILD / "site/ge/lib")
    write("other/lib/librt2_stray.so", "")
    script = """if True:
        import os
        from ge.rt2 import Model
        os.chdir("other")
        Model("../model.om", device="stray")
    """
    message = run(sys.executable, "-c", script, env={"LD_LIBRARY_PATH": "lib"}, status=1)
    assert "unknown device 'stray'" in message
