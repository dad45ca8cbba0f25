"""ACL programs, built against an installed runtime."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from ge import offline_compile as oc
from ge.graph import Graph
from support.deployment import affine_model, in_cann
from support.models import compile_model, onnx_model, random, save
from support.programs import ROOT, omrun, run, write

SCENARIOS = {
    "synchronous": ["2,3"],
    "asynchronous": ["2,3"],
    "mistakes": ["2,3"],
    "forking": ["2,3"],
    "metadata": ["2,3"],
    "other_loads": ["2,3"],
    "descriptions": ["2,3"],
    "events": ["2,3"],
    "timeouts": ["2,3"],
    "memory": ["2,3"],
    "early_free": ["2,3"],
    "dims_ahead": ["N,3"],
    "open_shapes": ["N,3"],
    "ranged_shapes": ["N,3", "--input_shape=x:1~10,3"],
    "batch_gears": ["N,3", "--input_shape=x:-1,3", "--dynamic_batch_size=1,8,4"],
    "image_gears": ["1,2,H,W", "--input_shape=x:1,2,-1,-1", "--dynamic_image_size=2,3;4,5"],
    "dims_gears": [
        "A,2,B",
        "--input_shape=x:-1,2,-1",
        "--input_format=ND",
        "--dynamic_dims=1,3;2,5",
    ],
}


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_acl_program(acl_client, scenario):
    dims, *flags = SCENARIOS[scenario]
    compile_model(affine_model(dims), *flags)
    assert run(acl_client, scenario, "model.om") == f"{scenario} passed\n"


def test_an_nv12_images_gears_are_its_height_and_width(acl_client):
    config = write("aipp.cfg", "aipp_op { input_format: YUV420SP_U8 }")
    flags = ["--input_shape=x:1,3,-1,-1", "--dynamic_image_size=2,4;4,4"]
    compile_model(affine_model("1,3,H,W"), f"--insert_op_conf={config}", *flags)
    assert run(acl_client, "nv12_gears", "model.om") == "nv12_gears passed\n"


def save_pair():
    graphs = []
    for model in [affine_model("2,3"), onnx_model("(float[2,3] x) => (y) { y = Neg(x) }")]:
        graphs.append(oc.GraphWithOptions(Graph.from_onnx(save(model))))
    oc.build_initialize()
    try:
        bundle = oc.bundle_build_model(graphs)
    finally:
        oc.build_finalize()
    oc.bundle_save_model("pair", bundle)


def test_a_bundle(acl_client):
    save_pair()
    compile_model(affine_model("2,3"))
    assert run(acl_client, "bundle", "model.om") == "bundle passed\n"
    assert "it is a bundle of models" in omrun("pair.om", "--info", status=255)


@pytest.fixture(scope="module")
def tool(prefix, tmp_path_factory):
    """Built as the usual benchmark tools are, and run with no environment."""
    program = tmp_path_factory.mktemp("tool") / "acl_tool"
    command = """c++ -std=c++11 "$1" -o "$2" -I"$DDK_PATH/runtime/include" -L"$NPU_HOST_LIB" \\
        -lascendcl -lacl_dvpp -Wl,-rpath,"$NPU_HOST_LIB" """
    in_cann(
        prefix / "bin/set_env.sh", command, ROOT / "tests/runtime/programs/acl_tool.cc", program
    )
    return program


def infer(tool, mode, *arrays, **options):
    files = [f"{index}.bin" for index in range(len(arrays))]
    for array, file in zip(arrays, files, strict=True):
        array.tofile(file)
    return run(tool, "model.om", mode, *files, **options).splitlines()


PICKING = "(float[5] x, int64[2] at) => (y) { [pick] y = Gather(x, at) }"


@pytest.mark.parametrize(("mode", "stream"), [("sync", 0), ("async", 2)])
def test_the_exception_hook_is_told_of_the_node_and_the_tensors(tool, mode, stream):
    compile_model(onnx_model(PICKING))
    x = random(5)
    assert not any("fault" in line for line in infer(tool, mode, x, np.int64([4, 1])))
    assert np.fromfile("output_0.bin", np.float32).tolist() == x[[4, 1]].tolist()

    *lines, error = infer(tool, mode, x, np.int64([4, 9]), status=1)
    assert lines[-4:] == [
        f"fault 100017 of 'pick' on device 0, stream {stream}",
        "fault_input_0.bin: data [5]",
        "fault_input_1.bin: indices [2]",
        "fault_output_0.bin: y [2]",
    ]
    assert re.fullmatch(r"\[ERROR\] \S*acl_tool.cc:\d+ Check: 100017: node 'pick': .*9.*", error)
    assert np.fromfile("fault_input_1.bin", np.int64).tolist() == [4, 9]


def test_the_hook_gets_a_dense_copy_of_what_the_op_reads_through_a_view(tool):
    text = """(float[3,6] x, int64[2] at) => (y) {
        part = Slice(x, start, end, axis, step)  [pick] y = Gather(part, at) }"""
    bounds = {"start": [5], "end": [0], "axis": [1], "step": [-2]}
    compile_model(onnx_model(text, {name: np.int64(value) for name, value in bounds.items()}))
    x = random(3, 6)
    assert "fault_input_0.bin: data [3, 3]" in infer(tool, "sync", x, np.int64([0, 3]), status=1)
    assert np.fromfile("fault_input_0.bin", np.float32).tolist() == x[:, 5:0:-2].ravel().tolist()


def test_the_hook_gets_the_models_tensors_if_no_op_failed(tool):
    compile_model(onnx_model("(float[5] x, int64[1] size) => (y) { [fit] y = Reshape(x, size) }"))
    lines = infer(tool, "sync", random(5), np.int64([4]), status=1)
    assert lines[-4:-1] == [
        "fault_input_0.bin: x [5]",
        "fault_input_1.bin: size [1]",
        "fault_output_0.bin: fit:0:y [0]",
    ]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_dims_that_depend_on_values_are_there_when_the_call_returns(tool, mode):
    compile_model(onnx_model("(float[5] x) => (y) { [find] y = NonZero(x) }"))
    assert infer(tool, mode, np.float32([0, 3, 0, 1, 2]))[-1] == "output_0.bin: [1, 3]"
    assert np.fromfile("output_0.bin", np.int64).tolist() == [1, 3, 4]


@pytest.mark.parametrize(("layout", "number"), [("", 0), ("NCHW", 0), ("NHWC", 1), ("ND", 2)])
def test_the_format_is_that_of_the_flag(tool, layout, number):
    compile_model(affine_model("2,3"), *[f"--input_format={layout}"] * bool(layout))
    assert infer(tool, "sync", random(2, 3))[:2] == [
        f"input x: format {number}, 24 bytes, [2, 3], stored as [2, 3]",
        f"output shift:0:y: format {number}, 24 bytes, [2, 3]",
    ]


@pytest.mark.parametrize(
    ("pixels", "described"),
    [
        ("YUV420SP_U8", "36 bytes, [1, 4, 6, 3], stored as [1, 6, 6, 1]"),
        ("RGB888_U8", "72 bytes, [1, 4, 6, 3], stored as [1, 4, 6, 3]"),
    ],
)
def test_an_image_has_its_own_dims(tool, pixels, described):
    config = write("aipp.cfg", f"aipp_op {{ input_format: {pixels} }}")
    compile_model(affine_model("1,3,4,6"), f"--insert_op_conf={config}")
    assert infer(tool, "sync", np.full(72, 5, np.uint8))[0] == f"input x: format 1, {described}"
    assert np.fromfile("output_0.bin", np.float32).tolist() == [11] * 72


def test_long_names_that_begin_alike_get_aliases(tool):
    a, b, fits = "x" * 127 + "a", "x" * 127 + "b", "x" * 127
    inputs = ", ".join(f"float[1] {name}" for name in [a, b, fits, "acl_alias_0"])
    text = f"({inputs}) => (y{a}) {{ [add] y{a} = Sum({a}, {b}, {fits}, acl_alias_0) }}"
    compile_model(onnx_model(text))
    lines = infer(tool, "sync", *[random(1)] * 4)
    assert [line.split(": ")[0] for line in lines[:4]] == [
        f"input acl_alias_1 for {a}",
        f"input acl_alias_2 for {b}",
        f"input {fits}",
        "input acl_alias_0",
    ]
    assert re.match(rf"output acl_alias_3 for \S+:0:y{a}: ", lines[4])


def test_the_log_follows_canns_variables(tool):
    compile_model(affine_model("2,3"))

    def logged(redirection, **variables):
        command = f'"$0" model.om sync absent.bin {redirection}'
        return re.findall(r"\[([A-Z]+)\]", run("sh", "-c", command, tool, env=variables, status=1))

    assert logged(">/dev/null") == ["ERROR"]
    assert logged(">/dev/null", ASCEND_GLOBAL_LOG_LEVEL=1) == ["INFO", "ERROR"]
    assert logged("", ASCEND_GLOBAL_LOG_LEVEL=4) == []
    assert logged("2>/dev/null", ASCEND_SLOG_PRINT_TO_STDOUT=1) == ["ERROR"]


def test_the_manual_runs_as_written(prefix):
    page = (ROOT / "docs/acl.md").read_text()
    compile_model(affine_model("2,3"))
    Path("omkit-runtime").symlink_to(prefix)
    shutil.copy(ROOT / "docs/examples/deployment/infer.c", ".")
    commands = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1]
    assert run("bash", "-ec", commands) == "shift:0:y begins with 3\n"
