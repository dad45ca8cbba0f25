"""Models of one op, for the general kernels that the networks hardly use."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

# Each has its node, in ONNX's text form, and the type and shape of the input x.
CASES = {
    "CumSum, first axis": ("y = CumSum(x, first)", np.float32, (1024, 1024)),
    "CumSum, last axis": ("y = CumSum(x, last)", np.float32, (1024, 1024)),
    "ArgMax, first axis": ("y = ArgMax<axis=0>(x)", np.float32, (1024, 1024)),
    "ArgMax, last axis": ("y = ArgMax<axis=1>(x)", np.float32, (1024, 1024)),
    "ReduceSum, first axis": ("y = ReduceSum(x, leading)", np.float32, (1024, 1024)),
    "TopK, 10 of 32,000": ("y, z = TopK(x, ten)", np.float32, (8, 32000)),
    "TopK, 10 of 1,000": ("y, z = TopK(x, ten)", np.float32, (256, 1000)),
    "Add, int64": ("y = Add(x, x)", np.int64, (256, 256)),
    "Transpose, uint8": ("y = Transpose(x)", np.uint8, (1024, 1024)),
    "Transpose, uint8 image": ("y = Transpose<perm=[2,0,1]>(x)", np.uint8, (480, 640, 3)),
}
CONSTANTS = {"first": 0, "last": -1, "leading": [0], "ten": [10]}


def make_model(node, dtype, shape):
    outputs = node.split(" = ")[0]
    header = '<ir_version: 10, opset_import: ["" : 18]>'
    model = onnx.parser.parse_model(f"{header} single () => ({outputs}) {{ {node} }}")
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    model.graph.input.append(helper.make_tensor_value_info("x", element, shape))
    for name in model.graph.node[0].input:
        if name in CONSTANTS:
            model.graph.initializer.append(numpy_helper.from_array(np.array(CONSTANTS[name]), name))
    return onnx.shape_inference.infer_shapes(model)


def sample_input(dtype, shape):
    return {"x": (np.random.default_rng(0).random(shape) * 200).astype(dtype)}
