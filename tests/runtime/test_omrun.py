import json
import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.models import assert_outputs, compile_model, onnx_model, random
from support.programs import BIN, omrun

X = random(2, 3)
IDS = np.array([2, -3])


@pytest.fixture
def model():
    text = """(float[N,3] x, int64[K] ids) => (y, total) {
        [pick] y = Gather<axis=1>(x, ids)
        ["a \\"sum\\""] total = ReduceSum<keepdims=0>(x)
    }"""
    compile_model(onnx_model(text))
    np.savez("x.npz", x=X, ids=IDS)


def check_outputs():
    with np.load("y.npz") as outputs:
        assert list(outputs) == ["y", "total"]
        assert_outputs(outputs.values(), [X[:, IDS], X.sum()])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "x", [X, np.asfortranarray(X), X.astype(">f4")], ids=["plain", "fortran", "big_endian"]
)
def test_reads_what_numpy_saves(model, save, x):
    save("x.npz", ids=IDS, x=x)
    assert "y: float32[2, 2] = " in omrun("model.om", "--inputs=x.npz", "--outputs=y.npz")
    check_outputs()


def test_reads_single_arrays(model):
    np.save("a=b.npy", X)
    np.savez("ids.npz", ids=IDS)
    omrun("--input", "x=a=b.npy", "model.om", "--inputs=ids.npz", "--outputs=y.npz", "--threads=1")
    check_outputs()


def test_every_type_and_awkward_name_survives():
    types = {"bool": "?", "float16": "f2", "double": "f8"} | {
        f"{u}int{n}": f"{u}int{n}" for u in ["", "u"] for n in [8, 16, 32, 64]
    }
    inputs = ", ".join(f'{name}[N] "图/{name}"' for name in types)
    outputs = ", ".join(f'"出:{name}"' for name in types)
    nodes = "\n".join(f'"出:{name}" = Identity("图/{name}")' for name in types)
    compile_model(onnx_model(f"({inputs}) => ({outputs}) {{ {nodes} }}"))
    arrays = {
        f"图/{name}": np.arange(i).astype(dtype) for i, (name, dtype) in enumerate(types.items())
    }
    np.savez_compressed("x.npz", **arrays)
    omrun("model.om", "--inputs=x.npz", "--outputs=y.npz")
    with np.load("y.npz") as written:
        assert_outputs([written[f"出:{name}"] for name in types], arrays.values())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (
            {"x": X, "idz": IDS},
            "no input 'idz'; expected 'x' float32[N, 3], 'ids' int64[K]; did you mean 'ids'?",
        ),
        ({"x": X}, "input 'ids' is missing; expected 'x' float32[N, 3], 'ids' int64[K]"),
        (
            {"x": X.astype("f8"), "ids": IDS},
            "input 'x': expected float32[N, 3], but got float64[2, 3]",
        ),
        ({"x": X.T, "ids": IDS}, "input 'x': expected float32[N, 3], but got float32[3, 2]"),
        ({"x": X[0], "ids": IDS}, "but got float32[3]"),
        ({"x": X, "ids": [3]}, "node 'pick': index 3 is out of range for an axis of size 3"),
        ({"x": ["text"]}, "cannot read 'x.npz/x.npy': the element type '<U4' is not supported"),
    ],
)
def test_wrong_input_is_refused_and_earlier_output_kept(model, arrays, message):
    np.savez("x.npz", **arrays)
    Path("y.npz").write_text("earlier")
    assert message in omrun("model.om", "--inputs=x.npz", "--outputs=y.npz", status=255)
    assert Path("y.npz").read_text() == "earlier"


def test_wrong_command_lines_are_explained(model):
    np.save("x.npy", X)
    for flags, message in [
        (["--inputs=x.npy"], "--input=NAME=FILE"),
        (["--input=x=x.npz"], "--inputs=FILE"),
        (["--input=x.npy"], "--input=NAME=FILE.npy"),
        (["--inputs=absent.npz"], "absent.npz"),
        (["--inputs=x.npz", "--input=x=x.npy"], "given twice"),
        (["--thread=2"], "did you mean '--threads'?"),
        (["--threads=-1"], "expected 1 to 1024"),
        (["--device=gpu"], "unknown device 'gpu'; use 'cpu' or 'cuda'"),
        (["--inputs=x.npz", "--memory_limit=8"], "the limit is 8"),
    ]:
        assert message in omrun("model.om", *flags, status=255)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_damaged_archive_is_refused(model, save):
    save("x.npz", x=random(200, 3), ids=IDS)
    whole = Path("x.npz").read_bytes()
    for damaged in [whole[:-30], whole[:500] + b"junk" + whole[504:], whole[:100] + whole[200:]]:
        Path("x.npz").write_bytes(damaged)
        assert "truncated or damaged" in omrun("model.om", "--inputs=x.npz", status=255)


def test_zip64_sizes_are_read(model, monkeypatch):
    monkeypatch.setattr("zipfile.ZIP64_LIMIT", 0)
    np.savez("x.npz", x=X, ids=IDS)
    assert b"PK\x06\x06" in Path("x.npz").read_bytes()
    omrun("model.om", "--inputs=x.npz", "--outputs=y.npz")
    check_outputs()


def test_outputs_may_go_to_a_pipe(model):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        omrun("model.om", "--inputs=x.npz", "--outputs=pipe")
        Path("y.npz").write_bytes(reader.read())
    check_outputs()
    assert Path("pipe").is_fifo()


def test_files_are_written_when_nobody_reads_what_is_printed():
    name = "y" * 10_000  # More than a stream's buffer, so that it is written at once.
    compile_model(onnx_model(f"(float[2,3] x) => ({name}) {{ {name} = Neg(x) }}"))
    np.savez("x.npz", x=X)
    reader, writer = os.pipe()
    os.close(reader)
    flags = ["model.om", "--inputs=x.npz", "--outputs=y.npz", "--trace=t.json"]
    with open(writer, "wb") as pipe:
        subprocess.run([BIN / "omrun", *flags], stdout=pipe, check=True)
    with np.load("y.npz") as outputs:
        assert_outputs(outputs.values(), [-X])
    assert json.loads(Path("t.json").read_text())["traceEvents"]


def test_info_needs_no_inputs(model):
    assert "input  x: float32[N, 3]\n" in omrun("model.om", "--info")


def test_bench_profile_and_trace(model):
    printed = omrun(
        "model.om", "--inputs=x.npz", "--bench", "--profile", "--trace=t.json", "--seconds=0"
    )
    assert "median" in printed
    assert "GFLOP/s" in printed
    assert any("Gather" in line and "pick" in line for line in printed.splitlines())
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    assert {event["name"]: event["args"]["nodes"] for event in events} == {
        "Gather": ["pick"],
        "Reduce": ['a "sum"'],
    }


def test_the_summary_comes_last(model):
    printed = omrun("model.om", "--bench", "--profile", "--seconds=0")
    assert printed.startswith("made up x: float32[1, 3] = ")
    assert "GFLOP/s" in printed
    assert printed.splitlines()[-1].startswith("median")


@pytest.mark.parametrize(
    ("text", "flags", "made_up"),
    [
        ("(float16[N,3,H,W] x) => (y) { y = Neg(x) }", [], ["float16[1, 3, 128, 128]"]),
        ("(bool[N,L] x) => (y) { y = Not(x) }", ["--input_shape=x:2~4,1~9"], ["bool[2, 9]"]),
        (
            "(float[N,3] x) => (y) { y = Neg(x) }",
            ["--input_shape=x:-1,3", "--dynamic_batch_size=4,8"],
            ["float32[4, 3]"],
        ),
        (
            "(float[1,1,H,W] x) => (y) { y = SpaceToDepth<blocksize=7>(x) }",
            [],
            ["float32[1, 1, 224, 224]"],
        ),
        (
            """(int64[N,L] x, int64[N,P] past, int64[N,T] mask) => (y) {
                all = Concat<axis=1>(past, x)
                y = Div(all, mask)
            }""",
            [],
            ["int64[1, 128]", "int64[1, 0]", "int64[1, 128]"],
        ),
        (
            "(float[N,C,H,W] x, float[8,3,3,3] w) => (y) { y = Conv(x, w) }",
            [],
            ["float32[1, 3, 128, 128]", "float32[8, 3, 3, 3]"],
        ),
        (
            "(float[N,1,T] x, float[1,1,400] w) => (y) { y = Conv(x, w) }",
            [],
            ["float32[1, 1, 16000]", "float32[1, 1, 400]"],
        ),
        (
            """(float[H,W,1,1] x) => (y) {
                image = Transpose<perm=[2,3,0,1]>(x)
                y = SpaceToDepth<blocksize=2>(image)
            }""",
            [],
            ["float32[128, 128, 1, 1]"],
        ),
    ],
)
def test_inputs_are_made_up_for_timing(text, flags, made_up):
    compile_model(onnx_model(text), *flags)
    printed = omrun("model.om", "--bench", "--seconds=0")
    assert re.findall(r"made up \w+: (.*\])", printed) == made_up


def test_made_up_inputs_give_no_file_and_take_the_blame():
    compile_model(onnx_model("(float[1] x, int64[1] i) => (y) { y = Gather(x, i) }"))
    assert "'x' is missing" in omrun("model.om", "--bench", "--outputs=y.npz", status=255)
    assert "give real ones with --inputs" in omrun("model.om", "--profile", status=255)


def test_info_leaves_out_a_long_formula():
    parts = ", ".join(f"x{i}" for i in range(9))
    inputs = ", ".join(f"float[N,length_of_part_{i}] x{i}" for i in range(9))
    model = compile_model(onnx_model(f"({inputs}) => (y) {{ y = Concat<axis=1>({parts}) }}"))
    assert "length_of_part_8" in model.outputs[0].dim_names[1]
    assert "output y: float32[N, ?]\n" in omrun("model.om", "--info")
