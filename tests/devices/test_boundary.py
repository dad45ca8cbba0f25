"""The boundary to devices, tried with the test device in shadow/. It needs no GPU.

The tests that are imported here run again on that device.
"""

import re

import numpy as np
import pytest
from custom_ops.test_python_runtime import test_an_execute_may_overwrite_an_input  # noqa: F401
from devices.test_any_device import (  # noqa: F401
    AFFINE,
    test_a_bad_index_names_its_node_and_the_next_run_succeeds,
    test_acl_program_with_device_memory,
    test_custom_op_example,
    test_dlpack_gives_a_copy_on_request,
    test_outputs_stay_on_the_device_and_feed_the_next_run,
    test_shapes_and_values_change_between_runs,
    test_short_floats_pass_through_every_kind_of_step,
    test_threads_share_a_model,
)
from lowering.test_control_flow import (  # noqa: F401
    test_a_carried_tensor_grows,
    test_branches_give_different_sizes,
    test_nested_loops_slice_by_their_counters,
    test_the_body_ends_the_loop_and_carried_values_change_places,
)
from runtime.test_format import check_outputs, each_fixture, flags
from runtime.test_kernels import test_gather_and_scatter, test_non_maximum_suppression  # noqa: F401
from state.test_random_sessions import (  # noqa: F401
    test_a_session_answers_as_the_model_does_without_state,
)
from support.devices import assert_within_rounding, run_thrice, traced_kernels
from support.models import assert_outputs, compile_model, onnx_model, random
from support.programs import ROOT, omrun


@pytest.fixture
def device():
    return "shadow"


@each_fixture
def test_format_1(om):
    omrun(*flags(om))
    if om.stem != "bfloat16":
        return check_outputs(om)
    # Unlike the CPU, which wrote these outputs, the device also stores tensors in 16 bits.
    with np.load("y.npz") as actual, np.load(om.with_suffix(".outputs.npz")) as expected:
        assert_within_rounding(actual.values(), expected.values(), "mixed_bfloat16")


def test_the_device_runs_some_steps_and_the_cpu_the_rest():
    text = "(float[4,64] x) => (y) { h = MatMul(x, w) t, i = TopK(h, k) y = Gather(w, i) }"
    compile_model(onnx_model(text, {"w": random(64, 48), "k": np.array([5])}))
    assert traced_kernels({"x": random(4, 64)}) == ["MatMul", "TopK (on the CPU)", "Gather"]


def test_a_tensor_between_products_is_kept_in_16_bits():
    text = "(float[8,64] x) => (y) { h = MatMul(x, w) s = Sin(h) y = MatMul(s, w) }"
    source = onnx_model(text, {"w": np.eye(64, dtype="f")})
    x = random(8, 64)
    outputs = run_thrice(compile_model(source, "--precision_mode_v2=fp16"), {"x": x})
    assert_outputs(outputs, [outputs[0].astype(np.float16).astype(np.float32)], 0, 0)
    assert_outputs(outputs, [np.sin(x)], 0, 2e-3)


def test_sizes_that_depend_on_data():
    text = "(float[N] x) => (y) { i = NonZero(x) y = Gather(x, i) }"
    model = compile_model(onnx_model(text))
    for values in [1, 0, 2, 0], [0, 3, 4, 0], [0, 0, 0, 0], [5, 6, 7, 8]:
        x = np.float32(values)
        assert_outputs(run_thrice(model, {"x": x}), [x[x != 0][None]])


@pytest.mark.parametrize(
    ("name", "built_for"),
    [
        ("unversioned", "an older runtime"),
        ("otherversion", "the runtime 9.9.9+000000000000"),
        ("unlinked", "another runtime (undefined symbol: rt2_function_of_another_release)"),
    ],
)
def test_a_library_for_another_runtime_is_refused(name, built_for):
    compile_model(onnx_model(AFFINE))
    message = omrun("model.om", f"--device={name}", "--info", status=255)
    assert f"librt2_{name}.so' was built for {built_for}" in message
    assert "install both from one build" in message


@pytest.mark.parametrize("folder", ["runtime_rt2/cuda", "tests/devices/shadow"])
def test_a_device_includes_only_the_boundary(folder):
    boundary = ("base", "contracts", "device", "encodings", "format")
    allowed = (f"{folder}/", *(f"runtime_rt2/{name}/" for name in boundary))
    sources = list((ROOT / folder).rglob("*.*"))
    assert sources
    for source in sources:
        for header in re.findall(r'#include "(.+)"', source.read_text()):
            assert header.startswith(allowed), f"{source} includes {header}"
