"""ONNX Runtime's tools that turn one ONNX file into another, called as its manual shows."""

import logging
from functools import partial

import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import matmul_bnb4_quantizer, matmul_nbits_quantizer
from onnxruntime.transformers import float16, optimizer
from quantize import Samples

# Shares of each output's range.
FLOAT32_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 5e-3
# A value that rounds the other way is a whole step off, and changes all that follows it.
INT8_TOLERANCE = 5e-2

logging.disable(logging.WARNING)


def without_hints(source):
    model = onnx.load(source)
    del model.graph.value_info[:]  # The quantisers stop at the exporter's.
    return model


def dynamic(source, target, _samples):
    quantization.quantize_dynamic(
        without_hints(source), target, weight_type=quantization.QuantType.QUInt8
    )


def static(source, target, samples, **options):
    # Without VNNI, ONNX Runtime's products saturate unless the weights keep to seven bits.
    quantization.quantize_static(
        without_hints(source), target, Samples(samples), reduce_range=True, **options
    )


def four_bits(source, target, samples):
    kinds = ("MatMul", "Gather") if "input_ids" in samples[0] else ("MatMul",)
    tool = matmul_nbits_quantizer.MatMulNBitsQuantizer(
        onnx.load(source), block_size=32, op_types_to_quantize=kinds
    )
    tool.process()
    tool.model.save_model_to_file(str(target))


def normal_float4(source, target, _samples):
    kind = matmul_bnb4_quantizer.MatMulBnb4Quantizer
    tool = kind(onnx.load(source), kind.NF4, block_size=64)
    tool.process()
    tool.model.save_model_to_file(str(target))


def optimised(source, target, _samples):
    options = onnxruntime.SessionOptions()
    # The level above writes layouts that hold for one machine.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options)


def transformer_optimised(source, target, _samples):
    kind = source.parent.name.partition("_")[2]
    known = kind if kind in optimizer.MODEL_TYPES else "gpt2" if kind == "llama" else "bert"
    optimizer.optimize_model(str(source), known, opt_level=0).save_model_to_file(str(target))


def half(source, target, _samples):
    onnx.save(float16.convert_float_to_float16(onnx.load(source), keep_io_types=True), target)


CONVERTERS = {
    "dynamic": (dynamic, INT8_TOLERANCE),
    "qdq": (partial(static, per_channel=True), INT8_TOLERANCE),
    "qoperator": (
        partial(
            static,
            quant_format=quantization.QuantFormat.QOperator,
            activation_type=quantization.QuantType.QUInt8,
        ),
        INT8_TOLERANCE,
    ),
    "nbits": (four_bits, FLOAT32_TOLERANCE),
    "nf4": (normal_float4, FLOAT32_TOLERANCE),
    "optimised": (optimised, FLOAT32_TOLERANCE),
    "transformers": (transformer_optimised, FLOAT32_TOLERANCE),
    "float16": (half, FLOAT16_TOLERANCE),
}
