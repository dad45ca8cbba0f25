"""The target of the tests' NPU. Its code is an ordinary OM, which testnpu_driver.cc runs.

Options: `ops` and `refuse` list the ONNX ops that it takes (by default all) and those that it does
not. In a part with an op of the type `skew`, it adds 1 to that op's first output.
"""

import os
import sys
from pathlib import Path

from ge.targets import Target, register_target, run_tool


def skewed(onnx_bytes, op_type):
    onnx = __import__("onnx")  # An import statement would put the whole package in every key.
    model = onnx.load_from_string(onnx_bytes)
    position, node = next((i, n) for i, n in enumerate(model.graph.node) if n.op_type == op_type)
    name, node.output[0] = node.output[0], "sound"
    model.graph.node.insert(position + 1, onnx.helper.make_node("Add", ["sound", "one"], [name]))
    model.graph.initializer.append(onnx.helper.make_tensor("one", onnx.TensorProto.FLOAT, [], [1]))
    return model.SerializeToString()


@register_target(device="testnpu", tolerance=1e-3)
class TestNpu(Target):
    def __init__(self, setup):
        self.ops = setup.option("ops")
        self.refused = setup.option("refuse").split(",")
        self.skew = setup.option("skew")

    def takes(self, op_type):
        return op_type not in self.refused and (not self.ops or op_type in self.ops.split(","))

    def check(self, model):
        refused = [node for node in model.nodes if not self.takes(node.op_type)]
        return {node: f"the test NPU has no {node.op_type}" for node in refused}

    def compile(self, model):
        assert not self.check(model)
        if any(node.op_type == self.skew for node in model.nodes):
            model.path.write_bytes(skewed(model.onnx, self.skew))
        plain = {k: v for k, v in os.environ.items() if not k.startswith(("ASCEND_", "DUMP_"))}
        atc = Path(sys.executable).with_name("atc")
        run_tool(atc, f"--model={model.path}", "--output=part", env=plain)
        return Path("part.om").read_bytes()
