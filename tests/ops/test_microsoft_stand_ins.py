"""ONNX Runtime's ops for what ONNX lacked, and the refusals of those that we leave out."""

import numpy as np
import pytest
from ops.against_onnxruntime import Fixed, Open, check_node, node_model
from support.models import random, save
from support.programs import atc

IMAGE = Open(random(2, 3, 6, 7), 0, 2, 3)
BOXES = Open(np.float32([[0, 0, 1, 1], [0.1, 0.7, 0.8, 0.2], [-0.3, 0.2, 0.6, 1.4]]), 0)
OWNERS = Open(np.int32([1, 0, 1]), 0)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("Trilu", [IMAGE, np.array(1)], {"upper": 0}),
        ("Range", [np.int32(2), np.int32(7)], {}),
        ("Range", [np.float32([2]), np.float32([-1]), np.float32([-0.5])], {}),
        ("GatherND", [IMAGE, np.int32([[1, 2], [0, 0]])], {}),
        ("GridSample", [IMAGE, random(2, 3, 4, 2)], {"mode": "bicubic"}),
        ("Pad", [IMAGE, Fixed([[0, 0, 1, 2, 0, 1, 0, 3]]), Fixed([2], np.float32)], {}),
        ("Unique", [np.float32([2, 1, 1, 3, 4, 3])], {"outputs": 3}),
        ("ExpandDims", [IMAGE, Fixed(-2, np.int32)], {}),
        ("Inverse", [Open(random(3, 4, 4) * (1 - np.eye(4, dtype=np.float32)), 0)], {}),
        ("UnfoldTensor", [IMAGE], {"dim": 2, "size": 3, "step": 2}),
        ("CropAndResize", [IMAGE, BOXES, OWNERS, Fixed([4, 5], np.int32)],
         {"extrapolation_value": 9.0}),
        ("CropAndResize", [IMAGE, BOXES, OWNERS, np.int32([1, 4])], {"mode": "nearest"}),
        ("ConvTransposeWithDynamicPads", [IMAGE, Fixed(random(3, 2, 3, 3)), np.array([1, 0, 2, 1])],
         {"strides": [2, 2]}),
        ("MatMulInteger16", [np.int16(random(3, 5) * 999), np.int16(random(5, 2) * 999)], {}),
        ("TransposeMatMul", [random(4, 3), random(4, 2)], {"transA": 1, "alpha": 2.0}),
    ],
)  # fmt: skip
def test_a_stand_in(op, inputs, attrs):
    check_node(f"com.microsoft:{op}", inputs, **attrs)


@pytest.mark.parametrize(
    ("op", "attrs", "remedy"),
    [
        ("com.microsoft.nchwc:ReorderInput", {}, "ORT_ENABLE_EXTENDED"),
        ("com.microsoft.nchwc:Conv", {}, "ORT_ENABLE_EXTENDED"),
        ("com.ms.internal.nhwc:MaxPool", {}, "ORT_ENABLE_EXTENDED"),
        ("com.microsoft:EPContext", {}, "Compile the original model"),
        ("com.microsoft:BeamSearch", {}, "--state"),
        ("com.microsoft:PackedAttention", {}, "for a CPU"),
        ("com.microsoft:QMoE", {}, "torch.onnx.export"),
        ("com.microsoft:MurmurHash3", {}, "--py_op_path"),
        ("com.microsoft:GroupQueryAttention", {"sliding_window_cache": 1}, "full length"),
        ("com.microsoft:GroupQueryAttention", {"kv_cache_bit_width": 4}, "int8 or floats"),
        ("com.microsoft:MatMulNBits", {"weight_prepacked": 1}, "without prepacking"),
    ],
)
def test_a_refusal_names_the_op_and_the_remedy(op, attrs, remedy):
    path = save(node_model(op, [IMAGE], **attrs)[0])
    output = atc(f"--model={path}", "--output=model", status=255)
    assert op.partition(":")[2] in output
    assert remedy in output
