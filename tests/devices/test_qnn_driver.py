"""The qnn driver, in Qualcomm's simulator."""

import re
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.deployment import BUILD, affine_model
from support.drivers import compile_in, compile_with_code, run_python
from support.models import onnx_model, onnxruntime_outputs, random
from support.npu import WHEEL, needs_simulator
from support.programs import omrun, run

QNN = ["--target=qnn", "--soc_version=SM8650", "--require_npu"]
QNN += ["--target_option=call_cost=0", "--target_option=byte_cost=0"]


def network():
    text = """(float[4,32] x, int64[4,16] k) => (y, h) {
        h = MatMul(x, w)
        f = Cast<to = 1>(k)
        s = Add(h, f)
        y = Relu(s)
    }"""
    return onnx_model(text, {"w": random(32, 16)})


@pytest.fixture(scope="module")
def om(tmp_path_factory):
    return compile_in(tmp_path_factory.mktemp("qnn"), network(), *QNN)


@pytest.fixture(scope="module")
def affine(tmp_path_factory):
    return compile_in(tmp_path_factory.mktemp("qnn"), affine_model("2,3"), *QNN)


def packages():
    return Path(WHEEL.origin).parents[1]


@needs_simulator
@pytest.mark.parametrize("place", ["runtime/lib/qnn", "site-packages"])
def test_from_a_tarball_or_a_wheel_with_no_python(prefix, om, place):
    """Only the wheels' native libraries are there."""
    runtime = shutil.copytree(prefix, "runtime" if "runtime" in place else "site-packages/ge")
    for library in packages().glob("onnxruntime*/**/lib*.so*"):
        link = Path(place, library.relative_to(packages()))
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(library)
    feeds = {"x": random(4, 32), "k": np.int64(3 * random(4, 16))}
    np.savez("x.npz", **feeds)
    flags = ["--device=qnn", "--inputs=x.npz", "--outputs=y.npz", "--profile", "--seconds=0"]
    loader = {"PATH": "/absent", "LD_DEBUG": "files"}
    printed = run(Path(runtime, "bin/omrun"), om, *flags, env=loader)
    loaded = {Path(file).name for file in re.findall(r"file=(\S+)", printed)}
    assert "libQnnHtp.so" in loaded
    assert not [name for name in loaded if "python" in name]
    assert "simulator, whose times say nothing of a device" in printed
    for got, wanted in zip(
        np.load("y.npz").values(), onnxruntime_outputs(network(), feeds), strict=True
    ):
        assert 0 < np.abs(got - wanted).max() < 2e-3 * np.abs(wanted).max()  # It is float16.


@needs_simulator
def test_threads_and_models_at_once_beside_pythons_onnx_runtime(om, affine):
    script = f"""
        import onnxruntime, onnxruntime_qnn as qnn
        onnxruntime.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
        shared = Model("{om}", device="qnn")
        feeds = [{{"x": np.full((4, 32), i, "f"), "k": np.full((4, 16), i)}} for i in range(3)]
        alone = [shared.run(each) for each in feeds]
        def check(i):
            np.testing.assert_array_equal(shared.run(feeds[i % 3]), alone[i % 3])
            x = np.full((2, 3), i, np.float32)
            (y,) = Model("{affine}", device="qnn").run({{"x": x}})
            np.testing.assert_allclose(y, 2 * x + 1, rtol=2e-3)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(check, range(12)))
    """
    run_python(script)


@needs_simulator
@pytest.mark.parametrize("sign", [1, -1])
def test_an_int64_that_the_npu_would_cut_short_is_refused(om, sign):
    np.savez("x.npz", x=random(4, 32), k=sign * (np.arange(64).reshape(4, 16) + 2**31 - 63))
    message = omrun(om, "--device=qnn", "--inputs=x.npz", status=255)
    assert (
        f"holds {sign * 2**31}, and this NPU computes int64 in 32 bits; keep the nodes" in message
    )


@needs_simulator
def test_a_program_exits_while_threads_run_parts(affine):
    printed = run(BUILD / "bin/rt2_exit_beside_parts", affine, env={"RT2_DEVICE": "qnn"})
    assert printed.endswith("finish all runs before main returns\n")


@needs_simulator
def test_telemetry_is_off_by_default(affine, monkeypatch):
    """The library here is an empty file, so that nothing could be sent."""
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    Path("onnxruntime/capi").mkdir(parents=True)
    Path("onnxruntime/capi/libonnxruntime.so.1").touch()
    Path("onnxruntime_qnn").symlink_to(packages() / "onnxruntime_qnn")
    script = f"""
        assert "install the wheel of onnxruntime" in failure_of(Model, "{affine}", device="qnn")
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_char_p
        assert getenv(b"ORT_DISABLE_TELEMETRY") == b"1" and getenv(b"RT2_QNN_PATH")
    """
    run_python(script, env={"RT2_QNN_PATH": Path.cwd()})


@needs_simulator
def test_missing_libraries(prefix, affine):
    message = run(prefix / "bin/omrun", affine, "--device=qnn", status=255)
    assert "lib/qnn'; run './build.sh npu' or 'pip install onnxruntime-qnn'" in message


def test_a_runtime_that_was_built_without_the_driver(prefix):
    shutil.copytree(prefix, "runtime", ignore=shutil.ignore_patterns("*qnn*"))
    om = compile_with_code(affine_model("2,3"), "qnn", b"code")
    assert "./build.sh npu" in run("runtime/bin/omrun", om, "--device=qnn", status=255)


def context_model(**attributes):
    model = onnx_model("(float[2,3] x) => (float[2,3] y) { y = com.microsoft.EPContext(x) }")
    attributes |= {"source": "QNNExecutionProvider", "partition_name": "part"}
    for name, value in attributes.items():
        model.graph.node[0].attribute.append(onnx.helper.make_attribute(name, value))
    return model.SerializeToString()


@needs_simulator
@pytest.mark.parametrize(
    ("code", "cause"),
    [
        (context_model(embed_mode=1, ep_cache_context=bytes(4096)), "context binary"),
        (context_model(embed_mode=1, ep_cache_context=bytes(4096))[:999], "not a whole ONNX file"),
        (context_model(embed_mode=0, ep_cache_context="other.bin"), "it names a file"),
        (affine_model("2,3").SerializeToString(), "a node of type 'Mul'"),
    ],
    ids=["zeros", "cut short", "a file", "other ops"],
)
def test_code_that_is_not_a_whole_context(code, cause):
    message = omrun(compile_with_code(affine_model("2,3"), "qnn", code), "--device=qnn", status=255)
    assert cause in message
    assert "compile the model again" in message
