"""Puts NAME.onnx through each of ONNX Runtime's tools, for sweep.py.

Each writes NAME_TOOL.onnx, or else NAME_TOOL.failed. They calibrate on inputs*.npz beside it.

    converters.py NAME.onnx
"""

import logging
import sys
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from onnxruntime import quantization
from onnxruntime.quantization import matmul_bnb4_quantizer, matmul_nbits_quantizer
from onnxruntime.transformers import float16, optimizer
from quantize import Samples, without_hints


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
    "dynamic": dynamic,
    "qdq": partial(static, per_channel=True),
    "qoperator": partial(
        static,
        quant_format=quantization.QuantFormat.QOperator,
        activation_type=quantization.QuantType.QUInt8,
    ),
    "nbits": four_bits,
    "nf4": normal_float4,
    "optimised": optimised,
    "transformers": transformer_optimised,
    "float16": half,
}


def main(source):
    logging.disable(logging.WARNING)
    samples = [dict(np.load(path)) for path in sorted(source.parent.glob("inputs*.npz"))]
    for name, convert in CONVERTERS.items():
        target = source.with_stem(f"{source.stem}_{name}")
        if target.exists():
            continue
        try:
            convert(source, target, samples)
        except Exception as error:
            target.with_suffix(".failed").write_text(repr(error), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
