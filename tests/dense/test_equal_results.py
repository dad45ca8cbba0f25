"""Equal data gives equal bits, in a whole vector or in a tail, and on any thread."""

import numpy as np
import pytest
from support.models import onnx_model, random


def assert_alike(each_target, nodes, feeds, axis, weights=None):
    """Every output repeats along `axis`. `nodes` are written without their outputs."""
    inputs = ", ".join(f"float{list(x.shape)} {name}" for name, x in feeds.items())
    names = [f"y{i}" for i in range(len(nodes))]
    body = " ".join(f"{name} = {node}" for name, node in zip(names, nodes, strict=True))
    model = onnx_model(f"({inputs}) => ({', '.join(names)}) {{ {body} }}", weights, opset=20)
    for outputs in each_target(model, feeds):
        for node, y in zip(nodes, outputs, strict=True):
            assert (y == y.take([0], axis)).all(), node


@pytest.mark.parametrize("channels", [7, 35, 1003, 1025])
def test_channels_of_reductions(each_target, channels):
    x = random(9, 169, 1).repeat(channels, 2)
    nodes = ["ReduceMean(x, middle)", "ReduceSum(x, outer)", "CumSum(x, one)"]
    assert_alike(each_target, nodes, {"x": x}, 2, {"middle": [1], "outer": [0, 1], "one": 1})


def test_channels_of_convolutions_and_pools(each_target):
    weights = {
        "w": random(1, 3, 3, 3).repeat(75, 0),
        "each": random(1, 1, 3, 3).repeat(75, 0),
        "bias": np.full(75, 0.3, np.float32),
    }
    nodes = [
        "Conv(x, w, bias)",
        "GlobalAveragePool(y0)",
        "AveragePool<kernel_shape=[3,3]>(y0)",
        "Conv<group=75>(y0, each, bias)",
        "InstanceNormalization(y0, bias, bias)",
    ]
    assert_alike(each_target, nodes, {"x": random(2, 3, 15, 15)}, 1, weights)


def test_columns_of_products_and_functions(each_target):
    weights = {"w": random(401, 1).repeat(75, 1) / 20, "gain": np.full(75, 0.3, np.float32)}
    nodes = ["Gemm(x, w, gain)"]
    nodes += [f"{op}(y0)" for op in ["Gelu", "Tanh", "Sigmoid", "Sin", "Softplus", "Softmax"]]
    assert_alike(each_target, nodes, {"x": random(50, 401)}, 1, weights)


def test_rows_of_products_norms_and_powers(each_target):
    """The last row may be left alone in its chunk, where its exponent is uniform."""
    for rows in [13, 253]:
        feeds = {"x": random(1, 40).repeat(rows, 0), "three": np.full((rows, 1), 3, np.float32)}
        nodes = ["MatMul(x, w)", "LayerNormalization(x, gain, gain)", "Softmax(x)", "Pow(x, three)"]
        assert_alike(each_target, nodes, feeds, 0, {"w": random(40, 21), "gain": random(40)})
