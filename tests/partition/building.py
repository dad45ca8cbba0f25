"""Compiling for the test NPU, and reading where the nodes went."""

import json
from pathlib import Path

import onnx
from ge.rt2 import Model
from support.models import assert_outputs, onnx_model, onnxruntime_outputs, save
from support.npu import TESTNPU
from support.programs import atc


def named_model(text, weights=None, **options):
    """Each node has the name of its first output."""
    model = onnx_model(text, weights, **options)
    for node in model.graph.node:
        node.name = node.output[0]
    return model


def exported_parts():
    """What the target compiled, with its option keep=kept."""
    return [onnx.load(path) for path in sorted(Path("kept").rglob("*compil*/*.onnx"))]


class Build:
    """A model compiled for the test NPU. `options` are the target's."""

    def __init__(self, model, *flags, status=0, **options):
        self.model = model
        self.console = atc(
            f"--model={save(model)}",
            "--output=model",
            "--report=report.json",
            TESTNPU,
            *flags,
            *(f"--target_option={key}={value}" for key, value in options.items()),
            status=status,
        )

    @property
    def gears(self):
        return json.loads(Path("report.json").read_text())["npu"]["gears"]

    def parts(self, gear=0):
        return [part["nodes"] for part in self.gears[gear]["parts"]]

    def reasons(self, gear=0):
        return {node["name"]: node["reason"] for node in self.gears[gear]["cpu_nodes"]}

    def run(self, feeds):
        return Model("model.om", device="testnpu").run(feeds)

    def check(self, feeds, **tolerances):
        assert_outputs(self.run(feeds), onnxruntime_outputs(self.model, feeds), **tolerances)
