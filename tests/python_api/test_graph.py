"""ge.graph, outside any pass."""

import copy
import gc
import sys
from pathlib import Path

import numpy as np
import pytest
from ge.error import GeError
from ge.graph import Graph, Placement, Shape, Tensor, TensorDesc
from ge.graph.types import NUMPY_NAMES, DataType, DumpFormat, Format
from ge.utils import GeUtils
from support.models import onnx_model, random, save
from support.programs import atc, run

TEXT = """graph net(x: float32[N,2]) {
  w = Const(value=float32[2]{0.5, -1})
  h = Mul(x, w)
  y = LeakyRelu(h, negative_slope=0.25)
  return y, h
}"""


@pytest.fixture
def graph():
    return Graph.from_text(TEXT)


def test_walking_a_graph(graph):
    x, w, h, y, output = graph.get_direct_nodes()
    assert [node.type for node in (x, w, h, output)] == ["Data", "Const", "Mul", "NetOutput"]
    assert (graph.name, h.name, h.get_inputs_size(), h.get_outputs_size()) == ("net", "h", 2, 1)
    assert h.get_in_data_nodes_and_port_indexes(1) == (w, 0)
    assert h.get_out_data_nodes_and_port_indexes(0) == [(y, 0), (output, 1)]
    assert {h, graph.find_node_by_name("h")} == {h}
    assert h != Graph.from_text(TEXT).find_node_by_name("h")
    for fail in (
        lambda: graph.find_node_by_name("z"),
        lambda: h.get_in_data_nodes_and_port_indexes(2),
    ):
        with pytest.raises(RuntimeError):
            fail()


@pytest.mark.parametrize(
    "value",
    [
        3,
        0.5,
        True,
        "é",
        [1, 2],
        [0.5],
        [True],
        ["a"],
        [[1], [2, 3]],
        [],
        DataType.DT_INT8,
        [DataType.DT_BOOL],
    ],
)
def test_attributes_come_back_as_they_were_set(graph, value):
    node = graph.find_node_by_name("h")
    node.set_attr("note", value)
    node.set_input_attr("note", 1, value)
    node.set_output_attr("note", 0, value)
    graph.set_attr("note", value)
    found = [node.get_attr("note"), node.get_input_attr("note", 1), node.get_output_attr("note", 0)]
    assert list(map(repr, [*found, graph.get_attr("note")])) == [repr(value)] * 4


def test_attributes_of_the_schema(graph):
    node = graph.find_node_by_name("y")
    assert node.has_attr("negative_slope")
    node.set_attr("negative_slope", np.int32(2))
    assert repr(node.get_attr("negative_slope")) == "2.0"
    with pytest.raises(GeError) as failure:
        node.get_attr("transpose_x1")
    assert (failure.value.api_name, failure.value.context) == ("get_attr", {"key": "transpose_x1"})
    assert "node 'y'" in failure.value.error_message
    for bad in ("steep", None, {}, [1, "a"]):
        with pytest.raises(TypeError):
            node.set_attr("negative_slope", bad)
    with pytest.raises(ValueError, match="64 bits"):
        node.set_attr("note", 2**64)


def test_control_edges(graph):
    _, w, _, y, _ = graph.get_direct_nodes()
    graph.add_control_edge(w, y)
    assert (y.get_in_control_nodes(), w.get_out_control_nodes()) == ([w], [y])
    graph.remove_edge(w, -1, y, -1)
    assert y.get_in_control_nodes() == []
    with pytest.raises(RuntimeError, match="no edge"):
        graph.remove_edge(w, -1, y, -1)


def test_descs(graph):
    GeUtils.infer_shape(graph, [[5, 2]])
    _, w, h, y, _ = graph.get_direct_nodes()
    assert (y.get_output_desc(0).shape, y.get_input_desc(0).data_type) == (
        [5, 2],
        DataType.DT_FLOAT,
    )
    desc = h.get_input_desc(1).set_format(Format.FORMAT_HWCN).set_origin_format(Format.FORMAT_NHWC)
    assert h.get_input_desc(1).format == Format.FORMAT_ND
    h.update_input_desc(1, desc)
    assert (h.get_input_desc(1).format, h.get_input_desc(1).origin_format) == (16, 1)
    assert w.get_output_desc(0).format == Format.FORMAT_ND
    assert GeUtils.check_node_support_on_aicore(h) == (True, "")
    graph.remove_node(w)
    assert "not connected" in GeUtils.check_node_support_on_aicore(h)[1]


def test_shapes():
    assert [Shape(dims).get_shape_size() for dims in ([2, 3], [2, -1], [-2], None)] == [
        6,
        -1,
        -1,
        0,
    ]
    assert Shape([-2]).is_unknown_shape()
    desc = TensorDesc([2, 3], Format.FORMAT_NCHW, DataType.DT_INT8)
    desc.get_shape().append(4)
    assert (desc.shape, desc.origin_shape, desc.get_origin_format().name) == (
        [2, 3],
        [2, 3],
        "FORMAT_NCHW",
    )
    with pytest.raises(TypeError):
        TensorDesc([2], DataType.DT_FLOAT)


def test_subgraphs():
    graph = Graph.from_text("""graph(flag: bool[], x: float32[3]) {
      y = If(flag, x) graph yes(a: float32[*]) { return a } graph no(a: float32[*]) { return a }
      return y }""")
    graph.add_subgraph(Graph("spare"))
    assert [subgraph.name for subgraph in graph.get_all_subgraphs()] == ["yes", "no", "spare"]
    graph.remove_subgraph("spare")
    assert graph.get_subgraph("spare") is None
    with pytest.raises(RuntimeError, match="belongs to a node"):
        graph.remove_subgraph("yes")


def test_dumps(graph):
    for format in DumpFormat:
        assert "LeakyRelu" in graph.dump_to_stream(format)
    graph.dump_to_file(DumpFormat.kOnnx, "../after")
    graph.dump_to_file()
    assert sorted(path.name for path in Path().glob("ge_*")) == [
        "ge_onnx_net_.._after.pbtxt",
        "ge_readable_net.txt",
    ]


def test_a_saved_graph_loads_and_compiles(graph):
    graph.save_to_air("net.air")
    loaded = Graph()
    loaded.load_from_air("net.air")
    assert loaded.to_text() == graph.to_text()
    atc("--model=net.air", "--framework=1", "--output=net")


def test_a_tensor_from_a_flat_list():
    tensor = Tensor([1, 2, 3, 4], None, DataType.DT_INT32, Format.FORMAT_NCHW, [2, 2])
    assert (tensor.data, tensor.shape, tensor.format.name) == (
        [[1, 2], [3, 4]],
        [2, 2],
        "FORMAT_NCHW",
    )
    assert str(tensor) == "Tensor([[1, 2], [3, 4]], DT_INT32, FORMAT_NCHW, shape=[2, 2])"
    assert repr(tensor.set_data_type(DataType.DT_FLOAT).get_data()[0]) == "[1.0, 2.0]"
    assert tensor.to_device().placement == Placement.PLACEMENT_DEVICE
    assert tensor.get_tensor_desc().data_type == tensor.data_type == 0
    assert Tensor([0.5]).data == 0.5
    assert Tensor([], shape=[2, 0]).data == [[], []]
    assert Tensor([2**64 - 1], None, DataType.DT_UINT64).data == 2**64 - 1


def test_a_tensor_from_a_file():
    np.arange(3, dtype=np.int16).tofile("values.bin")
    assert Tensor(None, "values.bin", DataType.DT_INT16, shape=[3]).data == [0, 1, 2]
    with pytest.raises(RuntimeError, match="holds 6 bytes"):
        Tensor(None, "values.bin", DataType.DT_INT16, shape=[4])


@pytest.mark.parametrize(
    ("error", "make"),
    [
        (RuntimeError, lambda: Tensor([1.0], "values.bin")),
        (RuntimeError, lambda: copy.copy(Tensor())),
        (ValueError, lambda: Tensor([1, 2, 3], shape=[2])),
        (ValueError, lambda: Tensor([[1], [2, 3]], shape=[3])),
        (ValueError, lambda: Tensor([128], None, DataType.DT_INT8)),
        (ValueError, lambda: Tensor([0.5], None, DataType.DT_INT8)),
        (ValueError, lambda: Tensor([1], None, DataType.DT_STRING)),
        (TypeError, lambda: Tensor(["1"])),
        (TypeError, lambda: Tensor(np.array([1j]))),
    ],
)
def test_a_bad_tensor(error, make):
    with pytest.raises(error):
        make()


@pytest.mark.parametrize("data_type", NUMPY_NAMES)
def test_an_array_keeps_its_type(data_type):
    array = Tensor([1, 0, 0, 1, 1, 0], None, data_type, shape=[2, 3]).numpy().T
    tensor = Tensor(array)
    assert (tensor.data_type, tensor.data) == (data_type, [[1, 1], [0, 1], [0, 0]])


def test_an_array_is_copied_in_whatever_its_layout():
    array = np.arange(6, dtype=">i4")[::-2]
    tensor = Tensor(array)
    array[:] = 0
    assert tensor.data == [5, 3, 1]
    assert Tensor(np.float32(2)).data == 2
    assert Tensor(np.zeros((0, 2), np.float32)).numpy().shape == (0, 2)


def test_a_weight_is_a_view_that_outlives_its_graph():
    weight = random(64, 64)
    path = save(onnx_model("(float[64] x) => (y) { y = MatMul(x, w) }", {"w": weight}))
    node = Graph.from_onnx(path).find_node_by_name("w")
    first, second = node.get_attr("value").numpy(), node.get_attr("value").numpy()
    del node
    gc.collect()
    assert np.shares_memory(first, second)
    assert not first.flags.writeable
    np.testing.assert_array_equal(first, weight)


def test_numpy_is_imported_only_on_demand():
    script = (
        "import ge.passes, ge.session, sys; from ge.es.all import *; print('numpy' in sys.modules)"
    )
    assert run(sys.executable, "-c", script) == "False\n"
