"""Which nodes go into which part."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from ge.rt2 import Model
from partition.building import Build, exported_parts, named_model
from support.custom_ops import write_ops
from support.models import assert_outputs, random
from support.programs import omrun, write

W = random(8, 8) / 3
X = {"x": random(4, 8)}


def graph(body, outputs="y", inputs="float[4, 8] x", **weights):
    return named_model(f"({inputs}) => ({outputs}) {{ {body} }}", {"w": W, **weights})


def test_a_path_through_the_cpu_splits_a_part():
    body = "a = MatMul(x, w) b = Erf(a) c = Relu(a) d = Add(b, c) y = MatMul(d, w)"
    build = Build(graph(body), refuse="Erf")
    assert build.parts() == [["a", "c"], ["d", "y"]]
    assert list(build.reasons()) == ["b"]
    build.check(X)


def test_branches_that_do_not_meet_share_a_part():
    body = "a = Erf(x) y = MatMul(a, w) z = Tanh(x)"
    build = Build(graph(body, "y, z, a, x, y"), refuse="Erf")
    assert build.parts() == [["y", "z"]]
    assert_outputs(build.run(X)[3:], [X["x"], build.run(X)[0]])


def test_a_custom_op_and_a_nonzero_between_two_parts_are_right_at_each_gear():
    ops = write_ops("""
        @register_op(op_type="Centre")
        def meta(x: TensorDesc) -> TensorDesc:
            return TensorDesc(x.shape, x.data_type)

        @register_op_body(op_type="Centre")
        def centre(x):
            return x - np.mean(x, axis=-1, keepdims=True)
        """)
    body = """
        a = MatMul(x, w)  b = Relu(a)
        c = ops.Centre(b)  positive = Greater(c, zero)  places = NonZero(positive)
        as_floats = Cast<to = 1>(places)  sums = ReduceSum<keepdims = 0>(as_floats)
        d = Add(c, sums)  y = MatMul(d, w)"""
    model = graph(body, "y, places", "float[N, 8] x", zero=np.float32(0))
    gears = ["--input_shape=x:-1,8", "--dynamic_batch_size=1,3,8"]
    build = Build(model, f"--py_op_path={ops}", *gears, refuse="Greater")
    for gear, rows in enumerate([1, 3, 8]):
        assert build.parts(gear) == [["a", "b"], ["d", "y"]]
        reasons = build.reasons(gear)
        assert "custom op" in reasons["c"]
        assert reasons["places"] == reasons["sums"] == "its sizes depend on the data"
        x = random(rows, 8)
        c = np.maximum(x @ W, 0) - np.maximum(x @ W, 0).mean(-1, keepdims=True)
        places = np.array(np.nonzero(c > 0))
        np.savez("x.npz", x=x)
        omrun("model.om", "--device=testnpu", "--inputs=x.npz", "--outputs=y.npz")
        y = ((c + places.sum()) @ W).astype(np.float32)
        assert_outputs(np.load("y.npz").values(), [y, places], atol=1e-4)
    with pytest.raises(Exception, match="match no gear"):
        build.run({"x": random(2, 8)})


def test_arithmetic_on_sizes_is_folded_and_a_decided_branch_is_taken():
    body = """
        rows = Shape<end = 1>(x)  many = Greater(rows, one)
        a = If(many) <then_branch = t () => (p) { p = MatMul(x, w) },
                      else_branch = e () => (q) { q = Relu(x) }>
        count = Squeeze(rows)  steps = Range(zero, count, one)  ramp = Cast<to = 1>(steps)
        shape = Concat<axis = 0>(rows, last)  column = Reshape(ramp, shape)
        y = Add(a, column)"""
    sizes = {"zero": np.int64(0), "one": np.int64(1), "last": np.array([1])}
    flags = ["--input_shape=x:-1,8", "--dynamic_batch_size=1,5", "--require_npu"]
    build = Build(graph(body, inputs="float[N, 8] x", **sizes), *flags, ops="MatMul,Relu,Add")
    for rows in (1, 5):
        build.check({"x": random(rows, 8)})


def test_control_flow_stays_on_the_cpu():
    body = """
        a = MatMul(x, w)
        b = If(flag) <then_branch = t () => (p) { p = MatMul(a, w) },
                      else_branch = e () => (q) { q = Relu(a) }>
        y = MatMul(b, w)"""
    build = Build(graph(body, inputs="float[4, 8] x, bool flag"))
    assert (build.parts(), build.reasons()) == ([["a"], ["y"]], {"b": "it is control flow"})
    for flag in (True, False):
        build.check(X | {"flag": np.array(flag)})


def test_a_check_that_a_pass_left_behind_still_runs():
    body = """
        a = MatMul(x, w)  positive = Greater(a, zero)  places = NonZero(positive)
        pairs = Reshape(places, shape)  y = Shape(pairs)"""
    count = np.count_nonzero(X["x"] @ W > 0)
    build = Build(graph(body, zero=np.float32(0), shape=np.array([2, count])))
    assert build.parts() == [["a", "positive"]]
    build.check(X)
    with pytest.raises(Exception, match="pairs"):
        build.run({"x": X["x"] * 0})


@pytest.mark.parametrize(
    ("inputs", "flags", "remedy"),
    [
        ("float[N, 8] x", [], '--input_shape="x:-1,8" and --dynamic_batch_size'),
        ("float[4, N, 8] x", ["--input_shape=x:4,1~9,8"], '"x:4,-1,8" and --dynamic_dims'),
        (
            "float[N, 8] x, float[M] z",
            ["--input_shape=x:-1,8", "--dynamic_batch_size=1,2"],
            "size 0 of the input 'z' is open",
        ),
    ],
)
def test_an_open_size_with_no_gear_names_the_flag(inputs, flags, remedy):
    assert remedy in Build(graph("y = MatMul(x, w)", inputs=inputs), *flags, status=255).console


def test_a_part_must_repay_its_call_and_its_copies():
    # Each product is 256 multiply-adds, and each tensor 128 bytes.
    body = """
        a = MatMul(x, w)  b = Erf(a)  c = MatMul(b, w)  d = MatMul(c, w)  side = Tanh(z)
        y = Add(d, side)  idle = Relu(z)"""
    model = graph(body, "y, idle", "float[4, 8] x, float[4, 8] z")
    build = Build(model, refuse="Erf", call_cost=200, byte_cost=0.5)
    assert [set(part) for part in build.parts()] == [{"c", "d", "side", "y"}]
    assert {name for name, why in build.reasons().items() if "too small" in why} == {"a", "idle"}
    build.check(X | {"z": random(4, 8, seed=1)})


def test_with_no_part_the_om_is_for_the_cpu_unless_the_npu_is_required():
    model = graph("y = MatMul(x, w)")
    assert "runs on the CPU alone" in Build(model, call_cost=1000).console
    assert_outputs(Model("model.om").run(X), [X["x"] @ W])
    assert Build(model, "--require_npu", call_cost=1000).parts() == [["y"]]


def test_equal_parts_are_stored_once():
    body = "a = MatMul(x, big) b = Erf(a) c = MatMul(b, big) d = Erf(c) y = MatMul(d, big)"
    big = random(256, 256) / 16
    build = Build(graph(body, inputs="float[1, 256] x", big=big), refuse="Erf")
    assert len(build.parts()) == 3
    assert big.nbytes < Path("model.om").stat().st_size < 1.5 * big.nbytes
    build.check({"x": random(1, 256)})


def test_a_part_is_checked_again_as_it_will_be_compiled():
    target = write(
        "fussy.py",
        """
        from ge.targets import Target, register_target

        @register_target(device="fussy", call_cost=0, byte_cost=0)
        class Fussy(Target):
            def check(self, model):
                made = {name for node in model.nodes for name in node.outputs}
                first = [n for n in model.nodes if n.op_type == "Relu" and n.inputs[0] not in made]
                refused = first + [node for node in model.nodes if node.op_type == "Erf"]
                return dict.fromkeys(refused, "not here")

            def compile(self, model):
                assert not self.check(model)
                return model.onnx
        """,
    )
    body = "a = MatMul(x, w) b = Erf(a) c = Relu(b) d = MatMul(c, w) y = Relu(d)"
    build = Build(graph(body), f"--target={target}", "--verify")
    assert build.parts() == [["a"], ["d", "y"]]
    assert "the parts were not run" in build.console


QDQ = """
    xq = QuantizeLinear(x, s, z)  xd = DequantizeLinear(xq, s, z)
    wd = DequantizeLinear(wq, ws)  bd = DequantizeLinear(bq, bs)
    g = Gemm(xd, wd, bd)  r = Relu(g)  rq = QuantizeLinear(r, s, z)
    rd = DequantizeLinear(rq, s, z)
    t = Tanh(rd)  tq = QuantizeLinear(t, s, z)  td = DequantizeLinear(tq, s, z)
    sum = Add(td, rd)  sq = QuantizeLinear(sum, s, z)  y = DequantizeLinear(sq, s, z)"""


def quantized(dtype=np.uint8, outputs="y"):
    numbers = {"s": np.float32(0.05), "ws": np.float32(0.01), "bs": np.float32(0.0005)}
    codes = {"wq": (W * 100).astype(np.int8), "bq": np.arange(8, dtype=np.int32) * 100}
    text = f"(float[4, 8] x) => ({outputs}) {{ {QDQ} }}"
    return named_model(text, numbers | codes | {"z": dtype(128)}, opset=21)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_target_sees_whole_qdq_groups(dtype):
    build = Build(quantized(dtype), "--require_npu", keep="kept")
    (part,) = exported_parts()
    onnx.checker.check_model(part, full_check=True)
    nodes = part.graph.node
    makers = {node.output[0]: node.op_type for node in nodes}
    reads = [name for node in nodes for name in node.input]
    ops = {n.op_type: [makers.get(x) for x in n.input] for n in nodes if "Linear" not in n.op_type}
    each = "DequantizeLinear"
    assert ops == {"Gemm": [each] * 3, "Relu": ["Gemm"], "Tanh": [each], "Add": [each] * 2}
    assert all(reads.count(name) <= 1 for name, op in makers.items() if op == each)
    build.check(X, atol=0.051)


def test_a_qdq_group_leaves_as_one_and_integers_cross():
    build = Build(quantized(outputs="y, rd"), refuse="Tanh", keep="kept")
    assert build.reasons()["tq"] == "it is quantised together with 't'"
    assert set(build.reasons()) == {"t", "tq"}
    last = next(part for part in exported_parts() if len(part.graph.input) == 2)
    assert {x.type.tensor_type.elem_type for x in last.graph.input} == {onnx.TensorProto.UINT8}
    build.check(X, atol=0.051)


def test_more_gears_than_blocks_may_nest():
    sizes = range(1, 81)
    body = "a = Erf(x) b = ReduceSum(a, first) y = MatMul(b, w)"
    model = graph(body, inputs="float[N, 8] x", first=np.array([0]))
    gears = f"--dynamic_batch_size={','.join(map(str, sizes))}"
    write("keep.txt", "a\nb")
    build = Build(model, "--input_shape=x:-1,8", gears, "--keep_dtype=keep.txt")
    assert build.reasons(79) == dict.fromkeys("ab", "--keep_dtype names it")
    for rows in (1, 2, 40, 41, 79, 80):
        build.check({"x": random(rows, 8)}, atol=1e-4)


def test_a_gear_at_which_the_model_cannot_run_is_named():
    flags = ["--input_shape=x:4,-1", "--dynamic_dims=8;9"]
    build = Build(graph("y = MatMul(x, w)", inputs="float[4, K] x"), *flags, status=255)
    assert "cannot run at the gear 9" in build.console


def test_a_part_holds_no_more_weights_than_fit_an_onnx_message():
    # Each table counts as a gigabyte, though no tool needs to write it out.
    body = """
        first = Expand(row, shape)  second = Expand(other, shape)
        a = Gather(first, ids)  b = Gather(second, ids)  y = Add(a, b)"""
    rows = {"row": W[:1], "other": W[1:2], "shape": np.array([1 << 25, 8])}
    build = Build(graph(body, inputs="int64[1] ids", **rows))
    assert build.parts() == [["a"], ["b", "y"]]
    assert_outputs(build.run({"ids": np.array([5])}), [W[:1] + W[1:2]])


def test_random_numbers_are_drawn_on_the_cpu_in_each_run():
    body = "a = MatMul(x, w) noise = RandomNormalLike(a) b = Add(a, noise) y = MatMul(b, w)"
    build = Build(graph(body))
    assert list(build.reasons()) == ["noise"]
    assert not np.array_equal(build.run(X), build.run(X))


def test_an_op_that_onnx_lacks_is_refused_by_the_name_that_passes_see():
    model = named_model("(float[4, 8] x) => (y) { a = Relu(x) y = Gelu(a) }", opset=20)
    build = Build(model, refuse="Erf")
    assert "node 'y' (Gelu): testnpu refuses Erf" in build.console
    build.check(X)


def test_a_gelu_beside_a_quantiser_stays_whole():
    text = "(float[4, 8] x) => (y) { a = Gelu(x) y = QuantizeLinear(a, s) }"
    model = named_model(text, {"s": np.float32(0.05)}, opset=20)
    Build(model, "--require_npu", ops="Gelu,QuantizeLinear").check(X)


@pytest.mark.parametrize("columns", [8, 400])
@pytest.mark.parametrize("call", ["b = Dropout(a)", "b, mask = Dropout(a, ratio, training)"])
def test_a_dropout_does_not_split_a_part(call, columns):
    body = f"a = Relu(x) {call} y = Erf(b)"
    outputs = "y, mask" if "mask" in call else "y"
    constants = {"ratio": np.float32(0.1), "training": np.bool_(False)}
    build = Build(graph(body, outputs, f"float[2, {columns}] x", **constants), "--require_npu")
    assert len(build.parts()) == 1
    build.check({"x": random(2, columns)})


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_a_resize_that_keeps_its_aspect_ratio_has_fixed_sizes(policy):
    resize = f'Resize<axes = [0, 1], keep_aspect_ratio_policy = "{policy}">(x, "", "", sizes)'
    model = graph(f"a = {resize} y = Relu(a)", inputs="float[12, 9] x", sizes=np.array([6, 7]))
    Build(model, "--require_npu").check({"x": random(12, 9)})


@pytest.mark.parametrize(("refused", "on_cpu"), [("Erf", []), ("Erf,Gelu", ["e"])])
def test_the_formula_of_a_quantised_gelu_is_offered_whole_if_erf_is_refused(refused, on_cpu):
    body = """
        a = MatMul(x, w)  d = Div(a, root)  e = Erf(d)  f = Add(e, one)  g = Mul(half, f)
        h = Mul(a, g)  q = QuantizeLinear(h, step)  y = DequantizeLinear(q, step)"""
    numbers = {"root": 2**0.5, "one": 1, "half": 0.5, "step": 0.02}
    build = Build(graph(body, **{k: np.float32(v) for k, v in numbers.items()}), refuse=refused)
    assert list(build.reasons()) == on_cpu
    build.check(X)
