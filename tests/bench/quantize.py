"""Makes NAME_int8.onnx from NAME.onnx with ONNX Runtime's quantiser, as users do.

quantize.py NAME.onnx
"""

import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
from onnxruntime import quantization


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feeds):
        self.remaining = iter([feeds])

    def get_next(self):
        return next(self.remaining, None)


def main(source):
    target = source.with_stem(f"{source.stem}_int8")
    feeds = dict(np.load(source.with_suffix(".npz")))
    model = onnx.load(source)
    del model.graph.value_info[:]  # The quantiser stops at the exporter's hints.
    # Without VNNI, ONNX Runtime's products saturate unless the weights keep to seven bits.
    if "image" in feeds:
        quantization.quantize_static(
            model,
            target,
            Samples(feeds),
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    else:
        quantization.quantize_dynamic(model, target, per_channel=True, reduce_range=True)
    shutil.copy(source.with_suffix(".npz"), target.with_suffix(".npz"))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
