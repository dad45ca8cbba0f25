"""The qnn target, with Qualcomm's compiler. tests/devices runs its code."""

import re
import sys
import venv
from pathlib import Path

import numpy as np
import pytest
from support.models import onnx_model, random, save
from support.npu import WHEEL
from support.targets import build, failure, save_two_parts

ALL_PARTS = ["--target_option=call_cost=0", "--target_option=byte_cost=0"]
FLAGS = ["--soc_version=SM8650", *ALL_PARTS]

needs_tools = pytest.mark.skipif(WHEEL is None, reason="run ./build.sh npu")


def test_missing_tools_are_named_with_the_way_to_install_them():
    save_two_parts()
    venv.create("bare", symlinks=True)
    python = Path("bare/bin", Path(sys.executable).name).absolute()
    message = failure(*FLAGS, target="qnn", env={"ATC_PYTHON": python, "PYTHONPATH": ""})
    assert "has no onnxruntime_qnn. Run './build.sh npu'" in message


@needs_tools
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "name the chip, such as SM8550"),
        (["--soc_version=SM9999"], "does not know that --soc_version; name the chip"),
        (["--soc_version=99999"], "does not know that --soc_version; name the chip"),
        (["--soc_version=SM8650", "--target_option=vtcm_mb=-1"], "Invalid vtcm_mb"),
    ],
)
def test_a_bad_chip_or_option_is_an_error(flags, message):
    save_two_parts()
    assert message in failure(*flags, *ALL_PARTS, target="qnn")


@needs_tools
def test_an_unknown_chip_is_an_error_though_no_part_is_worth_its_copies():
    save_two_parts()
    assert "does not know that --soc_version" in failure("--soc_version=SM9999", target="qnn")


@needs_tools
def test_each_refused_node_has_the_providers_reason_and_builds_repeat():
    text = """(float[2,8] x, float[1,2,2,2,2,2] k) => (y, z) {
        [product] a = MatMul(x, w)  [arc] y = Acos(a)  [deep] z = Softmax(k) }"""
    save(onnx_model(text, {"w": random(8, 8)}))
    done = build(*FLAGS, "--target_option=jobs=1", target="qnn")
    assert "qnn refuses Acos: Operators of type `Acos` are not supported" in done.output
    assert re.search(r"qnn refuses Softmax: Qualcomm's backend rejects .*error \d+", done.output)
    assert done.om.count(b"ep_cache_context") == 1
    assert build(*FLAGS, "--cache_mode=off", target="qnn").om == done.om


@needs_tools
def test_a_quantised_model_is_taken_whole():
    text = """(float[1,4,8,8] x) => (y) {
        xq = QuantizeLinear(x, scale, zero)  xd = DequantizeLinear(xq, scale, zero)
        wd = DequantizeLinear<axis = 0>(w, scales)  c = Conv(xd, wd)
        cq = QuantizeLinear(c, scale, zero)  y = DequantizeLinear(cq, scale, zero) }"""
    weights = {"scale": np.float32(0.05), "zero": np.uint8(128)}
    weights |= {"w": (random(4, 4, 3, 3) * 30).astype(np.int8), "scales": np.float32([0.01] * 4)}
    save(onnx_model(text, weights))
    assert build(*FLAGS, "--require_npu", target="qnn").om.count(b"ep_cache_context") == 1


@needs_tools
def test_a_quantiser_that_is_left_alone_stays_on_the_cpu():
    text = "(uint8[2,8] x) => (y) { y = DequantizeLinear(x, scale) }"
    save(onnx_model(text, {"scale": np.float32(0.05)}))
    assert "no part of a lone quantiser" in build(*FLAGS, target="qnn").output
