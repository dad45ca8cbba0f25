"""What an OM file says of itself: its format, the features that it needs, and its weights."""

import ctypes
import json
import struct
from pathlib import Path

import numpy as np
import pytest
from support.models import assert_outputs, compile_model, onnx_model, onnxruntime_outputs, random
from support.programs import atc, omrun

MODEL = onnx_model(
    "(float[N,40] x) => (y) { h = MatMul(x, w)\n g = Add(h, b)\n y = Relu(g) }",
    {"w": random(40, 20), "b": random(20)},
)
HEADER = struct.Struct("<8sIIQQ")


def described(om="model.om"):
    atc("--mode=1", f"--om={om}", "--json=model.json")
    return json.loads(Path("model.json").read_text())


def xxh3(data):
    function = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    function.argtypes, function.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    return struct.pack("<Q", function(data, len(data)))


def read_sections(path):
    data = Path(path).read_bytes()
    _, _, features, plan, weights = HEADER.unpack_from(data)
    return data[32:][:plan], data[32 + plan :][:features], data[:-8][len(data) - 8 - weights :]


def write_sections(path, plan, features, weights):
    """As docs/om-format.md describes it, for a file of one chunk."""
    data = HEADER.pack(b"\x89OMKIT\r\n", 2, len(features), len(plan), len(weights))
    data += plan + features
    data += bytes(-len(data) % 64) + weights
    Path(path).write_bytes(data + xxh3(xxh3(data)))


def test_a_file_lists_what_it_uses():
    compile_model(MODEL, "--precision_mode_v2=mixed_bfloat16")
    listed = read_sections("model.om")[1].decode().splitlines()
    assert listed == described()["features"]
    assert {"DenseOp.MatMul", "Encoding.bfloat16_panels", "ActivationKind.clamp"} <= set(listed)
    assert not {"DenseOp.Conv", "Encoding.int8_panels"} & set(listed)


@pytest.mark.parametrize("readable", [True, False])
def test_an_unknown_feature_is_refused_by_name_before_the_plan_is_read(readable):
    compile_model(MODEL)
    plan, features, weights = read_sections("model.om")
    plan = plan if readable else b"\xff" * len(plan)
    write_sections("same.om", plan, features, weights)
    assert "feature that" not in omrun("same.om", "--info", status=0 if readable else 255)
    write_sections("new.om", plan, features + b"DenseOp.Fft\n", weights)
    for message in omrun("new.om", status=255), atc("--mode=6", "--om=new.om", status=255):
        assert "needs a feature that this runtime lacks: DenseOp.Fft; use a newer" in message


def test_both_tools_show_the_format_and_the_weights_by_encoding():
    compile_model(MODEL)
    for text in omrun("model.om", "--info"), atc("--mode=6", "--om=model.om"):
        assert "format: 2\n" in text
        assert "weights as plain: 1, in 80 bytes\n" in text
        assert f"weights as panels: 1, in {40 * 32 * 4} bytes\n" in text
        assert "features of DenseOp: MatMul\n" in text
    old = Path(__file__).parent / "format1/dynamic_int8.om"
    for text in omrun(old, "--info"), atc("--mode=6", f"--om={old}"):
        assert "format: 1\n" in text
        assert "weights as int8_panels" in text


def test_products_with_different_zero_points_share_their_int8_weights():
    weights = np.random.default_rng(0).integers(-60, 60, (32, 16), np.int8)
    model = onnx_model(
        """(uint8[N,32] a, uint8[M,32] b) => (p, q) {
            p = MatMulInteger(a, w, "", one)
            q = MatMulInteger(b, same, "", two)
        }""",
        {"w": weights, "same": weights.copy(), "one": np.int8(1), "two": np.int8(2)},
    )
    feeds = {"a": np.full((1, 32), 3, np.uint8), "b": np.arange(64, dtype=np.uint8).reshape(2, 32)}
    assert_outputs(compile_model(model).run(feeds), onnxruntime_outputs(model, feeds))
    assert described()["encodings"]["int8_panels"] == {"weights": 1, "bytes": 32 * 16 + 8}
