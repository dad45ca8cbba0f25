"""What GE's graph scripts and passes rely on."""

import sys

import numpy as np
import pytest
from ge.es import GraphBuilder
from ge.es import all as op
from ge.ge_global import GeApi
from ge.graph import DataType, Format, Tensor
from ge.session import Session
from support.models import (
    assert_outputs,
    compile_model,
    onnx_model,
    onnxruntime_outputs,
    random,
    save,
)
from support.programs import atc, run, write


@pytest.fixture(autouse=True)
def initialized():
    GeApi.ge_initialize({"ge.exec.deviceId": "0"})
    yield
    GeApi.ge_finalize()


def results(graph, *arrays, options=None):
    session = Session()
    session.add_graph(0, graph, options)
    return [y.numpy() for y in session.run_graph(0, [Tensor(array) for array in arrays])]


def test_a_graph_with_no_outputs_returns_what_nothing_reads():
    builder = GraphBuilder()
    x = builder.create_input(0, shape=[3])
    builder.create_const_float([1.0])
    op.Neg(op.Relu(x))
    op.Threshold(x, threshold=0.5)
    got = results(builder.build_and_reset(), np.float32([-1, 0.5, 4]))
    assert_outputs(got, [np.float32([0, -0.5, -4]), np.float32([0, 0, 1])])


def test_integers_that_meet_floats_become_floats():
    builder = GraphBuilder()
    x = builder.create_input(0, shape=[2], data_type=DataType.DT_FLOAT16)
    n = builder.create_input(1, shape=[2], data_type=DataType.DT_INT64)
    graph = builder.build_and_reset([(n - x) * 2, x / builder.create_const_int32(4), n + n])
    x, n = np.float16([1.5, -2]), np.int64([3, 7])
    assert_outputs(results(graph, x, n), [np.float16([3, 18]), x / 4, n + n])


CONV = "(float[1,2,4,4] x) => (y) { y = Conv<strides=[2,2]>(x, w) }"


def test_relabelling_a_convolution_changes_no_answer():
    source = """
    from ge.passes import FusionBasePass, PassStage, register_fusion_pass

    @register_fusion_pass(name="Relabel", stage=PassStage.BEFORE_INFER_SHAPE)
    class Relabel(FusionBasePass):
        def run(self, graph, context):
            (conv,) = [node for node in graph.get_direct_nodes() if node.type == "Conv2D"]
            conv.set_attr("data_format", "NHWC")
    """
    model, feeds = onnx_model(CONV, {"w": random(3, 2, 2, 2)}), {"x": random(1, 2, 4, 4)}
    compiled = compile_model(model, f"--py_pass_path={write('relabel.py', source)}")
    assert_outputs(compiled.run(feeds), onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize("options", [None, {"input_fp16_nodes": "x"}])
def test_a_convolution_follows_the_format_of_its_input(options):
    x, w = random(1, 2, 4, 4).astype(np.float16), random(3, 2, 2, 2)
    builder = GraphBuilder()
    image = builder.create_input(0, name="x", shape=x.shape, format=Format.FORMAT_NCHW)
    y = op.Conv2D(image, builder.create_const(w), strides=[1, 1, 2, 2], pads=[0] * 4)
    expected = onnxruntime_outputs(onnx_model(CONV, {"w": w}), {"x": x.astype(np.float32)})
    fed = x if options else x.astype(np.float32)
    assert_outputs(results(builder.build_and_reset([y]), fed, options=options), expected)


PROTOTYPE = """
    import ctypes
    from ge.custom_op import *
    from ge.graph import Placement
    from ge.runtime import ExpandDimsType, Tensor, TensorDesc, TensorPlacement

    @register_op(op_type="Echo")
    def shape(x: TensorDesc) -> TensorDesc:
        return TensorDesc(x.shape, x.data_type)

    @register_op_impl(op_type="Echo")
    class Echo(EagerExecuteOp):
        def execute(self, x: Tensor) -> None:
            assert isinstance(x.placement, TensorPlacement) and isinstance(self, BaseCustomOp)
            assert type(x.expand_dims_type) is ExpandDimsType is not int
            assert (x.placement, x.expand_dims_type) == (Placement.PLACEMENT_HOST, 0)
            y = get_execute_ctx().malloc_output_tensor(0, x.shape, x.format, x.data_type)
            ctypes.memmove(y.addr, x.addr, x.size)
    """


@pytest.mark.parametrize("names", ["Echo", "*"])
@pytest.mark.parametrize("file", ["ops/echo.py", "ops/echo/__init__.py"])
def test_a_script_imports_an_op_from_the_search_path_before_anything_else(names, file):
    script = f"""
    from ge.es.custom import {names}
    from ge.allocator import Allocator, MemBlock
    from ge.es import GraphBuilder
    from ge.ge_global import GeApi
    from ge.graph import Tensor
    from ge.session import Session

    class Mine(Allocator):
        def malloc(self, size): return MemBlock(addr=0, size=size)
        def free(self, block): pass

    GeApi.ge_initialize({{"ge.exec.deviceId": "0"}})
    for number in range(2):
        builder, session = GraphBuilder(), Session()
        session.register_external_allocator(0, Mine())
        session.add_graph(0, builder.build_and_reset([Echo(builder.create_input(0, shape=[2]))]))
        print(session.run_graph(0, [Tensor([1.0, number], shape=[2])])[0].data)
    """
    write(file, PROTOTYPE)
    printed = run(sys.executable, write("main.py", script), env={"ASCEND_CUSTOM_OPP_PATH": "ops"})
    assert [line for line in printed.splitlines() if line[0] == "["] == ["[1.0, 0.0]", "[1.0, 1.0]"]


def test_a_model_with_a_python_op_may_live_until_the_exit():
    env = {"ASCEND_CUSTOM_OPP_PATH": write("echo.py", PROTOTYPE)}
    model = save(onnx_model("(float[2] x) => (y) { y = mine.Echo(x) }"))
    atc(f"--model={model}", "--output=m", "--allow_python_runtime", env=env)
    script = """
    import numpy as np
    from ge.rt2 import Model

    model = Model("m.om", allow_python_runtime=True)
    print(model.run({"x": np.float32([1, 2])})[0])
    """
    assert run(sys.executable, write("main.py", script), env=env) == "[1. 2.]\n"
