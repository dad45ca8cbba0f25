"""Each way of starting a compile, and what happens when Python cannot be started."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ge
import numpy as np
import pytest
from ge import offline_compile as oc
from ge.es import GraphBuilder
from ge.ge_global import GeApi
from ge.graph import DataType, Graph, Tensor
from ge.passes import FusionBasePass, PassStage, get_registered_passes, register_fusion_pass
from ge.rt2 import Model
from ge.session import Session
from support.plugins import announced, announcing_pass, pass_file
from support.programs import BIN, run, write

COMPILE = ["--model=model.onnx", "--output=model"]
LIBRARIES = Path(ge.__path__[0], "lib")
NEGATION = "graph(x: float32[N]) { y = Neg(x) return y }"
SCALING_PASS = """
    import _factor

    @register_fusion_pass(name="Scale", stage=PassStage.AFTER_INFER_SHAPE)
    class Scale(PatternFusionPass):
        @pattern
        def negation(self, inputs):
            return Neg(inputs[0])

        def replacement(self, inputs):
            return inputs[0] * _factor.VALUE
    """


@pytest.fixture
def offline():
    oc.build_initialize({"ge.socVersion": "Generic"})
    yield
    oc.build_finalize()


@pytest.fixture
def session():
    assert GeApi().ge_initialize({"ge.exec.deviceId": "0", "ge.graphRunMode": "0"}) == 0
    yield Session()
    assert GeApi.ge_finalize() == 0


def value_at_one(path):
    return Model(path).run({"x": np.ones(1, np.float32)})[0].item()


@pytest.mark.parametrize("program", [[BIN / "pyatc"], [sys.executable, "-m", "ge.pyatc"]])
def test_pyatc_does_what_atc_does(build, program):
    flag = f"--py_pass_path={announcing_pass('a.py', 'a')}"
    build(flag, "--cache_mode=off")
    expected = Path("model.om").read_bytes()
    Path("model.om").unlink()
    assert announced(run(*program, *COMPILE, flag)) == ["a"]
    assert Path("model.om").read_bytes() == expected
    assert "E10001" in run(*program, "--no_such_flag", status=255)


def test_atc_and_pyatc_order_a_set_alike(build):
    write("a.py", "import os\nprint('ran', set('abcdefgh'), os.environ.get('PYTHONHASHSEED'))")
    options = {"env": {"PYTHONHASHSEED": "7"}}
    flags = ["--py_pass_path=a.py", "--cache_mode=off"]
    assert announced(run(BIN / "pyatc", *COMPILE, *flags, **options)) == announced(
        build(*flags, **options)
    )


def test_a_program_calls_pyatc_with_passes_of_its_own(build):
    script = announcing_pass("program.py", "own")
    script.write_text(script.read_text() + f"import ge.pyatc\nge.pyatc.main(args={COMPILE})\n")
    assert announced(run(sys.executable, script)) == ["own"]


def test_offline_compile(offline):
    model = oc.build_model(Graph.from_text(NEGATION), {"input_format": "ND"})
    oc.save_model("out/negation", model)
    assert model.length == model.get_length() == Path("out/negation.om").stat().st_size
    assert value_at_one("out/negation.om") == -1
    graphs = [Graph.from_text(NEGATION.replace("Neg", name)) for name in ("Neg", "Abs")]
    bundle = oc.bundle_build_model([oc.GraphWithOptions(g) for g in graphs])
    oc.bundle_save_model("out/both", bundle)
    assert sorted(path.name for path in Path("out").iterdir()) == ["both.om", "negation.om"]
    assert bundle.length == Path("out/both.om").stat().st_size
    with pytest.raises(RuntimeError, match="save it with bundle_save_model"):
        oc.save_model("one", oc.bundle_build_model([oc.GraphWithOptions(graphs[0])]))


def test_mistakes_in_options_and_in_the_order_of_calls():
    with pytest.raises(RuntimeError, match="build_initialize first"):
        oc.build_model(Graph.from_text(NEGATION))
    with pytest.raises(RuntimeError, match="ge_initialize first"):
        Session()
    with pytest.raises(ValueError, match="did you mean 'input_shape'"):
        oc.build_initialize({"input_shap": "x:1"})
    with pytest.raises(TypeError):
        oc.build_initialize({"ge.exec.deviceId": 0})
    with pytest.raises(ValueError, match="at least one option"):
        GeApi.ge_initialize({})


def test_each_compile_makes_a_fresh_instance_and_build_options_win(offline):
    seen = []

    @register_fusion_pass(name="Own", stage=PassStage.BEFORE_INFER_SHAPE)
    class Own(FusionBasePass):
        runs = 0

        def run(self, graph, context):
            self.runs += 1
            seen.append((self.runs, context.get_option_value("ge.socVersion")))

    oc.build_model(Graph.from_text(NEGATION))
    oc.build_model(Graph.from_text(NEGATION), {"soc_version": "Other"})
    assert seen == [(1, "Generic"), (1, "Other")]


def test_plugins_and_their_helpers_are_reloaded(offline, monkeypatch):
    monkeypatch.setenv("ASCEND_GE_PY_PASS_PATH", str(pass_file("plugins/scale.py", SCALING_PASS)))
    path_before = list(sys.path)
    for factor in (2, 3):
        write("plugins/_factor.py", f"VALUE = {factor}")
        oc.save_model("model", oc.build_model(Graph.from_text(NEGATION)))
        assert value_at_one("model.om") == factor
        assert (get_registered_passes(), sys.path) == ([], path_before)


def test_a_failed_import_leaves_nothing_registered(offline):
    source = announcing_pass("a.py", "a").read_text()
    write("a.py", source + "raise KeyError('late')")
    with pytest.raises(RuntimeError, match="KeyError: 'late'"):
        oc.build_model(Graph.from_text(NEGATION), {"py_pass_path": "a.py"})
    assert get_registered_passes() == []
    write("a.py", source)
    oc.build_model(Graph.from_text(NEGATION), {"py_pass_path": "a.py"})


def test_threads_compile_with_one_plugin(offline):
    options = {"py_pass_path": str(pass_file("plugins/scale.py", SCALING_PASS))}
    write("plugins/_factor.py", "VALUE = 5")

    def compile_and_run(index):
        oc.save_model(f"model{index}", oc.build_model(Graph.from_text(NEGATION), options))
        return value_at_one(f"model{index}.om")

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(compile_and_run, range(16))) == [5] * 16


def test_a_session_runs_passes_and_then_the_graph(session):
    options = {"py_pass_path": str(pass_file("plugins/scale.py", SCALING_PASS))}
    write("plugins/_factor.py", "VALUE = 4")
    assert session.add_graph(1, Graph.from_text(NEGATION), options) == 0
    assert session.run_graph(1, [Tensor([1, 2], shape=[2])])[0].data == [4, 8]
    assert session.run_graph_with_stream_async(1, 0, [Tensor([3], shape=[1])])[0].data == [12]
    with pytest.raises(RuntimeError, match="float32"):
        session.run_graph(1, [Tensor(np.int8([1]))])
    with pytest.raises(RuntimeError, match="already has"):
        session.add_graph(1, Graph())
    session.remove_graph(1)
    with pytest.raises(RuntimeError, match="no graph 1"):
        session.run_graph(1, [])


def test_an_input_without_a_shape_takes_the_type_of_what_is_fed(session):
    builder = GraphBuilder()
    session.add_graph(0, builder.build_and_reset([builder.create_input(0) + 1]))
    assert session.run_graph(0, [Tensor([1, 2], shape=[2])])[0].data == [2, 3]
    assert session.run_graph(0, [Tensor([7], None, DataType.DT_INT32, shape=[1, 1])])[0].data == [
        [8]
    ]


@pytest.mark.parametrize("program", ["atc", "pyatc"])
def test_ctrl_c_stops_a_pass(build, program):
    write("slow.py", "import signal, time\nprint('ran', flush=True)\ntime.sleep(60)")
    command = [BIN / program, *COMPILE, "--py_pass_path=slow.py"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.stdout.readline() not in (b"ran\n", b""):
            pass
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == -signal.SIGINT


class TestFindingPython:
    @pytest.fixture
    def lone_atc(self, build):
        """A copy of atc with no Python beside it, or anywhere else that it looks."""
        write("a.py", "import sys\nprint('ran', sys.prefix)")
        program = Path(shutil.copy(BIN / "atc", ".")).absolute()
        empty = {"PATH": "/absent", "VIRTUAL_ENV": ""}
        command = [program, *COMPILE, "--py_pass_path=a.py"]
        return lambda status=0, **env: run(*command, env=empty | env, status=status)

    @staticmethod
    def python_that_claims(version, library):
        fields = ["", sys.executable, version, version.replace(".", ""), library]
        script = write("fake/python3", f"#!{sys.executable}\nprint(*{fields}, sep='\\0', end='')")
        script.chmod(0o755)
        return script

    def test_each_place_that_is_searched(self, lone_atc):
        assert announced(lone_atc(VIRTUAL_ENV=sys.prefix)) == [sys.prefix]
        assert announced(lone_atc(PATH=BIN)) == [sys.prefix]
        assert announced(lone_atc(ATC_PYTHON=sys.executable)) == [sys.prefix]

    def test_a_wrapper_script(self, lone_atc):
        shim = write("shims/python", f'#!/bin/sh\necho hello\nexec "{sys.executable}" "$@"')
        shim.chmod(0o755)
        assert announced(lone_atc(PATH=shim.parent)) == [sys.prefix]

    def test_none(self, lone_atc):
        assert "apt-get install python3" in lone_atc(255)
        assert "ATC_PYTHON is '/absent'" in lone_atc(255, ATC_PYTHON="/absent")
        assert "not a working Python 3" in lone_atc(255, ATC_PYTHON=shutil.which("true"))

    def test_one_whose_abi_has_no_bridge(self, lone_atc):
        printed = lone_atc(255, ATC_PYTHON=self.python_that_claims("3.99", os.devnull))
        assert "has no bridge" in printed
        assert "python3.99 -m pip install omkit" in printed

    def test_one_without_a_shared_library(self, lone_atc):
        version = "{}.{}".format(*sys.version_info)
        printed = lone_atc(255, ATC_PYTHON=self.python_that_claims(version, "/absent.so"))
        assert f"apt-get install libpython{version}" in printed
        assert "pyatc" in printed

    def test_a_bridge_of_another_version(self, lone_atc):
        (bridge,) = LIBRARIES.parent.glob(f"_bridge.{sys.implementation.cache_tag}-*.so")
        shutil.copytree(LIBRARIES, "ge/lib", symlinks=True)
        write("old.c", "const unsigned kGeBridgeTable = 999;")
        run("cc", "-shared", "-o", f"ge/{bridge.name}", "old.c")
        runtime = Path("ge/lib/librt2.so").absolute()  # The bridge is sought from its folder.
        printed = lone_atc(255, ATC_PYTHON=sys.executable, LD_PRELOAD=runtime)
        assert "version 999 of the Python bridge" in printed
