"""What the runtime promises a vendor's driver, and the users of any."""

import os
import re
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest
from ge.ge_global import GeApi
from ge.graph import Graph, Tensor
from ge.session import Session
from support.deployment import BUILD, affine_model
from support.devices import traced_kernels
from support.drivers import compile_in, compile_with_code, run_python
from support.models import assert_outputs, compile_model, onnx_model, random, save
from support.npu import TESTNPU
from support.programs import BIN, ROOT, atc, omrun, run, write

EXAMPLE = ROOT / "docs/examples/driver"
ACME = f"--target={EXAMPLE}/acme.py"
RELU = "(float[4,256] x) => (y) { y = Relu(x) }"

PROBE = """
driver = ctypes.CDLL(os.path.abspath("libomkit_driver_acme.so"))
def number(name): return ctypes.c_long.in_dll(driver, name)
def fail(call, message): ctypes.c_char_p.in_dll(driver, f"{call}_failure").value = message
def load(): return Model("model.om", device="acme")
def check(runner, rows=4, seed=0):
    x = np.random.default_rng(seed).standard_normal((rows, 256), np.float32)
    np.testing.assert_array_equal(runner.run({"x": x})[0], np.maximum(x, 0))
"""


@pytest.fixture(scope="module")
def relu(tmp_path_factory):
    return compile_in(tmp_path_factory.mktemp("relu"), onnx_model(RELU), ACME)


@pytest.fixture(scope="module")
def geared(tmp_path_factory):
    gears = ["--input_shape=x:-1,256", "--dynamic_batch_size=1,4"]
    return compile_in(
        tmp_path_factory.mktemp("gears"), onnx_model(RELU.replace("4,", "N,")), ACME, *gears
    )


@pytest.fixture
def probe(prefix, relu, monkeypatch):
    """Builds the driver with these fields in its table, and runs a script beside it."""
    shutil.copy(relu, "model.om")
    monkeypatch.setenv("RT2_DRIVER_PATH", f"/absent:{Path.cwd()}")

    def probe(table="", script=None):
        flags = ["-shared", "-fPIC", f"-I{prefix}/include", f"-I{ROOT}", f"-DTABLE={table}"]
        run("cc", *flags, ROOT / "tests/devices/probe_driver.c", "-o", "libomkit_driver_acme.so")
        if script:
            run_python(PROBE + "if True:" + script)

    return probe


@pytest.mark.parametrize(
    ("field", "fault", "said"),
    [
        ("run", "raise(SIGSEGV)", "running part1 .*: its process crashed .Segmentation fault"),
        ("load", "exit(3)", "running part1 .*: its process exited with status 3"),
        ("run", "pause()", "running part1 .*: it was stopped after 3 s; .*timeout=SECONDS"),
        ("open", "abort()", "opening: its process crashed .Aborted"),
    ],
)
def test_verify_outlives_a_driver_that_crashes_or_hangs(prefix, relu, field, fault, said):
    source = (EXAMPLE / "acme.c").read_text()
    start = re.search(rf"\* {field.title()}\(.*{{", source)[0]
    write("faulty.c", source.replace(start, f"{start} {fault};"))
    headers = [f"-include{name}.h" for name in ("signal", "stdlib", "unistd")]
    flags = ["-shared", "-fPIC", f"-I{prefix}/include", *headers]
    run("cc", *flags, "faulty.c", "-o", "libomkit_driver_acme.so")
    write("model.om", "earlier")
    flags = [f"--model={relu.with_suffix('.onnx')}", "--output=model", ACME]
    atc(*flags[:1], "--output=cached", ACME)  # So that the timeout is for the driver alone.
    flags += ["--verify", "--target_option=timeout=3"]
    console = atc(*flags, env={"RT2_DRIVER_PATH": Path.cwd()}, status=255)
    assert re.search(f"--verify: the device 'acme' failed in {said}", console)
    assert Path("model.om").read_text() == "earlier"


def test_a_vendor_adds_an_npu_as_the_manual_says(prefix):
    shutil.copytree(EXAMPLE, ".", dirs_exist_ok=True)
    Path("omkit-runtime").symlink_to(prefix)
    save(onnx_model("(float[2,3] x) => (y) { a = Relu(x) b = Cos(a) y = Relu(b) }"))
    x = 3 * random(2, 3)
    np.savez("x.npz", x=x)
    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs/devices.md").read_text(), re.DOTALL)[1]
    printed = run("sh", "-ec", commands, env={"PATH": f"{BIN}:{os.environ['PATH']}"})
    assert_outputs([np.load("y.npz")["y"]], [np.maximum(np.cos(np.maximum(x, 0)), 0)])
    assert re.findall(r" acme:(\S+) .* -> \[2,3\]", printed) == ["part1", "part2"]
    assert printed.endswith("runs, an imaginary NPU)\n")
    assert "librt2" not in run("ldd", "libomkit_driver_acme.so")


class TestEveryApi:
    @pytest.mark.parametrize(
        ("scenarios", "dims", "flags"),
        [
            (["synchronous", "asynchronous"], "2,3", []),
            (["batch_gears"], "N,3", ["--input_shape=x:-1,3", "--dynamic_batch_size=1,8,4"]),
        ],
    )
    def test_acl(self, acl_client, scenarios, dims, flags):
        om = compile_in(".", affine_model(dims), TESTNPU, "--require_npu", *flags)
        assert "RT2_DEVICE=testnpu" in run(acl_client, scenarios[0], om, status=1)
        device = {"RT2_DEVICE": "testnpu", "RT2_DRIVER_PATH": BUILD / "site/ge/lib"}
        for scenario in scenarios:
            assert run(acl_client, scenario, om, env=device) == f"{scenario} passed\n"

    def test_cpp_allocates_nothing(self, probe):
        probe()
        printed = run(BUILD / "bin/rt2_call_cost", "model.om", 5, env={"RT2_DEVICE": "acme"})
        assert re.search(r"own output memory: \S+ us, 0 allocations", printed), printed

    def test_a_session_runs_on_its_target(self, request):
        options = {"target": TESTNPU.partition("=")[2], "target_option.skew": "Relu"}
        GeApi.ge_initialize({"ge.exec.deviceId": "0"})
        request.addfinalizer(GeApi.ge_finalize)
        session = Session(options)
        session.add_graph(0, Graph.from_onnx(str(save(onnx_model(RELU)))))
        x = random(4, 256)
        (y,) = session.run_graph(0, [Tensor(x)])
        assert_outputs([y.numpy()], [np.maximum(x, 0) + 1])


class TestCopies:
    IN_PLACE = """
        x = np.float32(np.arange(-2, 2046))
        x = x[(-x.ctypes.data % 4096) // 4 :][:1024].reshape(4, 256)
        (y,) = load().run({"x": x})
        assert number("last_input").value == x.ctypes.data
        assert number("last_output").value == y.ctypes.data
        np.testing.assert_array_equal(y, np.maximum(x, 0))
    """

    @pytest.mark.parametrize("table", ["", ".alignment = 64"])
    def test_the_driver_gets_the_callers_memory(self, probe, table):
        probe(table, self.IN_PLACE)

    def test_and_so_it_does_at_a_gear(self, probe, geared):
        shutil.copy(geared, "model.om")
        probe("", self.IN_PLACE)

    def test_none_lies_between_the_cpu_and_a_part(self):
        text = "(float[4,256] x) => (y) { a = Sin(x) b = Relu(a) c = Cos(b) y = Relu(c) }"
        compile_in(".", onnx_model(text), TESTNPU, "--target_option=ops=Relu")
        kernels = traced_kernels({"x": random(4, 256)}, "--device=testnpu")
        assert ["npu:" in kernel for kernel in kernels] == [False, True, False, True]

    def test_a_tensor_is_moved_to_meet_the_alignment(self, probe):
        script = """
        model = load()
        for start in range(3):
            x = np.float32(np.arange(-500, 600))[start:][:1024].reshape(4, 256)
            np.testing.assert_array_equal(model.run({"x": x})[0], np.maximum(x, 0))
            assert number("last_input").value % 4096 == number("last_output").value % 4096 == 0
        """
        probe(".alignment = 4096", script)


class TestLifetimes:
    def test_sessions_share_a_part_until_the_last_has_gone(self, probe):
        script = """
        model, other = load(), load()
        sessions = [model.session() for _ in range(3)]
        [check(session) for session in sessions]
        assert (number("opens").value, number("loads").value) == (1, 2)
        del model, other
        check(sessions[0])
        assert number("unloads").value == 1
        del sessions
        assert number("unloads").value == 2
        """
        probe("", script)

    def test_a_gear_is_loaded_when_it_first_runs(self, probe, geared):
        shutil.copy(geared, "model.om")
        script = """
        model = load()
        assert number("loads").value == 0
        check(model, 1)
        fail("load", b"its memory is full")
        assert "its memory is full" in failure_of(check, model, 4)
        fail("load", None)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda seed: check(model, 4, seed), range(8)))
        check(model, 1)
        assert number("loads").value == 2
        """
        probe("", script)

    @pytest.mark.parametrize("concurrent", [0, 1])
    def test_runs_overlap_only_if_the_driver_allows(self, probe, concurrent):
        script = f"""
        model = load()
        number("pause_ns").value = 10_000_000
        with ThreadPoolExecutor(4) as pool:
            for _ in range({100 if concurrent else 2}):
                list(pool.map(lambda seed: check(model, 4, seed), range(4)))
                if number("most_running").value > 1:
                    break
        assert (number("most_running").value > 1) == {concurrent}
        """
        probe(f".concurrent_runs = {concurrent}", script)

    def test_a_failure_is_passed_on_and_is_not_final(self, probe):
        script = """
        fail("open", b"plug it in")
        assert "cannot open the device 'acme': plug it in" in failure_of(load)
        fail("open", None)
        fail("load", b"wrong chip")
        assert "wrong chip; compile the model again" in failure_of(load)
        assert number("unloads").value == 0
        fail("load", None)
        model = load()
        fail("run", b"too hot")
        assert "the device 'acme' failed to run the part" in failure_of(check, model)
        fail("run", None)
        check(model)
        """
        probe("", script)

    def test_exit_closes_the_driver(self, probe):
        probe()
        printed = run(BUILD / "bin/rt2_exit_beside_parts", "model.om", env={"RT2_DEVICE": "acme"})
        assert "the process is exiting" in printed

    def test_a_forked_child_never_calls_the_driver(self, probe):
        script = """
        model = load()
        if os.fork() == 0:
            messages = [failure_of(check, model), failure_of(load)]
            del model
            os._exit(number("unloads").value or not all("spawn" in text for text in messages))
        assert os.wait()[1] == 0
        check(model)
        """
        probe("", script)


class TestRefusals:
    def refusal(self, *flags, **options):
        return omrun("model.om", *flags, status=255, **options)

    def test_no_driver_is_loaded_unless_the_caller_names_it(self, probe):
        write("libomkit_driver_acme.so", "Loading this would be an error of its own.")
        for flags, remedy in [([], "without --target"), (["--device=ascend"], "for that target")]:
            message = self.refusal(*flags)
            assert "pass --device=acme to omrun" in message
            assert message.endswith(f"compile it {remedy}\n")
        assert "bytes for the device acme" in omrun("model.om", "--info")
        assert "name their folder in LD_LIBRARY_PATH" in self.refusal("--device=acme")

    def test_a_missing_driver(self, probe):
        assert "libomkit_driver_acme.so in RT2_DRIVER_PATH" in self.refusal("--device=acme")
        probe()
        assert re.search("unknown device 'acne'; use .* 'acme'", self.refusal("--device=acne"))
        assert "unknown device" in self.refusal("--device=acme", env={"RT2_DRIVER_PATH": ":"})
        assert "absolute path" in self.refusal("--device=acme", env={"RT2_DRIVER_PATH": "."})

    @pytest.mark.parametrize(
        ("table", "remedy"),
        [
            (".version = 99", "build the driver with this runtime's header"),
            (".run = 0", "set both `load` and `run`"),
            (".alignment = 48", "a power of two up to 4096"),
        ],
    )
    def test_a_wrong_table(self, probe, table, remedy):
        probe(table)
        assert remedy in self.refusal("--device=acme")

    def test_a_library_that_is_no_driver(self, probe):
        run("cc", "-shared", write("other.c", "int other;"), "-o", "libomkit_driver_acme.so")
        assert "define `omkit_driver` in it" in self.refusal("--device=acme")

    def test_damaged_code_never_reaches_the_driver(self, probe):
        file = bytearray(Path("model.om").read_bytes())
        file[file.rindex(struct.pack("<iiqq", 0, 2, 4, 256)) + 8] ^= 1
        Path("model.om").write_bytes(file)
        script = """
        assert "damaged: its checksum does not match; copy or compile it again" in failure_of(load)
        assert number("opens").value == 0
        """
        probe("", script)

    @pytest.mark.parametrize(
        ("tensors", "difference"),
        [
            ([(0, 4, 256), (0, 4, 257)], "output 0 is float32[4, 257]"),
            ([(1, 4, 256), (0, 4, 256)], "input 0 is float16[4, 256]"),
            ([(0, 4, 256)] * 3, "number of inputs is 2"),
        ],
    )
    def test_code_for_other_tensors_is_never_run(self, probe, tensors, difference):
        probe()
        described = [struct.pack("<ii2q120x", dtype, 2, *dims) for dtype, *dims in tensors]
        code = b"".join([struct.pack("<ii", len(tensors) - 1, 1), *described, bytes(8)])
        compile_with_code(onnx_model(RELU), "acme", code)
        np.savez("x.npz", x=random(4, 256))
        message = self.refusal("--device=acme", "--inputs=x.npz")
        assert difference in message
        assert "compile the model again" in message


def test_a_model_with_no_part_runs_on_the_cpu_with_a_note():
    compile_model(onnx_model(RELU))
    np.savez("x.npz", x=random(4, 256))
    assert "has no part for 'ascend'" in omrun("model.om", "--device=ascend", "--inputs=x.npz")
