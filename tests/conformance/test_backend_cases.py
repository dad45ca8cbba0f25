import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from conformance.backend_cases import as_array, cases, difference, outcome
from support.models import compile_model

LIGHT_MODELS = sorted((Path(onnx.__file__).parent / "backend/test/data/light").glob("*.onnx"))
UNSUPPORTED_OPS = {"DequantizePacked", "ImageDecoder"}
# It counts as padding the cells past the pads that ceil_mode lets a window cover. The specification
# counts only pads, as do PyTorch and ONNX Runtime.
CONTRADICT_THE_SPECIFICATION = {
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True"
}


def test_backend_cases_pass_or_are_refused_by_name(tmp_path):
    def judge(case):
        (tmp_path / case.name).mkdir(exist_ok=True)
        return case, *outcome(case, tmp_path / case.name)

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(judge, cases()))

    failures = {}
    for case, verdict, reason in results:
        unsupported = UNSUPPORTED_OPS & {node.op_type for node in case.model.graph.node}
        named = verdict == "refused" and any(op in reason for op in unsupported)
        if verdict != "passed" and not named:
            failures[case.name] = reason
    assert failures.keys() == CONTRADICT_THE_SPECIFICATION, failures
    passed = sum(verdict == "passed" for _, verdict, _ in results)
    assert len(results) > 1500
    assert passed >= 0.98 * len(results)


@pytest.mark.parametrize("path", LIGHT_MODELS, ids=lambda path: path.stem)
def test_light_model(path):
    model = onnx.load(path)
    constants = {tensor.name for tensor in model.graph.initializer}
    (image,) = (value for value in model.graph.input if value.name not in constants)
    shape = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
    # The input from which onnx made the stored output.
    ramp = (np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)).astype(np.float32)
    expected = as_array(onnx.load_tensor(path.with_name(f"{path.stem}_output_0.pb")))
    assert difference(compile_model(model).run({image.name: ramp}), [expected]) == ""
