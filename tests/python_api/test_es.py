"""Building graphs with ge.es, and running them in a session."""

import importlib
import inspect
import sys

import ge.es
import numpy as np
import pytest
from ge.es import all as op
from ge.es.graph_builder import GraphBuilder, attr_scope, control_dependency_scope
from ge.ge_global import GeApi
from ge.graph import DataType, Format, Tensor
from ge.session import Session
from ge.utils import GeUtils
from support.models import assert_outputs, random
from support.programs import run, write


@pytest.fixture
def builder():
    return GraphBuilder("built")


@pytest.fixture
def evaluate():
    """Builds function(*inputs) for these arrays, and runs it."""

    def evaluate(function, *arrays):
        builder = GraphBuilder()
        tensors = [Tensor(array) for array in arrays]
        inputs = [
            builder.create_input(i, data_type=t.data_type, shape=t.shape)
            for i, t in enumerate(tensors)
        ]
        session = Session()
        session.add_graph(0, builder.build_and_reset(function(*inputs)))
        return [output.numpy() for output in session.run_graph(0, tensors)]

    GeApi.ge_initialize({"ge.exec.deviceId": "0"})
    yield evaluate
    GeApi.ge_finalize()


def node(holder):
    return holder._get_node_snapshot()


def test_every_module_offers_the_ops():
    names = {}
    exec("from ge.es.all import *", names)
    assert {"Add", "Conv2D", "If", "GEMM"} <= set(names)
    for plugin in ge.es.list_plugins():
        assert ge.es.get_plugin(plugin) is importlib.import_module(f"ge.es.{plugin}")
        assert ge.es.get_plugin(plugin).Relu.__name__ == "Relu"
    with pytest.raises(ImportError):
        from ge.es.nn import Reloo  # noqa: F401


def test_a_function_has_the_signature_of_its_op():
    assert str(inspect.signature(op.MatMul)) == (
        "(x1, x2, bias=None, transpose_x1=False, transpose_x2=False, *, owner_builder=None)"
    )


def test_the_stubs_find_a_mistake():
    script = "from ge.es import TensorHolder\nfrom ge.es.nn import TopKV2\n"
    write(
        "typed.py",
        script + "def f(x: TensorHolder) -> int:\n    return TopKV2(x, 2, dim='last').values",
    )
    printed = run(sys.executable, "-m", "mypy", "--cache-dir=/dev/null", "typed.py", status=1)
    assert 'Argument "dim" to "TopKV2" has incompatible type "str"' in printed
    assert 'got "TensorHolder", expected "int"' in printed


def test_operators_and_bare_numbers(evaluate):
    def formula(x):
        return [(x + 1) * 2 - x / 4, 1 + 2 * x - 3 / x, np.float16([1, 2, 3]) - x, x * [1, 2, 3]]

    x = np.float16([1, 2, 4])
    assert_outputs(evaluate(formula, x), [np.float16(y) for y in formula(x)])


def test_lists_of_inputs_and_outputs(evaluate):
    def reverse_thirds(x):
        parts = op.Split(0, x, 3, num_split=3)
        top = op.TopKV2(x, 2)
        return [op.ConcatV2(parts[::-1], 0, N=len(parts)), top.values, top.indices]

    joined, values, indices = evaluate(reverse_thirds, np.float32([1, 6, 3, 4, 5, 2]))
    assert (joined.tolist(), values.tolist(), indices.tolist()) == (
        [5, 2, 3, 4, 1, 6],
        [6, 5],
        [1, 4],
    )


@pytest.mark.parametrize("flag", [True, False])
def test_subgraphs(evaluate, flag):
    def branch(function):
        builder = GraphBuilder()
        return builder.build_and_reset([function(builder.create_input(0))])

    x = random(3)
    (y,) = evaluate(
        lambda c, x: op.If(c, [x], 1, branch(lambda a: a * 2), branch(lambda a: a + 1)),
        np.array(flag),
        x,
    )
    np.testing.assert_array_equal(y, x * 2 if flag else x + 1)


def test_a_filters_layout_is_its_format(evaluate):
    x, filter = random(1, 4, 4, 2), random(1, 1, 2, 3)

    def convolve(x):
        weights = x.get_owner_builder().create_const(filter).set_format(Format.FORMAT_HWCN)
        return [op.Conv2D(x, weights, None, None, [1, 1, 1, 1], [0, 0, 0, 0])]

    assert_outputs(evaluate(convolve, x), [x @ filter[0, 0]])


def test_constants(builder):
    made = [
        builder.create_const_float([1, 2, 3, 4], [2, 2]),
        builder.create_const_int32([[1], [2]]),
        builder.create_const_uint64(7),
        builder.create_scalar_float(0.5),
        builder.create_vector_int64([3]),
        builder.create_const(np.int8([1, 2])),
    ]
    tensors = [node(holder).get_attr("value") for holder in made]
    assert [(tensor.data_type.name, tensor.data) for tensor in tensors] == [
        ("DT_FLOAT", [[1, 2], [3, 4]]),
        ("DT_INT32", [[1], [2]]),
        ("DT_UINT64", 7),
        ("DT_FLOAT", 0.5),
        ("DT_INT64", [3]),
        ("DT_INT8", [1, 2]),
    ]
    with pytest.raises(ValueError, match="3 values"):
        builder.create_const_float([1, 2, 3], [2, 2])


def test_inputs_and_outputs(builder):
    second = (
        builder.create_input(1, name="second").set_shape([-1, 2]).set_data_type(DataType.DT_INT8)
    )
    first = builder.create_input(0)
    builder.set_graph_output(first, 1)
    builder.set_graph_output(second, 0)
    assert first.name == "input_0"
    assert builder.build_and_reset().to_text().split() == (
        [
            "graph",
            "built(input_0:",
            "float32[],",
            "second:",
            "int8[?,2])",
            "{",
            "return",
            "second,",
            "input_0",
            "}",
        ]
    )
    with pytest.raises(RuntimeError, match="spent"):
        op.Relu(first)


def test_scopes_and_attributes(builder):
    x = builder.create_input(0)
    before = op.Relu(x)
    with attr_scope({"a": 1, "b": 1}), attr_scope({"b": 2}), control_dependency_scope([before]):
        inside = op.Neg(x)
    outside = op.Abs(x)
    assert (node(inside).get_attr("a"), node(inside).get_attr("b")) == (1, 2)
    assert node(inside).get_in_control_nodes() == [node(before)]
    assert not node(outside).has_attr("a")
    builder.add_control_dependency(outside, [inside])
    builder.set_node_attr_string(outside, "note", "n")
    builder.set_tensor_attr_bool(outside, "note", True)
    builder.set_graph_attr_int64("note", 3)
    assert node(outside).get_in_control_nodes() == [node(inside)]
    assert (node(outside).get_attr("note"), node(outside).get_output_attr("note", 0)) == ("n", True)
    assert builder.build_and_reset([outside]).get_attr("note") == 3


def test_a_locked_desc_survives_inference(builder):
    x = builder.create_input(0)
    with attr_scope({"_out_shape_locked": True}):
        locked = op.Relu(x)
    free = op.Relu(x)
    for holder in (locked, free):
        node(holder).update_output_desc(0, node(x).get_output_desc(0).set_shape([7]))
    GeUtils.infer_shape(builder.build_and_reset([locked, free]), [[2]])
    assert [node(holder).get_output_desc(0).shape for holder in (locked, free)] == [[7], [2]]


@pytest.mark.parametrize(
    ("error", "message", "make"),
    [
        (ValueError, "different builders", lambda x: x + GraphBuilder().create_input(0)),
        (ValueError, "already has an input 0", lambda x: x.get_owner_builder().create_input(0)),
        (TypeError, "needs a TensorHolder", lambda x: op.Add(1, 2)),
        (TypeError, "not NoneType", lambda x: op.Add(x, None)),
        (TypeError, "not str", lambda x: x + "1"),
        (TypeError, "needs the attribute 'strides'", lambda x: op.Conv2D(x, x, pads=[0] * 4)),
        (TypeError, "unexpected keyword", lambda x: op.Relu(x, slope=1)),
        (TypeError, "must be a list", lambda x: op.ConcatD(x, 0)),
        (RuntimeError, "keeps no state", lambda x: x.get_owner_builder().create_variable(1, "v")),
    ],
)
def test_a_mistake_is_named(builder, error, message, make):
    with pytest.raises(error, match=message):
        make(builder.create_input(0))
