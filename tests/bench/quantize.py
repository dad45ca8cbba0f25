"""Quantises NAME.onnx to 8 bits with a peer's tool, as users do.

    quantize.py NAME.onnx [static|dynamic|nncf]

The first two are ONNX Runtime's, and nncf is OpenVINO's. They calibrate on the folder NAME.samples,
or else on NAME.npz. With no tool named it writes the reference model NAME_int8.onnx: static for
images and dynamic for text.
"""

import os
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from engines import import_openvino
from environment import quantized_name
from onnxruntime import quantization


class Samples(quantization.CalibrationDataReader):
    def __init__(self, samples):
        self.remaining = iter(samples)

    def get_next(self):
        return next(self.remaining, None)


def without_hints(source):
    model = onnx.load(source)
    del model.graph.value_info[:]  # The quantiser stops at the exporter's hints.
    return model


def with_onnxruntime(source, target, samples, how, reference):
    model = without_hints(source)
    # Without VNNI, ONNX Runtime's products saturate unless the weights keep to seven bits.
    seven_bits = reference or "vnni" not in Path("/proc/cpuinfo").read_text()
    options = {"per_channel": True, "reduce_range": seven_bits}
    if how == "dynamic":
        quantization.quantize_dynamic(model, target, **options)
        return
    if is_transformer(model) and not reference:  # A quantised mask or residual ruins them.
        options["op_types_to_quantize"] = ["MatMul", "Gemm"]
    options["activation_type"] = quantization.QuantType.QUInt8
    quantization.quantize_static(model, target, Samples(samples), **options)


def with_nncf(source, target, samples):
    os.environ["NNCF_CI"] = "1"  # It then reports no usage to its makers.
    openvino = import_openvino()
    import nncf

    transformer = is_transformer(onnx.load(source, load_external_data=False))
    quantized = nncf.quantize(
        openvino.Core().read_model(source),
        nncf.Dataset(samples),
        subset_size=len(samples),
        model_type=nncf.ModelType.TRANSFORMER if transformer else None,
    )
    openvino.save_model(quantized, target, compress_to_fp16=False)


def is_transformer(model):
    return sum(node.op_type == "Softmax" for node in model.graph.node) > 1


def main(source, how="int8"):
    target = quantized_name(source, how)
    files = sorted(source.with_suffix(".samples").glob("*.npz")) or [source.with_suffix(".npz")]
    samples = [dict(np.load(file)) for file in files]
    if how == "nncf":
        with_nncf(source, target, samples)
    elif how == "int8":
        usual = "static" if "image" in samples[0] else "dynamic"
        with_onnxruntime(source, target, samples, usual, reference=True)
    else:
        with_onnxruntime(source, target, samples, how, reference=False)
    shutil.copy(source.with_suffix(".npz"), target.with_suffix(".npz"))


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
