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
