"""Initializers that are also inputs: a run may feed them or leave them out."""

from pathlib import Path

import numpy as np
import pytest
from ge.rt2 import Error
from lowering.checking import build
from onnx import helper
from support.custom_ops import write_ops
from support.models import assert_outputs, compile_model, onnx_model, random, save
from support.npu import TESTNPU
from support.programs import atc, omrun, run, write

X = random(2, 3)
GAIN = "(float[2,3] x, float[1] gain) => (y) <float[1] gain = {2}> { y = Mul(x, gain) }"


def with_weights_as_inputs(model):
    for tensor in model.graph.initializer:
        model.graph.input.append(
            helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        )
    return model


def network(width):
    text = f"""(float[N,{width},6,6] x) => (y) {{
      a = Conv(x, filter)  b = BatchNormalization(a, scale, shift, mean, variance)  y = Relu(b)
    }}"""
    weights = {name: random(width, seed=len(name)) for name in ("scale", "shift", "mean")}
    weights["variance"] = np.full(width, 2, np.float32)
    return onnx_model(text, {"filter": random(width, width, 3, 3) / width, **weights})


def test_a_default_is_fed_or_left_out():
    runs = [{"x": X}, {"x": X, "gain": np.float32([5])}, {"x": X}]
    model = build(onnx_model(GAIN), *runs).model
    assert [info.name for info in model.inputs] == ["x"]
    assert [(info.name, info.shape) for info in model.optional_inputs] == [("gain", (1,))]
    assert_outputs(model.session().run({"x": X, "gain": [3]}), [3 * X])
    with pytest.raises(Error, match=r"input 'gain': expected float32\[1\]"):
        model.run({"x": X, "gain": [1, 2]})
    with pytest.raises(Error, match=r"'x' is missing.*optionally 'gain'"):
        model.run({"gain": [1]})


def test_omrun():
    compile_model(onnx_model(GAIN))
    assert "input  gain: float32[1], optional" in omrun("model.om", "--info")
    np.save("x.npy", X)
    np.save("gain.npy", np.float32([5]))
    for flags, gain in [([], 2), (["--input=gain=gain.npy"], 5)]:
        omrun("model.om", "--input=x=x.npy", "--outputs=y.npz", *flags)
        assert_outputs([np.load("y.npz")["y"]], [gain * X])


def test_acl(acl_client):
    text = """(float[2,3] x, float gain, float shift) => (y) <float gain = {2}, float shift = {1}> {
      scaled = Mul(x, gain)  y = Add(scaled, shift)
    }"""
    compile_model(onnx_model(text))
    assert run(acl_client, "defaults", "model.om") == "defaults passed\n"


def test_a_default_that_nothing_reads():
    text = "(float[2,3] x, float truncation) => (y) <float truncation = {1}> { y = Abs(x) }"
    build(onnx_model(text), {"x": X}, {"x": X, "truncation": np.array(0.5, np.float32)})


def test_defaults_that_decide_shapes_and_branches():
    text = """(float[N,3] x, int64[2] shape, bool flag, float[K] extra) => (y, z)
    <int64[2] shape = {3, -1}, bool flag = {1}, float[1] extra = {7}> {
      y = Reshape(x, shape)
      z = If(flag) <then_branch = a () => (t) { t = Concat<axis=0>(extra, extra) },
                    else_branch = b () => (e) { e = Neg(extra) }>
    }"""
    fed = {"shape": np.int64([1, 6]), "flag": np.array(False), "extra": random(4)}
    alone = [{"x": X, name: value} for name, value in fed.items()]
    build(onnx_model(text), {"x": X}, *alone, {"x": X, **fed})


def test_a_default_that_is_needed_at_compile_time_stays_a_constant():
    text = """(float[2,3] x, int64[1] axes, float gain) => (y)
    <int64[1] axes = {1}, float gain = {2}> { sum = ReduceSum(x, axes)  y = Mul(sum, gain) }"""
    assert "input 'axes' keeps its default" in atc(
        f"--model={save(onnx_model(text))}", "--output=m"
    )
    model = build(onnx_model(text), {"x": X}, {"x": X, "gain": np.array(3, np.float32)}).model
    with pytest.raises(Error, match=r"'axes' was compiled as a constant.*--input_shape"):
        model.run({"x": X, "axes": [0]})


def test_a_target_keeps_all_defaults_with_one_note():
    model = save(with_weights_as_inputs(network(4)))
    log = atc(f"--model={model}", "--output=m", "--input_shape=x:1,4,6,6", TESTNPU)
    assert log.count("keeps its default") == 1
    assert "like 4 more, and cannot be fed: --max_error and --target" in log


def whole_graph_pass(body):
    source = f"""
        from ge.passes import FusionBasePass, PassStage, register_fusion_pass

        @register_fusion_pass(name="Whole", stage=PassStage.BEFORE_INFER_SHAPE)
        class Whole(FusionBasePass):
            def run(self, graph, context):
                {body}
    """
    return f"--py_pass_path={write('whole.py', source)}"


def test_many_defaults_that_are_needed_at_compile_time_are_found_at_once():
    weights = {}
    nodes = ""
    for k in range(40):
        weights |= {f"axes{k}": np.int64([1]), f"order{k}": np.int64([2, 0, 1])}
        weights[f"gain{k}"] = random(3, seed=k)
        nodes += f""" sum{k} = ReduceMean(x{k}, axes{k})  picked{k} = Gather(gain{k}, order{k})
                      x{k + 1} = Add(sum{k}, picked{k})"""
    model = with_weights_as_inputs(onnx_model(f"(float[2,3] x0) => (x40) {{ {nodes} }}", weights))
    log = atc(f"--model={save(model)}", "--output=m", whole_graph_pass('print("visited")'))
    assert log.count("visited") == 3
    built = build(model, {"x0": X}, {"x0": X, "gain7": random(3), "order39": np.int64([1, 1, 0])})
    feedable = [name for name in weights if not name.startswith("axes")]
    assert [info.name for info in built.model.optional_inputs] == feedable
    with pytest.raises(Error, match="'axes39' was compiled as a constant"):
        built.model.run({"x0": X, "axes39": [0]})


@pytest.mark.parametrize(
    ("axis", "nodes"),
    [
        (np.int64([1]), "sum = Slice(x, index, end, axis)"),
        (np.int64([1]), "axes = Neg(axis)  sum = ReduceSum(x, axes)"),
        (np.float32([1]), "axes = Cast<to=7>(axis)  sum = ReduceSum(x, axes)"),
        (np.int64([1]), "a = ReduceSum(x, axis)  sum = Squeeze(a)"),
        (
            np.int64([1]),
            """sum = If(flag) <then_branch = a () => (t) { t = ReduceSum(x, axis) },
                               else_branch = b () => (e) { e = Neg(x) }>""",
        ),
    ],
    ids=["direct", "computed", "float", "open rank", "subgraph"],
)
def test_a_default_that_is_needed_leaves_all_others_to_be_fed(axis, nodes):
    others = {"index": np.int64([0]), "end": np.int64([2]), "flag": np.array(True)}
    others["gain"] = np.float32([2])
    text = (
        f"(float[N,3] x) => (y) {{ {nodes}  picked = Gather(sum, index)  y = Mul(picked, gain) }}"
    )
    model = with_weights_as_inputs(onnx_model(text, {"axis": axis, **others}))
    fed = {"index": np.int64([1]), "end": np.int64([3]), "flag": np.array(False)}
    built = build(model, {"x": X}, {"x": X, **fed}, {"x": X, "gain": np.float32([3])})
    assert [info.name for info in built.model.optional_inputs] == list(others)


def test_a_default_without_which_a_custom_op_fails_stays_a_constant():
    write_ops("""
        @register_op(op_type="Twice")
        def meta(x: TensorDesc) -> TensorDesc:
            rows, columns = x.shape.origin_shape.dims
            return TensorDesc([rows, math.gcd(rows, columns)], x.data_type)  # Not for open sizes.

        register_op_body(op_type="Twice")(lambda x: 2 * x)
    """)
    text = """(float[2,3] x) => (y) {
      a = ReduceSum(x, axes)  b = Tile(a, repeats)  c = vendor.Twice(b)  y = Mul(c, gain)
    }"""
    weights = {"axes": np.int64([1]), "repeats": np.int64([1, 1]), "gain": np.float32([1])}
    model = compile_model(with_weights_as_inputs(onnx_model(text, weights)), "--py_op_path=ops.py")
    assert [info.name for info in model.optional_inputs] == ["gain"]
    assert_outputs(model.run({"x": X, "gain": [3]}), [6 * X.sum(1, keepdims=True)])


def test_a_default_stays_a_constant_if_a_pass_would_put_another_input_in_its_place():
    body = """inputs = [n for n in graph.get_direct_nodes() if n.type == "Data"]
                added = graph.add_node("Data", name="offset", index=len(inputs))
                added.update_output_desc(0, inputs[0].get_output_desc(0))"""
    model = compile_model(onnx_model(GAIN), whole_graph_pass(body))
    assert [info.name for info in model.inputs + model.optional_inputs] == ["x", "offset"]
    assert_outputs(model.run({"x": X, "offset": X}), [2 * X])


def test_the_weights_of_a_small_model_are_fed_and_cost_no_step():
    x = random(2, 4, 6, 6)
    fed = [{"x": x, "filter": random(4, 4, 3, 3, seed=1)}, {"x": x, "mean": random(4, seed=1)}]
    listed = build(with_weights_as_inputs(network(4)), {"x": x}, *fed)
    assert listed.steps == build(network(4)).steps


@pytest.mark.parametrize(("width", "ir_version"), [(64, 10), (4, 3)])
def test_an_old_export_stores_and_runs_what_a_new_one_does(width, ir_version):
    old = with_weights_as_inputs(network(width))
    old.ir_version = ir_version
    plain = build(network(width))
    listed = build(old, {"x": random(1, width, 6, 6)})
    assert (listed.steps, listed.weight_bytes) == (plain.steps, plain.weight_bytes)
    assert listed.model.optional_inputs == []
    with pytest.raises(Error, match="--input_shape"):
        listed.model.run({"x": random(1, width, 6, 6), "mean": random(width)})


def test_a_default_beside_large_weights_leaves_them_stored_once():
    text = """(float[N,256] x, float[256] shift) => (y) {
      a = Add(x, shift)  b = MatMul(a, u)  c = Tanh(b)  y = MatMul(c, v)
    }"""
    weights = {"u": random(256, 256) / 16, "v": random(256, 256, seed=1) / 16, "shift": random(256)}
    x = random(3, 256)
    built = build(onnx_model(text, weights), {"x": x}, {"x": x, "shift": random(256, seed=1)})
    assert built.weight_bytes == sum(weight.nbytes for weight in weights.values())


def test_passes_and_flags_apply_to_the_runs_that_feed_one():
    source = """
        from ge.passes import PassStage, PatternFusionPass, pattern, register_fusion_pass

        @register_fusion_pass(name="Plus", stage=PassStage.BEFORE_INFER_SHAPE)
        class Plus(PatternFusionPass):
            @pattern
            def product(self, inputs):
                return inputs[0] * inputs[1]

            def replacement(self, inputs):
                return inputs[0] + inputs[1]
    """
    flags = [f"--py_pass_path={write('plus.py', source)}", "--output_type=DOUBLE"]
    files = []
    for _ in ("recorded", "replayed"):
        model = compile_model(onnx_model(GAIN), *flags)
        assert_outputs(model.run({"x": X}), [np.float64(X + 2)])
        assert_outputs(model.run({"x": X, "gain": [5]}), [np.float64(X + 5)])
        files.append(Path("model.om").read_bytes())
    assert files[0] == files[1]


def test_with_state_and_gears():
    text = """(float[3] total, float[N,3] x, float gain) => (sum, seen) <float gain = {2}> {
      y = Mul(x, gain)  row = ReduceMax<keepdims=0>(y)  sum = Add(total, row)  seen = Add(y, total)
    }"""
    flags = ["--state=total:sum", "--input_shape=x:-1,3", "--dynamic_batch_size=1,2"]
    session = compile_model(onnx_model(text), *flags).session()
    assert_outputs(session.run({"x": X, "gain": 3}), [3 * X])
    assert_outputs(session.run({"x": X}), [2 * X + (3 * X).max()])
