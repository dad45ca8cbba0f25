import json
from pathlib import Path

import numpy as np
import pytest
from ge.rt2 import Error
from lowering.checking import build
from support.models import assert_outputs, onnx_model, random


def effects(name):
    (report,) = json.loads(Path("fusion_result.json").read_text()).values()
    return int(report["graph_fusion"].get(name, {"effect_times": 0})["effect_times"])


def test_constants_and_static_shapes_fold():
    model = onnx_model(
        """(float[2,3] x) => (y) {
          root = Sqrt(w)
          turned = Transpose(root)
          size = Shape(x)
          shaped = Reshape(turned, size)
          y = Add(x, shaped)
        }""",
        {"w": np.abs(random(2, 3))},
    )
    assert build(model, {"x": random(2, 3)}).steps == 1
    assert effects("ConstantFolding") == 4


def test_folding_reveals_the_axes_of_later_nodes():
    model = onnx_model("""(float[2,3,4] x) => (y) <float[1] real = {1.7}> {
      axes = Cast<to=7>(real)
      total = ReduceSum<keepdims=0>(x, axes)
      y = Shape(total)
    }""")
    build(model, {"x": random(2, 3, 4)})
    assert effects("ConstantFolding") == 2


def test_a_large_fill_is_not_folded():
    model = onnx_model("""(float[1] x) => (y) <int64[2] size = {1000, 1000}> {
      zeros = ConstantOfShape(size)
      y = Add(zeros, x)
    }""")
    assert build(model, {"x": random(1)}).weight_bytes < 1000
    assert effects("ConstantFolding") == 0


def test_a_fold_that_fails_is_left_to_the_run_that_reaches_it():
    model = onnx_model("""(bool flag, float[2] x) => (y) {
      y = If(flag) <
        then_branch = a () => (t) <float[2] table = {1,2}, int64[2] at = {0,7}> {
          t = Gather(table, at)
        },
        else_branch = b () => (e) { e = Neg(x) }>
    }""")
    compiled = build(model).model
    assert_outputs(compiled.run({"flag": np.array(False), "x": random(2)}), [-random(2)])
    with pytest.raises(Error, match="7"):
        compiled.run({"flag": np.array(True), "x": random(2)})


def conv_then_norm(outputs="y"):
    statistics = {
        name: random(4, seed=seed) for seed, name in enumerate(["scale", "shift", "mean"])
    }
    return onnx_model(
        f"""(float[N,2,5,5] x) => ({outputs}) {{
          c = Conv<group=2>(x, w)
          y = BatchNormalization<epsilon=0.2>(c, scale, shift, mean, variance)
        }}""",
        statistics | {"w": random(4, 1, 3, 3), "variance": np.abs(random(4))},
    )


def test_batch_norm_moves_into_the_convolution():
    build(conv_then_norm(), {"x": random(2, 2, 5, 5)})
    assert effects("BatchNormFolding") == 1


def test_batch_norm_stays_when_the_convolution_is_returned_too():
    build(conv_then_norm("y, c"), {"x": random(2, 2, 5, 5)})
    assert effects("BatchNormFolding") == 0


def test_a_built_in_pass_can_be_switched_off():
    flags = ["--optimization_switch=BatchNormFolding:off"]
    build(conv_then_norm(), {"x": random(2, 2, 5, 5)}, flags=flags)
    assert effects("BatchNormFolding") == 0


def test_equal_nodes_merge_but_equal_weights_wait_for_lowering():
    model = onnx_model(
        """(float[3] x) => (p, q) {
          t1 = Tanh(x)
          t2 = Tanh(x)
          p = Add(t1, a)
          q = Add(t2, b)
        }""",
        {"a": random(3), "b": random(3)},
    )
    build(model, {"x": random(3)})
    assert effects("CommonSubexpressionElimination") == 1


def test_dead_code_costs_nothing():
    model = onnx_model(
        "(float[N,64] x) => (y) { unused = MatMul(x, w)\n y = Neg(x) }", {"w": random(64, 64)}
    )
    assert build(model, {"x": random(2, 64)})[1:] == (1, 0)
