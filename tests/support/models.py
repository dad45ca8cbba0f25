"""Making small ONNX models, compiling them, and judging their outputs."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from support.programs import atc


def onnx_model(text, weights=None, opset=18):
    """From ONNX's text form less its header, as in "(float[N] x) => (y) { y = Relu(x) }"."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : {opset}]> model {text}')
    for domain in sorted({node.domain for node in model.graph.node} - {""}):
        model.opset_import.append(onnx.helper.make_opsetid(domain, 1))
    for name, array in (weights or {}).items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(array), name))
    return model


def save(model, path="model.onnx"):
    onnx.save(model, path)
    return Path(path)


def compile_model(model, *flags, **options):
    """Runs atc on model.onnx in the working folder, and loads model.om."""
    from ge.rt2 import Model

    atc(f"--model={save(model)}", "--output=model", *flags, **options)
    return Model("model.om")


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def onnxruntime_session(model):
    """ONNX Runtime with its own optimisations off. `model` may be a path."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options)


def onnxruntime_outputs(model, feeds):
    return onnxruntime_session(model).run(None, feeds)


def assert_outputs(actual, expected, rtol=1e-4, atol=1e-5):
    """Shapes and types are equal, integers exact, floats close, and NaN is where NaN is due."""
    for got, wanted in zip(actual, map(np.asarray, expected), strict=True):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=atol)
        else:
            np.testing.assert_array_equal(got, wanted)
