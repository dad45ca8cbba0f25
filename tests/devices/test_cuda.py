"""What is particular to the CUDA device. These run with --device=cuda."""

import contextlib
import sys
import threading

import numpy as np
import pytest
from ge.rt2 import Error, Model
from support.devices import traced_kernels
from support.models import assert_outputs, compile_model, onnx_model, random
from support.programs import run

DOUBLE = "(float[N,M] x) => (y) { y = Add(x, x) }"


@pytest.fixture(autouse=True)
def only_on_cuda(device):
    if device != "cuda":
        pytest.skip("needs --device=cuda")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def test_the_profile_shows_what_runs_on_the_cpu():
    text = "(float[4,64] x) => (y) { h = MatMul(x, w) t, i = TopK(h, k) y = Softmax(t) }"
    compile_model(onnx_model(text, {"w": random(64, 48), "k": np.array([5])}))
    assert traced_kernels({"x": random(4, 64)}) == ["MatMul", "TopK (on the CPU)", "Softmax"]


def test_float16_is_taken_up_only_when_asked():
    source = onnx_model("(float[8,64] x) => (y) { y = MatMul(x, w) }", {"w": np.eye(64, dtype="f")})
    x = random(8, 64)
    assert_outputs(compile_model(source).run({"x": x}), [x], 0, 0)
    rounded = x.astype(np.float16).astype(np.float32)
    assert_outputs(compile_model(source, "--precision_mode_v2=fp16").run({"x": x}), [rounded], 0, 0)


def test_a_repeated_shape_is_one_graph_launch(torch):
    model = compile_model(onnx_model("(float[N,M] x) => (y) { s = Softmax(x) y = Softmax(s) }"))
    for shape in [(4, 9), (2, 3)] * 2:
        model.run({"x": random(*shape)})
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for shape in [(4, 9), (2, 3)]:
            model.run({"x": random(*shape)})
    assert [event.name for event in profile.events() if "Launch" in event.name] == [
        "cudaGraphLaunch"
    ] * 2


@pytest.mark.parametrize("own_stream", [False, True])
def test_torch_tensors_need_no_synchronising(torch, own_stream):
    """PyTorch is kept busy, so the inputs are not ready, and old outputs are still to be read."""
    model = compile_model(onnx_model(DOUBLE))
    busy = torch.ones(4096, 4096, device="cuda")
    torch.cuda.synchronize()
    results = []
    with torch.cuda.stream(torch.cuda.Stream() if own_stream else None):
        for value in range(8):
            x = (busy @ busy)[:64, :64] + value
            y = torch.from_dlpack(model.run_on_device({"x": x})[0])
            results.append((busy @ busy)[:64, :64] + y)
            del y
    torch.cuda.synchronize()
    assert [result.unique().tolist() for result in results] == [
        [3 * 4096 + 2 * v] for v in range(8)
    ]


def test_gpu_tensors_that_cannot_be_fed(torch):
    model = compile_model(onnx_model(DOUBLE))
    x = torch.ones(4, 6, device="cuda")
    with pytest.raises(Error, match="not contiguous"):
        model.run({"x": x.T})
    with pytest.raises(Error, match=r"expected float32.*float16"):
        model.run({"x": x.half()})
    with pytest.raises(Error, match='device="cuda"'):
        Model("model.om", device="cpu").run({"x": x})


def test_a_tensor_on_another_gpu_is_refused():
    class OnSecondGpu:
        def __dlpack_device__(self):
            return (2, 1)

    with pytest.raises(Error, match="input 'x' is on GPU 1"):
        compile_model(onnx_model(DOUBLE)).run({"x": OnSecondGpu()})


def test_dlpack_copies_within_the_gpu_and_to_the_host(torch):
    (y,) = compile_model(onnx_model(DOUBLE)).run_on_device({"x": [[1.0, 2.0]]})
    copy = torch.from_dlpack(y.__dlpack__(copy=True))
    assert copy.is_cuda and copy.add_(1).tolist() == [[3, 5]]
    assert np.from_dlpack(y, device="cpu").tolist() == [[2, 4]]
    with pytest.raises(BufferError, match="copy=False"):
        y.__dlpack__(dl_device=(1, 0), copy=False)


def test_runs_succeed_while_another_thread_waits_for_the_gpu(torch):
    model = compile_model(onnx_model("(float[N,M] x) => (y) { s = Softmax(x) y = Softmax(s) }"))
    done = threading.Event()

    def keep_waiting():
        while not done.is_set():
            with contextlib.suppress(RuntimeError):  # CUDA refuses it during a recording.
                torch.cuda.synchronize()

    waiter = threading.Thread(target=keep_waiting)
    waiter.start()
    try:
        for columns in [size for size in range(100, 0, -1) for _ in range(6)]:
            x = np.zeros((2, columns), np.float32)
            assert_outputs(model.run({"x": x}), [x + 1 / columns])
    finally:
        done.set()
        waiter.join()


def test_the_next_run_succeeds_when_the_gpu_is_out_of_memory():
    text = (
        "(float[N,1] x) => (y) { t = Transpose(x) s = Add(x, t) p = Softmax(s) y = ReduceMax(p) }"
    )
    compile_model(onnx_model(text))
    model = Model("model.om", memory_limit=1 << 50)
    with pytest.raises(Error, match="the GPU is out of memory"):
        model.run({"x": np.zeros((500_000, 1), np.float32)})
    assert model.run({"x": np.zeros((4, 1), np.float32)})[0].item() == 0.25


def test_a_forked_child_is_told_why_it_cannot_run():
    compile_model(onnx_model(DOUBLE))
    script = """if True:
        import os
        from ge.rt2 import Error, Model
        model = Model("model.om")
        model.run({"x": [[1.0]]})
        if os.fork() == 0:
            try:
                model.run({"x": [[1.0]]})
            except Error as error:
                print(error, flush=True)
            os._exit(0)
        print(os.wait()[1], model.run({"x": [[1.0]]})[0].item())
    """
    printed = run(sys.executable, "-W", "ignore", "-c", script)
    assert "forked" in printed
    assert printed.endswith("\n0 2.0\n")
