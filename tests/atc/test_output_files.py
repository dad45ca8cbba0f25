"""No output replaces an input or another output, and a replaced file keeps its permissions."""

import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from ge import offline_compile
from ge.ge_global import GeApi
from ge.graph import Graph, Tensor
from ge.rt2 import Model
from ge.session import Session
from support.models import onnx_model, random
from support.programs import BIN, atc, omrun, run, write

CLASH = "is the same file as"
BUILD = ("--model=m.onnx", "--output=m")
X = random(1, 3, 2, 2)
ACL = "system.posix_acl_access"


@pytest.fixture(autouse=True)
def job(isolated):
    """No output needs the tensor in spare.json."""
    text = "(float[1,3,2,2] x) => (y) { y = Mul(x, w) }"
    model = onnx_model(text, {"w": X, "spare": X})
    for tensor, location in zip(model.graph.initializer, ["w.data", "spare.json"], strict=True):
        onnx.external_data_helper.set_external_data(tensor, location)
    onnx.save(model, "m.onnx")
    np.savez("x.npz", x=X)
    np.save("x.npy", X)
    write("aipp.cfg", "aipp_op { input_format: RGB888_U8 }")
    write("empty.json", "")
    write("passes/fuse.py", "import _helper")
    write("passes/_helper.py", "FACTOR = 2")


def contents():
    files = (path for path in Path().rglob("*") if path.is_file() and path.parts[0] != ".cache")
    return {path: path.read_bytes() for path in files}


def assert_refused(program, *flags, **options):
    before = contents()
    assert CLASH in program(*flags, status=255, **options)
    assert contents() == before


@pytest.mark.parametrize(
    "flags",
    [
        ["--export_onnx=m.onnx"],
        ["--export_onnx=w.data"],
        ["--export_onnx=w"],
        ["--report=spare.json"],
        ["--export_onnx=aipp.cfg", "--insert_op_conf=aipp.cfg"],
        ["--report=empty.json", "--keep_dtype=empty.json"],
        ["--report=empty.json", "--fusion_switch_file=empty.json"],
        ["--report=empty.json", "--op_library=empty.json"],
        ["--report=empty.json", "--cache_trust_key=empty.json"],
        ["--export_onnx=x.npz", "--verify=x.npz"],
        ["--export_onnx=passes/fuse.py", "--py_pass_path=passes"],
        ["--export_onnx=passes/_helper.py", "--py_pass_path=passes"],
        ["--export_onnx=./m.om"],
        ["--export_onnx=new/r.json", "--report=new/./r.json"],
        ["--report=fusion_result.json"],
        ["--mode=3", "--check_report=m.onnx"],
        ["--mode=3", "--check_report=w.data"],
        ["--mode=1", "--om=m.onnx", "--framework=5", "--json=m.onnx"],
        ["--mode=1", "--om=m.onnx", "--framework=5", "--json=w.data"],
    ],
    ids=" ".join,
)
def test_atc_refuses_a_clash(flags):
    assert_refused(atc, *BUILD, *flags)


@pytest.mark.parametrize(
    "spelling", ["soft", "hard", "here/m.onnx", "new/../m.onnx", "new/../here/passes/../soft"]
)
def test_any_spelling_of_a_path_is_the_same_file(spelling):
    Path("soft").symlink_to("m.onnx")
    Path("here").symlink_to(Path.cwd())
    os.link("m.onnx", "hard")
    assert_refused(atc, *BUILD, f"--export_onnx={spelling}")


def test_files_that_no_flag_names_are_outputs_too():
    write("fusion_result.json", "")
    assert_refused(atc, *BUILD, "--keep_dtype=fusion_result.json")
    dump = write("ge_proto_00000_PreRunBegin.txt", "")
    assert_refused(atc, *BUILD, f"--keep_dtype={dump}", env={"DUMP_GE_GRAPH": 1})
    Path("m.onnx").rename("m.om")
    assert_refused(run, BIN / "pyatc", "--model=m.om", "--output=m")


def test_a_list_of_single_ops_is_spared():
    tensor = {"shape": [2], "type": "float"}
    entry = {"op": "Relu", "name": "ops", "input_desc": [tensor], "output_desc": [tensor]}
    write("ops.om", json.dumps([entry]))
    assert_refused(atc, "--singleop=ops.om", "--output=.")
    assert_refused(atc, "--singleop=ops.om", "--output=out", "--export_onnx=out/ops.om")


def test_the_cache_is_spared():
    atc(*BUILD, "--py_pass_path=passes", "--cache_dir=store")
    (store,) = Path("store").glob("*.mdb")
    assert_refused(atc, *BUILD, f"--export_onnx={store}", "--cache_dir=store")


def test_an_om_and_its_inputs_are_spared():
    atc(*BUILD)
    assert_refused(atc, "--mode=1", "--om=m.om", "--json=m.om")
    for flags in ["--outputs=x.npz"], ["--trace=m.om"], ["--outputs=y", "--trace=./y"]:
        assert_refused(omrun, "m.om", "--inputs=x.npz", *flags)
    assert_refused(omrun, "m.om", "--input=x=x.npy", "--outputs=x.npy")
    omrun("m.om", "--inputs=x.npz", "--outputs=/dev/null", "--trace=/dev/null")


def test_the_python_api_spares_what_a_graph_came_from():
    graph = Graph.from_onnx("m.onnx")
    graph.save_to_air("g.om")
    loaded = Graph()
    loaded.load_from_air("g.om")
    loaded.save_to_air("g.om")
    GeApi.ge_initialize({"ge.exec.deviceId": "0"})
    session = Session()
    GeApi.ge_finalize()
    session.add_graph(0, graph, {"export_onnx": "w.data"})
    before = contents()
    offline_compile.build_initialize()
    try:
        for action in [
            lambda: graph.save_to_air("m.onnx"),
            lambda: session.run_graph(0, [Tensor(X)]),
            lambda: offline_compile.build_model(graph, {"export_onnx": "m.onnx"}),
            lambda: offline_compile.save_model("g", offline_compile.build_model(loaded)),
        ]:
            with pytest.raises(ValueError, match=CLASH):
                action()
    finally:
        offline_compile.build_finalize()
    assert contents() == before


def test_a_file_is_spared_for_its_place_and_not_for_an_inode_that_it_once_had():
    offline_compile.build_initialize()
    try:
        model = offline_compile.build_model(Graph.from_onnx("m.onnx"), {"report": "r.json"})
    finally:
        offline_compile.build_finalize()
    os.rename("r.json", "out.om")  # As if a new file had got the inode of a deleted one.
    offline_compile.save_model("out", model)
    assert Model("out.om").inputs


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o440], ids=oct)
def test_a_replaced_file_keeps_its_mode(mode):
    write("m.om", "old").chmod(mode)
    write("private.json", "old").chmod(mode)
    Path("link.json").symlink_to("private.json")
    atc(*BUILD, "--report=link.json", "--export_onnx=new.onnx", umask=0o022)
    modes = [os.stat(name).st_mode & 0o777 for name in ["m.om", "link.json", "new.onnx"]]
    assert modes == [mode, mode, 0o644]
    assert Model("m.om").inputs[0].name == "x"
    assert Path("private.json").read_text() == "old"


def test_a_replaced_file_keeps_its_group():
    groups = {12345} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not groups:
        pytest.skip("this user has one group")
    os.chown(write("m.om", "old"), -1, min(groups))
    atc(*BUILD)
    assert os.stat("m.om").st_gid == min(groups)


def test_a_replaced_file_keeps_its_acl_and_gains_none():
    # Linux's form: the owner, user 12345, the group, the mask and the others.
    entries = [(1, 6, -1), (2, 4, 12345), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)
    write("plain.onnx", "old").chmod(0o640)
    try:
        os.setxattr(write("m.om", "old"), ACL, acl)
    except OSError:
        pytest.skip("this file system has no ACLs")
    atc(*BUILD)
    assert os.getxattr("m.om", ACL) == acl
    os.setxattr(".", "system.posix_acl_default", acl)
    atc(*BUILD, "--export_onnx=plain.onnx")
    assert ACL not in os.listxattr("plain.onnx")


def test_a_link_to_standard_output_is_written_through():
    atc(*BUILD)
    Path("stdout").symlink_to("/proc/self/fd/1")
    with write("log", "earlier\n").open("a") as log:
        subprocess.run(
            [BIN / "atc", "--mode=1", "--om=m.om", "--json=stdout"], stdout=log, check=True
        )
    assert Path("stdout").is_symlink()
    assert Path("log").read_text().startswith("earlier\n")
    assert '"weight_bytes"' in Path("log").read_text()


def test_nothing_is_printed_into_a_file_when_standard_output_is_closed():
    logging = {"env": {"ASCEND_SLOG_PRINT_TO_STDOUT": 1}}
    atc("--model=m.onnx", "--output=open")
    run("sh", "-c", '"$@" >&-', "sh", BIN / "atc", *BUILD, "--log=info", **logging)
    assert Path("m.om").read_bytes() == Path("open.om").read_bytes()
