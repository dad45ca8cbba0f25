"""set_env.sh, and the folder of CANN's shape that it points to."""

import os
import re
import shutil
from pathlib import Path

import pytest
from support.deployment import BUILD, affine_model, cann_variables, in_cann
from support.models import compile_model
from support.programs import ROOT, run, write

EXAMPLE = ROOT / "docs/examples/deployment/infer.c"
ANSWER = "shift:0:y begins with 3\n"
HOMES = ["ASCEND_HOME_PATH", "ASCEND_TOOLKIT_HOME", "CANN_PATH", "DDK_PATH", "INSTALL_DIR"]


@pytest.fixture(scope="module")
def unpacked(prefix, tmp_path_factory):
    return shutil.copytree(prefix, tmp_path_factory.mktemp("moved") / "the user's [own] runtime")


@pytest.fixture(params=["build", "tarball"])
def script(request, unpacked):
    return (BUILD if request.param == "build" else unpacked) / "bin/set_env.sh"


def test_each_variable_serves_a_samples_cmake_file(script):
    compile_model(affine_model("2,3"))
    ways = [
        ("$ENV{DDK_PATH}/runtime/include", "$ENV{NPU_HOST_LIB}", "ascendcl acl_cblas acl_dvpp"),
        ("$ENV{DDK_PATH}/acllib/include", "$ENV{NPU_HOST_LIB}", "ascendcl"),
        ("$ENV{INSTALL_DIR}/runtime/include", "$ENV{INSTALL_DIR}/runtime/lib64/stub", "ascendcl"),
        ("$ENV{CANN_PATH}/runtime/include", "$ENV{CANN_PATH}/runtime/lib64/stub", "ascendcl"),
        ("$ENV{ASCEND_HOME_PATH}/include", "$ENV{ASCEND_HOME_PATH}/devlib", "acl_rt acl_mdl"),
        ("$ENV{ASCEND_HOME_PATH}/include", "$ENV{ASCEND_HOME_PATH}/lib64", "acl_mdl acl_rt"),
        ("$ENV{ASCEND_TOOLKIT_HOME}/include", "$ENV{ASCEND_TOOLKIT_HOME}/lib64", "${found}"),
    ]
    text = """cmake_minimum_required(VERSION 3.16)
        project(sample C)
        find_library(found acl_mdl PATHS "$ENV{ASCEND_TOOLKIT_HOME}/lib64" NO_DEFAULT_PATH)
    """
    for index, (headers, folder, libraries) in enumerate(ways):
        text += f"""add_executable(main{index} "{EXAMPLE}")
            target_include_directories(main{index} PRIVATE "{headers}")
            target_link_directories(main{index} PRIVATE "{folder}")
            target_link_libraries(main{index} {libraries})
        """
    write("CMakeLists.txt", text)
    env = cann_variables(script)
    run("cmake", "-B", "out", "-G", "Ninja", env=env)
    run("cmake", "--build", "out", "--parallel", "2", env=env)
    for index in range(len(ways)):
        for variables in [env, {}]:
            assert run(f"out/main{index}", "model.om", env=variables) == ANSWER


def test_a_program_that_calls_a_codec_does_not_link(script):
    write(
        "codec.c", "int acldvppJpegDecodeAsync(); int main() { return acldvppJpegDecodeAsync(); }"
    )
    command = 'cc codec.c -L"$ASCEND_HOME_PATH/lib64" -lascendcl -lacl_dvpp'
    assert "acldvppJpegDecodeAsync" in in_cann(script, command, status=1)


def test_every_declared_function_is_in_the_library(unpacked):
    headers = "".join(file.read_text() for file in (unpacked / "cann/include").rglob("*.h"))
    declared = set(re.findall(r"^ACL_FUNC_VISIBILITY [^(]*?(\w+)\(", headers, re.MULTILINE))
    symbols = run("nm", "--dynamic", "--defined-only", unpacked / "cann/lib64/libascendcl.so")
    assert "aclInit" in declared
    assert declared == set(re.findall(r" T ((?:acl|omkit)\w+)", symbols))


def test_it_is_found_by_any_path(unpacked):
    Path("link.sh").symlink_to(unpacked / "bin/set_env.sh")
    relative = os.path.relpath(unpacked / "bin/set_env.sh")
    others = [unpacked / "cann/set_env.sh", unpacked / "cann/bin/setenv.bash"]
    for script in ["./link.sh", relative, *others]:
        env = cann_variables(script, env={"CDPATH": "/"})
        assert {env[name] for name in HOMES} == {str(unpacked / "cann")}


def test_it_puts_each_folder_first_and_once_and_adds_no_empty_entry(unpacked):
    script, lib = unpacked / "bin/set_env.sh", unpacked / "cann/lib"
    for before, after in [("", f"{lib}"), (lib, f"{lib}"), (f"/a:{lib}:/b", f"{lib}:/a:/b")]:
        env = cann_variables(script, env={"LD_LIBRARY_PATH": before})
        assert env["LD_LIBRARY_PATH"] == after
    assert env["PATH"] == f"{unpacked}/bin:{os.environ['PATH']}"
    assert cann_variables(script, env=env) | {"SHLVL": ""} == env | {"SHLVL": ""}
    assert in_cann(script, "declare -F") == ""


def test_pythons_path_gains_the_modules_where_there_are_any(unpacked):
    packages = shutil.copytree(unpacked, Path("whole").absolute()) / "cann/python/site-packages"
    env = cann_variables("whole/bin/set_env.sh", env={"PYTHONPATH": "/a"})
    assert env["PYTHONPATH"] == f"{packages}:/a"
    shutil.rmtree(packages)  # As in a build of the runtime alone.
    assert cann_variables("whole/bin/set_env.sh", env={"PYTHONPATH": "/a"})["PYTHONPATH"] == "/a"


def test_a_place_that_cannot_serve_is_named_and_changes_nothing(unpacked):
    shutil.copy(unpacked / "bin/set_env.sh", ".")
    shutil.copytree(unpacked, "a:b")
    for script, cause in [("./set_env.sh", "was not found"), ("a:b/bin/set_env.sh", "':'")]:
        printed = run("bash", "-c", 'source "$0" || echo "failed$ASCEND_HOME_PATH"', script)
        assert cause in printed
        assert printed.endswith("\nfailed\n")
