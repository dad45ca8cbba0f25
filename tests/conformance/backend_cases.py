"""The backend tests of the installed onnx package, run through atc and RT2.

Run as a script, it prints each case that does not pass: backend_cases.py [PART_OF_NAME...]
"""

import subprocess
import sys
import tempfile
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

ATC = Path(sys.executable).parent / "atc"
KINDS = ("node", "pytorch-converted", "pytorch-operator", "simple")
TYPE_NAMES = "BOOL INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 FLOAT16 FLOAT DOUBLE"
TYPES = {getattr(TensorProto, name) for name in TYPE_NAMES.split()}
# An input that says which axes an op works on may be frozen. All others are fed at run time.
FROZEN = {"axes", "axis"}


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: list
    outputs: list


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def in_scope(name, model):
    values = [*model.graph.input, *model.graph.output]
    return (
        "training" not in name
        and "bernoulli" not in name
        and all(node.domain in ("", "ai.onnx") for node in model.graph.node)
        and all(value.type.tensor_type.elem_type in TYPES for value in values)
    )


def stored_data(folder):
    data = Path(folder) / "test_data_set_0"
    return [
        [onnx.load_tensor(path) for path in sorted(data.glob(f"{side}_*.pb"), key=number_in)]
        for side in ("input", "output")
    ]


def number_in(path):
    return int(path.stem.rpartition("_")[2])


def cases():
    """Some releases of onnx keep their tests in files, and others make them when asked."""
    for kind in KINDS:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                tests = load_model_tests(kind=kind)
            except ValueError:  # Newer releases have dropped the PyTorch kinds.
                continue
        for test in tests:
            model = test.model or onnx.load(Path(test.model_dir) / "model.onnx")
            if in_scope(test.name, model):
                inputs, outputs = test.data_sets[0] if test.model else stored_data(test.model_dir)
                yield Case(test.name, model, [*map(as_array, inputs)], [*map(as_array, outputs)])


def prepare(case):
    """The model with its axes frozen, and the feeds that remain."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    constants = {tensor.name for tensor in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in constants]
    feeds = dict(zip(names, case.inputs, strict=True))
    for name in sorted(FROZEN & feeds.keys()):
        model.graph.initializer.append(numpy_helper.from_array(feeds.pop(name), name))
    return model, feeds


def difference(actual, expected):
    """Empty if they agree."""
    for port, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if (got.dtype, got.shape) != (wanted.dtype, wanted.shape):
            return f"output {port} is {got.dtype}{got.shape}, not {wanted.dtype}{wanted.shape}"
        if wanted.dtype.kind == "f":
            largest = float(np.abs(wanted[np.isfinite(wanted)]).max(initial=1))
            slack = largest * (2e-3 if wanted.dtype == np.float16 else 1e-5)
            close = np.isclose(got.astype(float), wanted.astype(float), 1e-3, slack, equal_nan=True)
        else:
            close = got == wanted
        if not np.all(close):
            return f"output {port} has {got[~close][:4]}, not {wanted[~close][:4]}"
    return ""


def outcome(case, folder):
    """("passed", ""), ("refused", atc's message) or ("wrong", what happened)."""
    from ge.rt2 import Model

    model, feeds = prepare(case)
    onnx.save(model, folder / "model.onnx")
    command = [ATC, f"--model={folder / 'model.onnx'}", f"--output={folder / 'model'}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    if done.returncode != 0:
        return "refused" if done.returncode == 255 else "wrong", done.stdout + done.stderr
    try:
        problem = difference(Model(folder / "model.om", threads=1).run(feeds), case.outputs)
    except (RuntimeError, ValueError) as error:
        problem = f"the run failed: {error}"
    return "wrong" if problem else "passed", problem


def main(parts):
    chosen = [case for case in cases() if any(part in case.name for part in parts or [""])]
    passed = 0
    with tempfile.TemporaryDirectory() as folder:
        for case in chosen:
            verdict, reason = outcome(case, Path(folder))
            passed += verdict == "passed"
            if verdict != "passed":
                print(case.name, verdict, " ".join(reason.split()), flush=True)
    print(f"{passed} of {len(chosen)} passed")


if __name__ == "__main__":
    main(sys.argv[1:])
