import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator
from support.devices import SHORT_FLOAT_MODES, assert_within_rounding, kernels_in_trace, run_thrice
from support.models import assert_outputs, compile_model, onnx_model
from support.vector_targets import on_each_target


def suits_short_floats(model, tensors):
    """Not if a tensor is beyond float16, or if it divides by a product, which may be near 0."""
    products = {node.output[0] for node in model.graph.node if node.op_type == "MatMul"}
    divisors = {node.input[1] for node in model.graph.node if node.op_type == "Div"}
    floats = [x[np.isfinite(x)] for x in map(np.asarray, tensors) if x.dtype.kind == "f"]
    return not products & divisors and all((abs(x) <= 65504).all() for x in floats)


def check_on_device(model, feeds, expected, tolerance, flags):
    if "--precision_mode_v2=mixed_bfloat16" in flags:
        outputs = run_thrice(compile_model(model, *flags), feeds)
        assert_within_rounding(outputs, expected, "mixed_bfloat16")
        return
    assert_outputs(run_thrice(compile_model(model, *flags), feeds), expected, tolerance, tolerance)
    for mode in (
        SHORT_FLOAT_MODES if suits_short_floats(model, [*feeds.values(), *expected]) else []
    ):
        shorter = compile_model(model, *flags, f"--precision_mode_v2={mode}")
        assert_within_rounding(run_thrice(shorter, feeds), expected, mode)


@pytest.fixture
def each_target():
    return on_each_target


@pytest.fixture
def check(device, each_target):
    """Compiles a graph in ONNX's text form, and checks its outputs on every vector target,
    and in every precision on a device other than the CPU.

    They are compared with `expected`, or else with ONNX's reference. Returns the CPU's kernels.
    """

    def compile_and_check(text, weights, feeds, expected=None, tolerance=2e-5, flags=()):
        model = onnx_model(text, weights, opset=20)
        if expected is None:
            with np.errstate(all="ignore"):
                expected = ReferenceEvaluator(model).run(None, feeds)
        if device != "cpu":
            check_on_device(model, feeds, expected, tolerance, flags)
        for actual in each_target(model, feeds, flags):
            assert_outputs(actual, expected, rtol=tolerance, atol=tolerance)
        return kernels_in_trace()

    return compile_and_check
