"""Compares omkit with unoptimised ONNX Runtime on random graphs.

cd tests && python -m differential.compare FIRST_SEED COUNT
"""

import os
import sys
import tempfile

import numpy as np
import onnx
from differential.random_graphs import random_graph
from support.models import compile_model, onnxruntime_session

TOLERANCE = 1e-4  # Of an output's largest magnitude, or of 1.


def without_size_names(model):
    """ONNX Runtime trusts the names, and some of ours are wrong on purpose."""
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    for value in copy.graph.input:
        for dim in value.type.tensor_type.shape.dim:
            dim.ClearField("dim_param")
    return copy


def check(seed):
    model, runs = random_graph(seed)
    compiled = compile_model(model, "--cache_mode=off", "--export_compile_stat=0")
    reference = onnxruntime_session(without_size_names(model))
    for feeds in runs:
        pairs = zip(compiled.run(feeds), reference.run(None, feeds), strict=True)
        for got, wanted in pairs:
            assert got.shape == wanted.shape
            tolerance = TOLERANCE * np.abs(wanted).max(initial=1)
            np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance)


def main(first, count):
    failures = 0
    for seed in range(first, first + count):
        try:
            check(seed)
        except Exception as error:
            failures += 1
            print(
                f"seed {seed}: {type(error).__name__}: {' '.join(str(error).split())[:400]}",
                flush=True,
            )
    print(f"{count - failures} of {count} graphs agree")
    return failures


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.exit(1 if main(*map(int, sys.argv[1:])) else 0)
