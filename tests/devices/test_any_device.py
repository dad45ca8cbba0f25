"""What every device owes its callers, on the device that --device names."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from custom_ops.test_examples import CASES, compile_example
from ge.rt2 import Error, Model
from support.devices import SHORT_FLOAT_MODES, assert_within_rounding, run_thrice
from support.models import assert_outputs, compile_model, onnx_model, onnxruntime_outputs, random
from support.programs import ROOT, omrun, run, write

WEIGHTS = {"w": random(64, 48) / 8, "b": random(48), "k": np.array([5])}
NETWORK = """(float[N,64] x) => (y) {
    h = Gemm(x, w, b) a = Relu(h) n = LayerNormalization(a, b) y = Softmax(n)
}"""
AFFINE = "(float[2,3] x) => (y) { t = Add(x, x) one = Constant<value_float=1.0>() y = Add(t, one) }"


def test_shapes_and_values_change_between_runs():
    source = onnx_model(NETWORK, WEIGHTS)
    model = compile_model(source)
    for seed, rows in enumerate([3, 3, 3, 7, 3, 7, 7, 0, 5000, 3, 3, 3, 5000, 5000, 1]):
        feeds = {"x": random(rows, 64, seed=seed)}
        assert_outputs(model.run(feeds), onnxruntime_outputs(source, feeds))


def test_more_shapes_than_a_device_keeps():
    model = compile_model(onnx_model("(float[N] x) => (y) { y = Neg(x) }"))
    for size in reversed(range(1, 1100)):
        assert_outputs(run_thrice(model, {"x": random(size)}), [-random(size)])


def test_threads_share_a_model():
    source = onnx_model(NETWORK, WEIGHTS)
    model = compile_model(source)
    cases = [{"x": random(1 + seed % 5 * 40, 64, seed=seed)} for seed in range(40)] * 10
    expected = [onnxruntime_outputs(source, feeds) for feeds in cases[:40]] * 10
    with ThreadPoolExecutor(8) as pool:
        for outputs, wanted in zip(pool.map(model.run, cases), expected, strict=True):
            assert_outputs(outputs, wanted)


@pytest.mark.parametrize("runs_before", [0, 3])
def test_a_bad_index_names_its_node_and_the_next_run_succeeds(runs_before):
    text = "(int64[2] i) => (y) { [lookup] rows = Gather(w, i) y = Relu(rows) }"
    model = compile_model(onnx_model(text, WEIGHTS))
    for _ in range(runs_before):
        model.run({"i": [1, 2]})
    with pytest.raises(Error, match="'lookup': index 64 is out of range for an axis of size 64"):
        model.run({"i": [1, 64]})
    assert_outputs(model.run({"i": [1, -1]}), [np.maximum(WEIGHTS["w"][[1, -1]], 0)])


@pytest.mark.parametrize(
    ("node", "shape"), [("MatMul", (256, 256)), ("Conv<pads=[1,1,1,1]>", (64, 64, 3, 3))]
)
def test_float32_keeps_all_its_bits(node, shape):
    """The weights pick one input each, so rounding it to TF32 would show."""
    x = random(256, 256) if node == "MatMul" else random(2, 64, 28, 28)
    w = np.zeros(shape, np.float32)
    w[(range(len(w)), range(len(w)), *[1] * (len(shape) - 2))] = 1
    model = compile_model(
        onnx_model(f"(float{list(x.shape)} x) => (y) {{ y = {node}(x, w) }}", {"w": w})
    )
    assert_outputs(model.run({"x": x}), [x], rtol=0, atol=2e-5)


@pytest.mark.parametrize("mode", SHORT_FLOAT_MODES)
def test_sums_are_float32(mode):
    """In 16 bits, a sum of ones stops growing at 2048 or before."""
    ones = np.ones((20_000, 16), np.float32)
    source = onnx_model("(float[8,20000] x) => (y) { y = MatMul(x, w) }", {"w": ones})
    model = compile_model(source, f"--precision_mode_v2={mode}")
    assert (model.run({"x": np.ones((8, 20_000), np.float32)})[0] == 20_000).all()


@pytest.mark.parametrize("mode", ["origin", *SHORT_FLOAT_MODES])
@pytest.mark.parametrize("kernel", [1, 3])
@pytest.mark.parametrize("batch", [1, 16])
def test_nan_passes_through_relu(mode, kernel, batch):
    conv = f"Conv<pads={[kernel // 2] * 4}>"
    text = f"""(float[{batch},64,28,28] x) => (y) {{
        a = {conv}(x, w, b) r = Relu(a) c = {conv}(r, w, b) s = Add(c, r) t = Relu(s) y = Neg(t)
    }}"""
    weights = {"w": random(64, 64, kernel, kernel) / 20, "b": random(64)}
    model = compile_model(onnx_model(text, weights), f"--precision_mode_v2={mode}")
    x = random(batch, 64, 28, 28)
    x[0, 3, 9, 9] = np.nan
    assert np.isnan(model.run({"x": x})[0]).sum() == 64 * (2 * kernel - 1) ** 2


@pytest.mark.parametrize("mode", ["origin", *SHORT_FLOAT_MODES])
@pytest.mark.parametrize(("depth", "columns"), [(9, 21), (8, 8), (16, 24), (64, 1000), (4096, 64)])
def test_nan_passes_through_relu_after_products_of_any_size(mode, depth, columns):
    text = f"(float[N,{depth}] x) => (y) {{ p = Gemm(x, w, b) r = Relu(p) y = Neg(r) }}"
    source = onnx_model(text, {"w": random(depth, columns), "b": random(columns)})
    model = compile_model(source, f"--precision_mode_v2={mode}")
    for rows in [1, 2, 7, 64, 3000]:
        x = random(rows, depth)
        x[0, 1] = np.nan
        assert np.isnan(model.run({"x": x})[0]).sum() == columns, rows


def test_keep_dtype_spares_a_product_whose_values_would_overflow():
    text = "(float[4,64] x) => (y) { [big] h = MatMul(x, w) t = Sin(h) y = MatMul(t, v) }"
    source = onnx_model(text, {"w": np.eye(64, 48, dtype=np.float32), "v": random(48, 8)})
    kept = write("kept.txt", "big\n")
    model = compile_model(source, "--precision_mode_v2=fp16", f"--keep_dtype={kept}")
    feeds = {"x": random(4, 64) * 1e6}
    assert_within_rounding(model.run(feeds), onnxruntime_outputs(source, feeds), "mixed_float16")


@pytest.mark.parametrize("mode", SHORT_FLOAT_MODES)
def test_short_floats_pass_through_every_kind_of_step(mode):
    text = """(float[N,64] x, int64[2,48] i) => (y, top, sums, rows, running) {
        h = MatMul(x, w)
        top, unused = TopK(h, k)
        sums = ReduceSum(h)
        rows = GatherElements(h, i)
        zero = Constant<value=int64 {0}>()
        running = CumSum(h, zero)
        placed = ScatterElements(h, i, rows)
        both = Concat<axis=0>(placed, h)
        t = Tanh(both)
        y = Gemm<transB=1>(t, w)
    }"""
    source = onnx_model(text, WEIGHTS)
    model = compile_model(source, f"--precision_mode_v2={mode}")
    feeds = {"x": random(40, 64), "i": np.arange(96).reshape(2, 48) // 48 * 7}
    assert_within_rounding(run_thrice(model, feeds), onnxruntime_outputs(source, feeds), mode)


@pytest.mark.parametrize("mode", SHORT_FLOAT_MODES)
@pytest.mark.parametrize("size", [24, 64, 128, 160])
def test_attention_in_short_floats(mode, size):
    """The mask is far beyond float16, and leaves the first query nothing."""
    text = f"""(float[B,3,S,{size}] q, float[B,3,T,{size}] k, float[B,3,T,{size}] v,
                bool[S,T] keep) => (y) {{
        kt = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, kt) mask = Where(keep, zero, lowest)
        t = Add(s, mask) p = Softmax(t) y = MatMul(p, v)
    }}"""
    source = onnx_model(text, {"zero": np.float32(0), "lowest": np.finfo(np.float32).min})
    model = compile_model(source, f"--precision_mode_v2={mode}")
    for queries, keys in [(1, 1), (64, 64), (70, 200), (197, 33)]:
        feeds = {
            "q": random(2, 3, queries, size) / np.float32(size**0.5),
            "k": random(2, 3, keys, size, seed=1),
            "v": random(2, 3, keys, size, seed=2),
            "keep": np.tri(queries, keys, -1, bool)[:, ::-1],
        }
        assert_within_rounding(run_thrice(model, feeds), onnxruntime_outputs(source, feeds), mode)


@pytest.mark.parametrize("name", CASES)
def test_custom_op_example(name):
    _, all_feeds, reference = CASES[name]
    compile_example(name, "model")
    model = Model("model.om", allow_embedded_code=True)
    for feeds in all_feeds:
        assert_outputs(run_thrice(model, feeds), reference(**feeds))


def test_outputs_stay_on_the_device_and_feed_the_next_run(device):
    model = compile_model(onnx_model(AFFINE))
    assert model.device == device
    x = first = model.run_on_device({"x": random(2, 3)})[0]
    for _ in range(3):
        (x,) = model.run_on_device({"x": x})
    del model
    assert (x.shape, x.dtype) == ((2, 3), np.float32)
    assert_outputs([first.numpy(), x.numpy()], [2 * random(2, 3) + 1, 16 * random(2, 3) + 15])


def test_dlpack_gives_a_copy_on_request():
    (y,) = compile_model(onnx_model(AFFINE)).run_on_device({"x": random(2, 3)})
    first, second = (np.from_dlpack(y, device="cpu", copy=True) for _ in range(2))
    assert_outputs([first, second], [2 * random(2, 3) + 1] * 2)
    assert not np.shares_memory(first, second)
    with pytest.raises(BufferError, match="its own device or to the host"):
        y.__dlpack__(dl_device=(2, 1))


def test_acl_program_with_device_memory(device):
    compile_model(onnx_model(AFFINE))
    first, *results = run(ROOT / "build/bin/acl_device_memory", "model.om").splitlines()
    assert (first == "CPU as device") if device == "cpu" else first.endswith(" as host")
    assert results == ["1 1", "7 47", "31 191"]


def test_without_a_gpu_the_error_says_what_is_missing():
    compile_model(onnx_model(AFFINE))
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    message = omrun("model.om", "--device=cuda", "--info", env=hidden, status=255)
    causes = ["has no CUDA device", "no NVIDIA driver", "finds no GPU"]
    assert any(cause in message for cause in causes), message
    assert "use the device 'cpu'" in message
    hidden["RT2_DEVICE"] = "cuda"
    printed = run(ROOT / "build/bin/acl_device_memory", "model.om", env=hidden, status=1)
    assert any(cause in printed for cause in causes), printed
