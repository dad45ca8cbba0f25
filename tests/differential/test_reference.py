import numpy as np
import pytest
from differential.reference import Reference, annotate
from support.models import onnx_model

FEEDS = {"a": np.float32([1000, 1e-3, 1]), "b": np.float32([1, 1e-4, 1])}


def check(errors):
    model = onnx_model("(float[3] a, float[3] b) => (float[3] y) { y = Sub(a, b) }")
    annotate(model.graph.node[0], shaken=[0, 1])
    Reference(model).check([FEEDS["a"] - FEEDS["b"] + np.float32(errors)], FEEDS)


def test_terms_that_cancel_may_leave_their_rounding():
    check([0, 0, 1e-6])


@pytest.mark.parametrize("errors", [[1, 0, 0], [0, 1e-6, 0], [0, 0, 1e-3], [0, np.nan, 0]])
def test_each_element_is_judged_by_its_own_size(errors):
    with pytest.raises(AssertionError, match="1 of 3 elements are off"):
        check(errors)


def test_a_tie_that_is_seldom_tipped_may_round_either_way_and_no_other():
    """The shakes reach 5e-5 of each element, and so cross its tie about once in thirty."""
    text = """(float[200] x) => (float[200] y) {
        q = QuantizeLinear(x, one)  y = DequantizeLinear(q, one) }"""
    model = onnx_model(text, {"one": np.float32(1)})
    annotate(model.graph.node[0], shaken=[0])
    feeds = {"x": np.full(200, 100.5 * (1 - 4.67e-5), np.float32)}
    Reference(model).check([np.full(200, 101, np.float32)], feeds)
    with pytest.raises(AssertionError, match="elements are off"):
        Reference(model).check([np.full(200, 99, np.float32)], feeds)
    with pytest.raises(AssertionError, match="200 of 200 elements are off"):
        Reference(model).check([np.full(200, 101, np.float32)], {"x": feeds["x"] - 0.001})
