"""What old exporters and model zoos hold: experimental ops, live Dropout, oversized pools."""

import numpy as np
import onnx
import pytest
from ops.against_onnxruntime import Fixed, Open, check_node, node_model, run_node
from support.models import assert_outputs, compile_model, onnx_model, random

IMAGE = Open(random(2, 3, 6, 7), 0, 2, 3)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("Affine", [], {"alpha": 2.0, "beta": -1.0}),
        ("Scale", [], {"scale": 3.0}),
        ("ScaledTanh", [], {"alpha": 2.0, "beta": 0.5}),
        ("ParametricSoftplus", [], {"alpha": 2.0, "beta": 0.5}),
        ("ThresholdedRelu", [], {"alpha": 0.5}),
        ("ImageScaler", [], {"scale": 0.5, "bias": [1.0, 2.0, 3.0]}),
        ("Crop", [], {"border": [1, 2, 3, 0]}),
        ("Crop", [], {"border": [1, 2, 0, 0], "scale": [3, 4]}),
        ("DynamicSlice", [np.array([1, -4]), np.array([99, -1]), Fixed([1, 3])], {}),
        ("MeanVarianceNormalization", [], {}),
        ("MeanVarianceNormalization", [], {"across_channels": 1}),
        ("MeanVarianceNormalization", [], {"normalize_variance": 0}),
    ],
)
def test_an_experimental_op(op, inputs, attrs):
    check_node(op, [IMAGE, *inputs], opset=8, **attrs)


def test_constant_fill():
    attrs = {"input_as_shape": 1, "extra_shape": [4], "value": 2.0}
    outputs = run_node("ConstantFill", [np.array([2, 3])], opset=8, **attrs)
    assert_outputs(outputs, [np.full((2, 3, 4), 2, np.float32)])


@pytest.mark.parametrize("open_axes", [(), (2, 3)])
@pytest.mark.parametrize("op", ["AveragePool", "MaxPool", "LpPool"])
@pytest.mark.parametrize("attrs", [{}, {"pads": [1, 0, 0, 0]}, {"auto_pad": "VALID"}])
def test_a_pool_whose_window_overhangs_the_map(op, attrs, open_axes):
    x = Open(random(1, 2, 5, 9), *open_axes)
    check_node(op, [x], kernel_shape=[7, 3], strides=[3, 2], **attrs)


def test_dropout_follows_its_ratio_and_mode_at_run_time():
    x = random(100, 100)
    model = compile_model(node_model("Dropout", [x, np.float32(0), np.bool_(0)], outputs=2)[0])

    def run(ratio, training):
        return model.run({"x0": x, "x1": np.array(ratio, np.float32), "x2": np.array(training)})

    y, mask = run(0.25, True)
    assert 0.7 < mask.mean() < 0.8
    assert_outputs([y], [x * mask / np.float32(0.75)])
    assert (run(0.25, True)[1] != mask).any()
    for ratio, training in [(0.25, False), (0, True)]:
        assert_outputs(run(ratio, training), [x, np.ones(x.shape, bool)], rtol=0, atol=0)
    with pytest.raises(Exception, match="less than 1"):
        run(1, True)


def test_equal_dropouts_draw_apart_and_a_seed_repeats():
    text = """(float[500] x) => (a, b, c) <bool on = {1}> {
        a = Dropout(x, "", on)  b = Dropout(x, "", on)  c = Dropout<seed = 7>(x, "", on) }"""
    model = compile_model(onnx_model(text), "--export_onnx=exported.onnx")
    onnx.checker.check_model("exported.onnx")
    feeds = {"x": np.ones(500, np.float32)}
    a, b, c = model.run(feeds)
    assert set(a) == set(c) == {0, 2}
    assert (a != b).any()
    assert (model.run(feeds)[2] == c).all()
