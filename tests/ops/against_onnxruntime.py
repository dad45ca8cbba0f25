"""One ONNX node, compiled with open sizes and compared with ONNX Runtime."""

import numpy as np
import onnx
from onnx import helper, numpy_helper
from support.models import assert_outputs, compile_model, onnxruntime_outputs


class Fixed:
    """An input that is an initializer."""

    def __init__(self, value, dtype=None):
        self.array = np.asarray(value, dtype)


class Open:
    """An input whose sizes on these axes the model leaves open."""

    def __init__(self, array, *axes):
        self.array = array
        self.axes = axes


def node_model(op, inputs, outputs=1, opset=22, ml_opset=3, node_attrs=None, **attrs):
    """Returns the model and its feeds. An input is an array, Fixed, Open or None. `outputs` is a
    count or a list of names, and `op` may start with a domain, as in "com.microsoft:Gelu"."""
    domain, _, op = op.rpartition(":")
    names = ["" if x is None else f"x{port}" for port, x in enumerate(inputs)]
    results = [f"y{port}" for port in range(outputs)] if isinstance(outputs, int) else outputs
    graph = helper.make_graph(
        [helper.make_node(op, names, results, "node", domain=domain, **(node_attrs or attrs))],
        "model",
        [],
        [onnx.ValueInfoProto(name=name) for name in results if name],
    )
    feeds = {}
    for name, x in zip(names, inputs, strict=True):
        if isinstance(x, Fixed):
            graph.initializer.append(numpy_helper.from_array(x.array, name))
        elif x is not None:
            x = x if isinstance(x, Open) else Open(np.asarray(x))
            shape = [None if axis in x.axes else size for axis, size in enumerate(x.array.shape)]
            kind = helper.np_dtype_to_tensor_dtype(x.array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, kind, shape))
            feeds[name] = x.array
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    opsets += [helper.make_opsetid(domain, ml_opset)] if domain == "ai.onnx.ml" else []
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feeds


def check_node(op, inputs, outputs=1, atol=1e-4, **attrs):
    """The OM agrees with ONNX Runtime, and so does the graph when exported."""
    model, feeds = node_model(op, inputs, outputs, **attrs)
    expected = onnxruntime_outputs(model, feeds)
    compiled = compile_model(model, "--export_onnx=exported.onnx")
    assert_outputs(compiled.run(feeds), expected, atol=atol)
    onnx.checker.check_model("exported.onnx")
    assert_outputs(onnxruntime_outputs("exported.onnx", feeds), expected, atol=atol)


def run_node(op, inputs, outputs=1, **attrs):
    model, feeds = node_model(op, inputs, outputs, **attrs)
    return compile_model(model).run(feeds)
