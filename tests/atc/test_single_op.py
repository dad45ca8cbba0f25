import json
from pathlib import Path

import numpy as np
import pytest
from ge.rt2 import Model
from support.models import assert_outputs, random
from support.programs import atc, write

FLOATS = {"format": "ND", "shape": [5, 7], "type": "float"}
LEAKY_RELU = {
    "op": "LeakyRelu",
    "input_desc": [FLOATS],
    "output_desc": [FLOATS],
    "attr": [{"name": "negative_slope", "type": "float", "value": 0.3}],
}


def compile_ops(*entries, status=0):
    path = write("ops.json", "\ufeff" + json.dumps(entries))
    return atc(f"--singleop={path}", "--output=oms", "--soc_version=Ascend310", status=status)


def test_each_entry_becomes_an_om():
    rows = {"shape": [-1, 7], "shape_range": [[1, -1]], "type": "float", "name": "rows"}
    axes = {"shape": [1], "type": "int32", "is_const": True, "const_value": [0]}
    total = {"shape": [7], "type": "float"}
    compile_ops(
        LEAKY_RELU,
        {"op": "ReduceSum", "name": "total", "input_desc": [rows, axes], "output_desc": [total]},
    )
    x = random(5, 7)
    leaky = Model("oms/0_LeakyRelu_0_2_5_7_0_2_5_7.om")
    assert_outputs(leaky.run({"input_0": x}), [np.where(x > 0, x, 0.3 * x)])
    assert_outputs(Model("oms/total.om").run({"rows": x}), [x.sum(axis=0)])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"op": "LeakyRelU"}, "did you mean 'LeakyRelu'?"),
        ({"input_desc": [FLOATS | {"shape": [5.5, 7]}]}, "5.5 must be a whole number"),
        ({"name": "../up"}, "cannot be the name of a file"),
        ({"output_desc": [FLOATS | {"shape": [7, 5]}]}, "but the op gives float32[5,7]"),
        ({"input_desc": [FLOATS | {"format": "NC1HWC0"}]}, "'NC1HWC0' is not supported"),
        ({"input_desc": [{"shape": [5, 7]}]}, "key 'type' not found"),
        ({"attr": [{"name": "slope", "type": "float", "value": 1}]}, "has no attribute 'slope'"),
    ],
)
def test_a_bad_entry_is_named_and_nothing_is_written(change, message):
    printed = compile_ops(LEAKY_RELU, LEAKY_RELU | change, status=255)
    assert "entry 1" in printed
    assert message in printed
    assert not Path("oms").exists()


@pytest.mark.parametrize(
    ("dtype", "truncate", "status"),
    [("float16", False, 0), ("int32", True, 0), ("float16", True, 255)],
)
def test_cast_takes_truncate_where_rounding_gives_the_same(dtype, truncate, status):
    attrs = [
        {"name": "truncate", "type": "bool", "value": truncate},
        {"name": "dst_type", "type": "data_type", "value": dtype},
    ]
    cast = {"op": "Cast", "name": "cast", "attr": attrs, "output_desc": [FLOATS | {"type": dtype}]}
    printed = compile_ops(LEAKY_RELU | cast, status=status)
    assert ("cannot truncate" in printed) == (status != 0)
    if status == 0:
        x = random(5, 7) * 9
        assert_outputs(Model("oms/cast.om").run({"input_0": x}), [x.astype(dtype)], rtol=0, atol=0)
