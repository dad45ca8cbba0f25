"""The compiler and Python agree on the custom ops' messages, and OM files keep theirs."""

import ast
import json
from pathlib import Path

import numpy as np
import pytest
from ge.custom_op import register_op, register_op_body
from ge.graph import DataType
from ge.runtime import TensorDesc
from support.custom_ops import build
from support.op_messages import MODULE, SCHEMA, translate


def test_the_python_module_is_the_translation_of_the_schema():
    generated = ast.unparse(ast.parse(translate(SCHEMA.read_text())))
    assert ast.unparse(ast.parse(MODULE.read_text())) == generated, "run support/op_messages.py"


def test_a_field_that_would_not_travel_is_refused():
    schema = SCHEMA.read_text().replace("GE_FIELDS(terms, paths)", "GE_FIELDS(terms)")
    with pytest.raises(ValueError, match="TraceAnswer must list terms, paths"):
        translate(schema)


def test_a_python_step_is_written_as_in_format_1():
    @register_op(op_type="Sorted")
    def meta(x: TensorDesc, *, axis: int, gain: float = 0.5) -> TensorDesc:
        return TensorDesc(x.shape, DataType.DT_FLOAT)

    @register_op_body(op_type="Sorted")
    def body(x, *, axis, gain):
        return np.sort(x, axis) * gain

    graph = "graph (x: float32[N]) { y = Sorted(x, axis=0) return y }"
    model = build(graph, allow_python_runtime=1)
    assert model.run({"x": np.float32([4, 2])})[0].tolist() == [1, 2]
    declared = [
        {"name": "axis", "type": "int"},
        {"name": "gain", "type": "float", "default": ["float", "0.5"]},
    ]
    step = {
        "function": "body",
        "prototype": {
            "op": "Sorted",
            "inputs": ["x"],
            "outputs": ["y"],
            "attrs": declared,
            "aliases": [],
        },
        "attrs": {"axis": ["int", 0], "gain": ["float", "0.5"]},
        "input_counts": [1],
    }
    written = json.dumps(step, sort_keys=True, separators=(",", ":"))
    assert written.encode() in Path("model.om").read_bytes()
