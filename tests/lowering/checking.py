"""Compiles a model, compares it with ONNX Runtime, and says what it cost."""

import re
from typing import NamedTuple

from support.models import assert_outputs, onnxruntime_outputs, save
from support.programs import atc


class Built(NamedTuple):
    model: object
    steps: int
    weight_bytes: int


def build(model, *runs, flags=(), **tolerances):
    from ge.rt2 import Model

    log = atc(
        f"--model={save(model)}",
        "--output=model",
        "--log=info",
        *flags,
        env={"ASCEND_SLOG_PRINT_TO_STDOUT": 1},
    )
    steps, weight_bytes = re.search(r"(\d+) steps and (\d+) bytes of weights", log).groups()
    compiled = Model("model.om")
    for feeds in runs:
        assert_outputs(compiled.run(feeds), onnxruntime_outputs(model, feeds), **tolerances)
    return Built(compiled, int(steps), int(weight_bytes))
