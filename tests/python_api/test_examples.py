"""The passes in docs/examples/passes, through atc and against ONNX Runtime."""

import re
import sys

import numpy as np
import pytest
from support.models import assert_outputs, compile_model, onnx_model, onnxruntime_outputs, random
from support.plugins import fusion_counts
from support.programs import ROOT, run, write

EXAMPLES = ROOT / "docs/examples/passes"


def effects(example, name, model, x):
    """How often the example fused. The model must give the same results all the same."""
    compiled = compile_model(model, f"--py_pass_path={EXAMPLES / example}", "--verify")
    assert_outputs(compiled.run({"x": x}), onnxruntime_outputs(model, {"x": x}), atol=1e-4)
    return fusion_counts(name)[1]


def convolutions():
    text = """(float[N, 4, 8, 7] x) => (y) {
      a = Conv<group = 2, strides = [2, 1], pads = [1, 0, 2, 1]>(x, w1, b1)
      b = BatchNormalization<epsilon = 0.01>(a, scale, offset, mean, variance)
      c = Conv<group = 3, dilations = [1, 2]>(b, w2)
      y = BatchNormalization(c, scale, offset, mean, variance)
    }"""
    vectors = {name: random(6, seed=i) for i, name in enumerate(["b1", "scale", "offset", "mean"])}
    weights = {"w1": random(6, 2, 3, 3), "w2": random(6, 2, 2, 2), "variance": abs(random(6)) + 0.5}
    return onnx_model(text, vectors | weights), random(2, 4, 8, 7)


def test_matmul_add_to_gemm():
    text = """(float[N, 5, 8] x) => (y) {
      p = MatMul(x, w) h = Add(p, b) q = MatMul(h, w) y = Add(b, q)
    }"""
    model = onnx_model(text, {"w": random(8, 8), "b": random(8)})
    assert effects("matmul_add_to_gemm.py", "MatMulAddToGemm", model, random(2, 5, 8)) == 2


def test_relu_before_concat():
    text = "(float[N, 3] x) => (y) { n = Neg(x) c = Concat<axis = 1>(x, n, x) y = Relu(c) }"
    assert effects("relu_before_concat.py", "ReluBeforeConcat", onnx_model(text), random(2, 3)) == 1


@pytest.mark.parametrize(
    ("example", "name"),
    [
        ("conv_to_nhwc.py", "ConvToNhwc"),
        ("split_grouped_conv.py", "SplitGroupedConv"),
        ("fold_batch_norm.py", "FoldBatchNormWithNumPy"),
    ],
)
def test_the_convolution_examples(example, name):
    assert effects(example, name, *convolutions()) == 2


def test_all_examples_in_one_compile():
    assert effects("", "ConvToNhwc", *convolutions()) == 2


@pytest.mark.parametrize(
    ("old", "new", "fusions"),
    [
        ("", "", 1),
        ("Pow(x, two)", "Mul(x, x)", 1),
        ("Mul(x, inverse)", "Div(x, root)", 1),
        ("Pow(x, two)", "Pow(x, four)", 0),
        ("(square, last)", "(square, middle)", 0),
    ],
)
def test_rms_norm(old, new, fusions):
    # As torch.onnx.export spells Llama's.
    text = """(float[N, 5, 8] x) => (y) {
      square = Pow(x, two)
      mean = ReduceMean<keepdims = 1, noop_with_empty_axes = 0>(square, last)
      variance = Add(mean, epsilon)
      root = Sqrt(variance)
      inverse = Reciprocal(root)
      normal = Mul(x, inverse)
      y = Mul(gamma, normal)
    }""".replace(old, new)
    if "Div" in text:
        text = text.replace("inverse = Reciprocal(root)", "")
    numbers = {"two": np.float32(2), "four": np.float32(4), "epsilon": np.float32(0.01)}
    model = onnx_model(text, numbers | {"last": [-1], "middle": [1], "gamma": random(8)})
    assert effects("rms_norm.py", "RecogniseRmsNorm", model, random(2, 5, 8)) == fusions


@pytest.mark.parametrize("page", ["passes.md", "python-api.md"])
def test_the_code_in_the_manual_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert blocks
    calls = "\nfor name in list(globals()):\n    name.startswith('test_') and globals()[name]()\n"
    run(sys.executable, write("manual.py", "\n".join(blocks) + calls))
