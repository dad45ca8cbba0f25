"""ge.rt2.Model, and the loader behind it."""

import multiprocessing
import os
import sys
import threading
import types
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from ge.rt2 import Error, Model
from support.models import assert_outputs, compile_model, onnx_model, random
from support.programs import run

SQUARE = "(float[N,M] x) => (y) { y = Mul(x, x) }"


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_describes_itself():
    model = compile_model(onnx_model(SQUARE), "--input_shape=x:1~8,3")
    assert model.inputs[0][:4] == ("x", np.float32, (-1, 3), ((1, 8), (3, 3)))
    assert model.outputs[0][:3] == ("y", np.float32, (-1, 3))
    assert Model(Path("model.om").read_bytes(), threads=3).threads == 3


def test_takes_any_strides_dlpack_and_python_numbers():
    model = compile_model(onnx_model(SQUARE))
    x = random(6, 8)
    unaligned = np.frombuffer(b"\0" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
    for array in [
        x.T,
        x[::-2, 1::3],
        np.broadcast_to(x[0], (4, 8)),
        x.astype(">f4"),
        unaligned,
        x[:0],
    ]:
        assert_outputs(model.run({"x": array}), [np.square(array, dtype=np.float32)])
    assert_outputs(model.run({"x": OnlyDLPack(x.T)}), [x.T**2])
    assert_outputs(model.run(types.MappingProxyType({"x": [[1, 2.5]]})), [np.float32([[1, 6.25]])])


def test_bfloat16_uses_ml_dtypes():
    model = compile_model(onnx_model(SQUARE.replace("float", "bfloat16")))
    x = random(3, 50).astype(ml_dtypes.bfloat16)
    assert_outputs(model.run({"x": x}), [x * x])


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({"x": np.zeros(1)}, r"expected uint8\[N\], but got float64\[1\]"),
        ({"x": [1.5]}, "but got float64"),
        ({"x": [256]}, "but got int64"),
        ({"x": None}, "but got object"),
        ({0: [1]}, "no input '0'"),
        ({}, "input 'x' is missing"),
        ([np.zeros(1)], r"expected a dict with the keys \['x'\]"),
    ],
)
def test_wrong_feeds_are_refused(feeds, message):
    model = compile_model(onnx_model("(uint8[N] x) => (y) { y = Add(x, x) }"))
    with pytest.raises(Error, match=message):
        model.run(feeds)
    assert_outputs(model.run({"x": [4]}), [np.uint8([8])])


def test_outputs_and_model_outlive_their_sources():
    model = compile_model(
        onnx_model("(float[N,M] x) => (y) { y = Add(x, w) }", {"w": random(5000)})
    )
    x = random(2, 5000)
    first = model.run({"x": x})
    compile_model(onnx_model(SQUARE))
    assert_outputs(model.run({"x": -x}), [random(5000) - x])
    del model
    assert_outputs(first, [x + random(5000)])


def test_gears_restrict_shapes():
    model = compile_model(onnx_model(SQUARE), "--input_shape=x:-1,3", "--dynamic_batch_size=1,4")
    assert_outputs(model.run({"x": random(4, 3)}), [random(4, 3) ** 2])
    with pytest.raises(Error, match=r"axis 0 of 'x' is 2; expected one of \(1\), \(4\)"):
        model.run({"x": random(2, 3)})


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_works_after_fork_while_another_thread_runs():
    compile_model(onnx_model(SQUARE))
    model, x = Model("model.om", threads=2), random(500, 500)
    done = threading.Event()

    def keep_running():
        while not done.is_set():
            model.run({"x": x})

    def child():
        assert_outputs(model.run({"x": x}), [x * x])
        assert len(os.listdir("/proc/self/task")) >= 2

    runner = threading.Thread(target=keep_running)
    runner.start()
    children = [
        multiprocessing.get_context("fork").Process(target=child, daemon=True) for _ in range(4)
    ]
    for process in children:
        process.start()
    for process in children:
        process.join(60)
    done.set()
    runner.join()
    assert [process.exitcode for process in children] == [0] * 4


def test_other_threads_run_meanwhile():
    model = compile_model(onnx_model(SQUARE))
    feeds, go, ran = {"x": random(500, 500)}, threading.Lock(), []
    go.acquire()
    other = threading.Thread(target=lambda: ran.append(go.acquire()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # From here on, only a call that releases the GIL lets it run.
    try:
        other.start()
        go.release()
        assert any(model.run(feeds) and ran for _ in range(10_000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


OUTER_SUM = """(float[N,1] x) => (y) {
    t = Transpose(x)
    p = MatMul(x, t)
    y = ReduceSum<keepdims=0>(p)
}"""


def test_run_beyond_the_memory_limit_fails_and_the_next_succeeds():
    compile_model(onnx_model(OUTER_SUM))
    for model, rows in [
        (Model("model.om", memory_limit=16 << 20), 3000),
        (Model("model.om"), 3_000_000),
    ]:
        with pytest.raises(Error, match=r"needs at least \d+ bytes of memory, and the limit is"):
            model.run({"x": np.ones((rows, 1), np.float32)})
        assert model.run({"x": np.ones((100, 1), np.float32)}) == [10_000]


def test_run_that_the_system_refuses_fails_and_the_next_succeeds():
    compile_model(onnx_model(OUTER_SUM))
    script = """
import resource, numpy as np
from ge.rt2 import Error, Model
model = Model("model.om", threads=2, memory_limit=1 << 40)
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (300 << 20),) * 2)
for rows in [20_000, 100]:
    try:
        print(*model.run({"x": np.ones((rows, 1), np.float32)}))
    except Error as error:
        print(error)
print("libge_compiler" in open("/proc/self/maps").read())
"""
    refusal, result, compiler_loaded = run(sys.executable, "-c", script).splitlines()
    assert refusal.startswith("out of memory")
    assert (result, compiler_loaded) == ("10000.0", "False")


def test_bad_files_are_named():
    compile_model(onnx_model("(float[N] x) => (y) { y = Add(x, w) }", {"w": random(600_000)}))
    good = Path("model.om").read_bytes()

    def flipped(position):
        return good[:position] + bytes([good[position] ^ 1]) + good[position + 1 :]

    for contents, message in [
        (b"", "it is empty"),
        (Path("model.onnx").read_bytes(), "looks like an ONNX model"),
        (b"IMOD" + bytes(300), "Huawei's Ascend runtime"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (good[:8] + b"\3" + good[9:], "OM format 3, and this runtime reads formats 1 to 2"),
        (good[:20], "truncated"),
        (good[:-1], "truncated"),
        (good + b"\n", "too long"),
        (good[:16] + b"\xff" * 16 + good[32:], "the limits are"),
        *[(flipped(at), "checksum") for at in [40, 100, 1 << 20, len(good) - 9, len(good) - 1]],
    ]:
        Path("bad.om").write_bytes(contents)
        with pytest.raises(Error, match=f"cannot load 'bad.om': .*{message}"):
            Model("bad.om")
    for path in ["absent.om", "."]:
        with pytest.raises(Error, match=f"'{path}'"):
            Model(path)
