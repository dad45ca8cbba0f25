"""Wide and long graphs cost the compiler and the file no more than their size."""

import sys
from pathlib import Path

import numpy as np
import pytest
from ge.rt2 import Error
from lowering.checking import build
from support.models import assert_outputs, compile_model, onnx_model, random, save
from support.programs import BIN, run


def each(pattern, count, between=" "):
    return between.join(pattern.format(i=i, next=i + 1) for i in range(count))


def of_open_inputs(count, body):
    inputs = each("float[?,2] x{i}", count, ", ")
    body = body.replace("ALL", each("x{i}", count, ", "))
    return onnx_model(f"({inputs}) => (y) {{ {body} }}")


def broadcasting(op):
    def make(count):
        feeds = {f"x{i}": random(3 if i % 20 == 19 else 1, 2, seed=i) for i in range(count)}
        return of_open_inputs(count, f"y = {op}(ALL)"), feeds

    return make


def joined(count):
    feeds = {f"x{i}": random(i % 3, 2, seed=i) for i in range(count)}
    return of_open_inputs(count, "y = Concat<axis=0>(ALL)"), feeds


def split(count):
    parts = each("y{i}", count, ", ")
    text = f"(float[N] x, int64[{count}] s) => ({parts}) {{ {parts} = Split(x, s) }}"
    sizes = np.arange(count) % 3
    return onnx_model(text), {"x": random(sizes.sum()), "s": sizes}


def pooled_and_joined(count):
    step = """p{i} = MaxPool<kernel_shape=[1], strides=[1000]>(c{i})
              c{next} = Concat<axis=2>(p{i}, c{i})"""
    text = f"(float[1,1,N] c0) => (c{count}) {{ {each(step, count)} }}"
    return onnx_model(text), {"c0": random(1, 1, 5)}


@pytest.mark.parametrize(
    "make", [broadcasting("Sum"), broadcasting("Max"), joined, split, pooled_and_joined]
)
def test_the_file_grows_as_the_graph_does(make):
    sizes = []
    for count in (60, 240):
        build(*make(count))
        sizes.append(Path("model.om").stat().st_size)
    assert sizes[1] < 4.5 * sizes[0]


def test_the_last_of_many_sizes_is_still_checked():
    model, feeds = broadcasting("Sum")(60)
    with pytest.raises(Error, match="the sizes 3 and 2 do not broadcast"):
        compile_model(model).run(feeds | {"x59": random(2, 2)})


def compiler_peak_bytes(model):
    """Measured from a small parent, since a child starts with its parent's peak."""
    script = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""
    command = [BIN / "atc", f"--model={save(model)}", "--output=model"]
    return int(run(sys.executable, "-c", script, *command).split()[-1]) * 1024


WEIGHT = random(256, 256)


def changed_weights(step):
    def make(count):
        text = f"(float[1,256] x) => (y) {{ {each(step, count)} y = MatMul(x, w{count}) }}"
        return onnx_model(text, {"w0": WEIGHT, "half": np.float32(0.5)})

    return make


def normalized(count):
    steps = each("v{next} = BatchNormalization(v{i}, ones, shift, shift, ones)", count)
    text = f"(float[1,256,1,1] x) => (v{count}) {{ v0 = Conv(x, w) {steps} }}"
    ones = np.ones(256, np.float32)
    return onnx_model(text, {"w": WEIGHT[..., None, None], "ones": ones, "shift": random(256)})


@pytest.mark.parametrize(
    "make",
    [
        changed_weights("w{next} = Add(w{i}, half)"),
        changed_weights("t{i} = Transpose(w{i}) w{next} = Neg(t{i})"),
        normalized,
    ],
)
def test_folding_a_chain_keeps_no_weights_from_its_middle(make):
    short, long = compiler_peak_bytes(make(2)), compiler_peak_bytes(model := make(300))
    assert long - short < 100 * WEIGHT.nbytes
    shape = [size.dim_value for size in model.graph.input[0].type.tensor_type.shape.dim]
    build(model, {"x": random(*shape)}, rtol=1e-3, atol=1e-2)


def test_a_folded_weight_that_two_nodes_read_reaches_both():
    text = """(float[40,40] x) => (y, z, w2) {
      w1 = Neg(w0) w2 = Abs(w1) y = Add(x, w1) w3 = Mul(w1, w2) total = ReduceSum(w3)
      z = Mul(x, total)
    }"""
    x, w = random(40, 40), random(40, 40, seed=1)
    outputs = compile_model(onnx_model(text, {"w0": w})).run({"x": x})
    assert_outputs(outputs, [x - w, x * (-w * abs(w)).sum(), abs(w)], atol=1e-3)
