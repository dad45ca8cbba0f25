"""When ge.onnxruntime compiles, and what it keeps."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from ge import _bridge, _stand_in
from ge.onnxruntime import InferenceSession, SessionOptions
from ge.onnxruntime.capi import onnxruntime_pybind11_state as errors
from support.models import onnx_model, random, save
from support.programs import BIN, run, write

FOLDER = Path(f".cache/atc/sessions-{os.geteuid()}")


@pytest.fixture
def compiles(monkeypatch):
    """Gains an item for each process that is started."""
    started, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda *a, **k: started.append(a) or run(*a, **k))
    return started


def adding(number, size=1):
    weights = {"w": np.full(size, number, np.float32)}
    return onnx_model("(float[1] x) => (y) { [add] y = Add(x, w) }", weights)


def answer(source="model.onnx", flags=()):
    session = InferenceSession(source, atc_flags=flags)
    return session.run(None, {"x": np.ones(1, np.float32)})[0][0] - 1


def oms():
    return set(FOLDER.glob("*.om"))


def test_a_model_is_found_by_its_content(compiles):
    path = save(adding(2))
    assert answer() == answer(shutil.copy(path, "copy.onnx")) == answer(path.read_bytes()) == 2
    assert len(compiles) == 1
    times = path.stat()
    os.utime(save(adding(3)), ns=(times.st_atime_ns, times.st_mtime_ns))
    assert answer() == 3
    assert sorted(os.listdir()) == [".cache", "copy.onnx", "model.onnx"]


def test_external_data_is_part_of_the_content(compiles):
    onnx.save(adding(2), "model.onnx", save_as_external_data=True, location="w", size_threshold=0)
    assert answer() == answer() == 2
    Path("w").write_bytes(np.float32(5).tobytes())
    assert (answer(), len(compiles)) == (5, 2)
    Path("w").unlink()
    with pytest.raises(errors.Fail, match="/w'"):
        answer()
    with pytest.raises(errors.InvalidArgument, match="external data"):
        answer(Path("model.onnx").read_bytes())


@pytest.mark.parametrize("as_bytes", [False, True])
def test_an_entry_names_the_folder_of_external_data(as_bytes):
    onnx.save(adding(2), "model.onnx", save_as_external_data=True, location="w", size_threshold=0)
    source = Path("model.onnx").read_bytes() if as_bytes else "model.onnx"
    options = SessionOptions()
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", "data")
    Path("data").mkdir()
    for number in (5, 7):
        Path("data/w").write_bytes(np.float32(number).tobytes())
        assert InferenceSession(source, options).run(None, {"x": [0.0]})[0][0] == number
    Path("data/w").unlink()
    Path("data/w").symlink_to("../w")
    with pytest.raises(errors.Fail, match="no file inside"):
        InferenceSession(source, options)


def test_a_later_compile_never_takes_other_weights():
    model = adding(2)
    model.graph.input[0].type.tensor_type.ClearField("shape")
    onnx.save(model, "model.onnx", save_as_external_data=True, location="w", size_threshold=0)
    session = InferenceSession("model.onnx")
    assert session.run(None, {"x": [1.0]})[0].tolist() == [3]
    Path("w").write_bytes(np.float32(5).tobytes())
    assert session.run(None, {"x": [2.0]})[0].tolist() == [4]
    with pytest.raises(errors.Fail, match="/w' has changed"):
        session.run(None, {"x": [[1.0]]})


def test_verify_speaks_at_each_start(capsys):
    save(adding(2))
    for _ in range(2):
        answer(flags=["--verify"])
        assert "Verified" in capsys.readouterr().err


def test_atc_counts_and_clears_the_oms():
    answer(save(adding(2)))
    assert "Sessions' OMs:  1," in run(BIN / "atc", "cache", "stats")
    run(BIN / "atc", "cache", "clear")
    assert not oms()


def test_an_om_is_private_in_an_open_folder():
    FOLDER.mkdir(0o755, parents=True)
    answer(save(adding(2)))
    assert [om.stat().st_mode & 0o777 for om in oms()] == [0o600]


def test_a_link_in_the_folders_place_is_not_followed():
    kept = write("mine/kept.om", "")
    FOLDER.parent.mkdir(parents=True)
    FOLDER.symlink_to(Path("mine").absolute())
    with pytest.warns(UserWarning, match="is a link"):
        answer(save(adding(2)))
    run(BIN / "atc", "cache", "clear")
    assert list(Path("mine").iterdir()) == [Path(kept)]


def test_the_compiler_and_the_files_of_flags_are_part_of_the_key(compiles, monkeypatch):
    def compiled():
        answer(flags=["--keep_dtype=kept.txt"])
        return len(compiles)

    save(adding(2))
    write("kept.txt", "add")
    assert (compiled(), compiled()) == (1, 1)
    write("kept.txt", "# None.")
    assert compiled() == 2
    monkeypatch.setattr(_bridge, "source_digest", lambda: "of another release")
    assert compiled() == 3


PASS = """
from ge.es.all import Add
from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass
from pathlib import Path

@register_fusion_pass(name="Scale", stage=PassStage.BEFORE_INFER_SHAPE)
class Scale(PatternFusionPass):
    @pattern
    def add(self, inputs):
        return Add(inputs[0], inputs[1])

    def replacement(self, inputs):
        return inputs[0] - inputs[1] * -float(Path("factor.txt").read_text())
"""


@pytest.mark.parametrize("by_variable", [False, True])
def test_whatever_a_plug_in_reads_takes_effect(by_variable, compiles, monkeypatch):
    save(adding(2))
    assert answer() == 2
    flags = [f"--py_pass_path={write('scale.py', PASS)}"]
    if by_variable:
        monkeypatch.setenv("ASCEND_GE_PY_PASS_PATH", flags.pop().partition("=")[2])
    for factor, count in (3, 2), (3, 2), (4, 3), (4, 3), (3, 3):
        write("factor.txt", str(factor))
        assert (answer(flags=flags), len(compiles)) == (2 * factor, count)
    write("scale.py", PASS.replace("* -float", "* float"))
    assert (answer(flags=flags), answer(flags=flags), len(compiles)) == (-6, -6, 4)


def scaling_by(expression, imports):
    text = f"import {imports}" + PASS.replace('Path("factor.txt").read_text()', expression)
    return [f"--py_pass_path={write('scale.py', text)}"]


def test_a_plug_ins_modules_and_variables_count_as_atc_sees_them(compiles, monkeypatch):
    save(adding(2))
    flags = scaling_by("factors.FACTOR", "factors")
    write("late/factors.py", "import os; FACTOR = os.environ.get('FACTOR', 3)")
    Path("early").mkdir()
    monkeypatch.setenv("PYTHONPATH", "early:late")
    assert answer(flags=flags) == 6
    monkeypatch.setenv("PYTHONPATH", _stand_in.added_to(os.environ)["PYTHONPATH"])
    assert (answer(flags=flags), len(compiles)) == (6, 1)
    monkeypatch.setenv("FACTOR", "5")
    assert (answer(flags=flags), answer(flags=flags), len(compiles)) == (10, 10, 2)
    write("early/factors.py", "FACTOR = 7")
    assert answer(flags=flags) == 14


def test_a_compile_that_replays_the_plug_ins_leaves_a_receipt_too(compiles):
    save(adding(2))
    flags = scaling_by("Path('factor.txt').read_text()", "os")
    write("factor.txt", "3")
    answer(flags=flags)
    (receipt,) = FOLDER.glob("*.receipt")
    receipt.write_bytes(receipt.read_bytes()[:-9])
    assert (answer(flags=flags), answer(flags=flags), len(compiles)) == (6, 6, 2)
    write("factor.txt", "4")
    assert answer(flags=flags) == 8
    run(BIN / "atc", "cache", "clear")
    assert not list(FOLDER.glob("*.receipt"))


def test_a_plug_in_that_the_cache_cannot_follow_runs_at_each_start(compiles):
    save(adding(2))
    flags = scaling_by("3 + 0 * time.time()", "time")
    assert (answer(flags=flags), answer(flags=flags), len(compiles), oms()) == (6, 6, 2, set())


def test_a_flag_that_writes_a_file_always_does():
    save(adding(2))
    for _ in range(2):
        answer(flags=["--report=report.json"])
        Path("report.json").unlink()


def test_a_damaged_om_is_replaced(compiles):
    save(adding(2, size=1000))
    answer()
    (om,) = oms()
    om.write_bytes(om.read_bytes().replace(np.float32(2).tobytes(), np.float32(9).tobytes()))
    assert (answer(), answer(), len(compiles)) == (2, 2, 2)


def test_the_om_used_longest_ago_goes(compiles, monkeypatch):
    monkeypatch.setenv("ATC_CACHE_MAX_SIZE", "1M")
    first, second, third = (adding(n, size=100_000).SerializeToString() for n in (1, 2, 3))
    kept = InferenceSession(second)
    assert [answer(model) for model in (first, second, first, third, first)] == [1, 2, 1, 3, 1]
    assert (len(compiles), len(oms())) == (3, 2)
    assert kept.run(None, {"x": np.zeros(1, np.float32)})[0][-1] == 2

    before, weights = oms(), {"w": random(300_000)}
    with pytest.warns(UserWarning, match="ATC_CACHE_MAX_SIZE"):
        answer(save(onnx_model("(float[1] x) => (y) { y = Add(x, w) }", weights)))
    assert oms() == before


@pytest.mark.parametrize(("mode", "hits"), [("off", 0), ("readonly", 1), ("refresh", 0)])
def test_modes(mode, hits, compiles):
    assert answer(save(adding(2)), [f"--cache_mode={mode}"]) == 2
    assert len(oms()) == (mode == "refresh")
    answer()
    compiles.clear()
    assert (answer(flags=[f"--cache_mode={mode}"]), len(compiles)) == (2, 1 - hits)


def test_a_folder_that_cannot_be_used_costs_a_warning(compiles):
    save(adding(2))
    with pytest.warns(UserWarning, match="not cached"):
        assert answer(flags=["--cache_dir=model.onnx/cache"]) == 2
    answer()
    FOLDER.chmod(0o777)
    with pytest.warns(UserWarning, match="other users"):
        assert (answer(), len(compiles)) == (2, 3)


def test_processes_that_start_together_compile_once():
    program = """
import sys, numpy, ge.onnxruntime
sys.addaudithook(lambda event, _: event == "subprocess.Popen" and print("compiled"))
print(ge.onnxruntime.InferenceSession("model.onnx").run(None, {"x": [1.0]})[0][0])
"""
    save(adding(2))
    command = [sys.executable, "-c", program]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    said = [word for process in processes for word in process.communicate()[0].split()]
    assert sorted(said) == ["3.0", "3.0", "3.0", "compiled"]
    assert not list(FOLDER.glob("work-*"))
