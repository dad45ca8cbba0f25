"""The masks of the attention ops: what they mean, and that causality takes no memory."""

import numpy as np
import pytest
from ge.rt2 import Model
from onnx.reference import ReferenceEvaluator
from ops.against_onnxruntime import Fixed, Open, check_node, node_model, run_node
from support.models import assert_outputs, compile_model, onnxruntime_outputs, random

MULTI_HEAD = "com.microsoft:MultiHeadAttention"
LONG = 1500


def heads(tokens, seed=0, batch=2, count=2):
    return Open(random(batch, count, tokens, 8, seed=seed), 2)


def tokens(count, seed=0, batch=2):
    return Open(random(batch, count, 16, seed=seed), 1)


def reference_outputs(model, feeds):
    return ReferenceEvaluator(model).run(None, feeds)


def long_cases():
    q, past = heads(LONG, batch=1), heads(40, batch=1)
    x, flags = tokens(LONG, batch=1), np.arange(LONG)[None] % 7 != 0
    causal, unidirectional = {"is_causal": 1}, {"num_heads": 2, "unidirectional": 1}
    grouped = [x, x, x, None, None, np.int32([LONG - 1]), np.int32(LONG)]
    groups = {"num_heads": 2, "kv_num_heads": 2}
    return {
        "causal": ("Attention", [q, q, q], causal),
        "open_head_size": ("Attention", [Open(q.array, 2, 3)] * 3, causal),
        "past": ("Attention", [q, q, q, None, past, past], causal),
        "padding": ("Attention", [q, q, q, Open(flags[None, None], 3)], causal),
        "valid_keys": ("Attention", [q, q, q, None, None, None, np.int64([LONG - 9])], causal),
        "window": ("Attention", [q, q, q], {"left_window_size": 99, "right_window_size": 3}),
        "multi_head": (MULTI_HEAD, [x, x, x, None, Open(np.int32(flags), 1)], unidirectional),
        "packed": (
            "com.microsoft:Attention",
            [x, Fixed(random(16, 48) / 4), Fixed(random(48)), np.int32([LONG - 9])],
            unidirectional,
        ),
        "grouped": ("com.microsoft:GroupQueryAttention", grouped, groups),
        "grouped_window": (
            "com.microsoft:GroupQueryAttention",
            grouped,
            groups | {"local_window_size": 99},
        ),
    }


@pytest.mark.parametrize("case", long_cases())
def test_causal_attention_needs_less_than_a_byte_for_each_score(case):
    op, inputs, attrs = long_cases()[case]
    model, feeds = node_model(op, inputs, 3 if "Group" in op else 1, opset=25, **attrs)
    compile_model(model)
    outputs = Model("model.om", device="cpu", threads=1, memory_limit=LONG * LONG).run(feeds)
    if case == "padding":  # The reference takes the number of queries from the mask.
        feeds["x3"] = np.repeat(feeds["x3"], LONG, axis=2)
    expected = (onnxruntime_outputs if ":" in op else reference_outputs)(model, feeds)
    assert_outputs(outputs, expected, atol=1e-4)


@pytest.mark.parametrize("case", ["capped", "sink", "float64"])
def test_causal_attention_that_is_no_single_step_holds_a_block_of_scores(case):
    x, q = tokens(LONG, batch=1), heads(LONG, batch=1)
    lengths = [np.int32([LONG - 1]), np.int32(LONG)]
    op, inputs, attrs = {
        "capped": ("Attention", [q, q, q], {"is_causal": 1, "softcap": 2.0}),
        "sink": (
            "com.microsoft:GroupQueryAttention",
            [x, x, x, None, None, *lengths, None, None, None, random(1, 1, LONG, LONG), random(2)],
            {"num_heads": 2, "kv_num_heads": 2, "local_window_size": 300},
        ),
        "float64": ("Attention", [Open(np.float64(q.array), 2)] * 3, {"is_causal": 1}),
    }[case]
    model, feeds = node_model(op, inputs, 3 if case == "sink" else 1, opset=23, **attrs)
    expected = (onnxruntime_outputs if ":" in op else reference_outputs)(model, feeds)
    compile_model(model, "--export_onnx=exported.onnx")
    all_scores = 2 * LONG * LONG * expected[0].itemsize
    compiled = Model("model.om", device="cpu", threads=1, memory_limit=all_scores)
    assert_outputs(compiled.run(feeds), expected, atol=1e-4)
    assert_outputs(onnxruntime_outputs("exported.onnx", feeds), expected, atol=1e-4)


@pytest.mark.parametrize("mask", [None, random(5, 7) > 0.3, random(2, 1, 5, 4)])
@pytest.mark.parametrize(
    ("valid", "attrs"),
    [
        (None, {"is_causal": 1, "qk_matmul_output_mode": 3}),
        (None, {"left_window_size": 1, "right_window_size": 0, "softcap": 2.0}),
        (np.int64([7, 2]), {"is_causal": 1, "qk_matmul_output_mode": 2}),
        (np.int64([0, 6]), {"left_window_size": 0}),
    ],
)
def test_masks_and_bands_that_leave_some_queries_no_key(mask, valid, attrs):
    inputs = [heads(5, count=4), heads(7, 1), heads(7, 2), mask, None, None, valid]
    outputs = 4 if "qk_matmul_output_mode" in attrs else 1
    model, feeds = node_model("Attention", inputs, outputs, opset=25, **attrs)
    expected = reference_outputs(model, feeds)
    assert_outputs(compile_model(model, "--export_onnx=exported.onnx").run(feeds), expected)
    assert_outputs(onnxruntime_outputs("exported.onnx", feeds), expected)


@pytest.mark.parametrize("column", [np.float32([[0], [1], [-2]]), np.array([[1], [0], [1]], bool)])
@pytest.mark.parametrize("causal", [0, 1])
def test_opset_23_broadcasts_a_mask_that_later_opsets_pad(column, causal):
    qkv = [heads(3), heads(5, 1), heads(5, 2)]
    for opset, meant in [(23, np.repeat(column, 5, axis=1)), (24, column)]:
        attrs = {"opset": opset, "is_causal": causal}
        expected = reference_outputs(*node_model("Attention", [*qkv, meant], **attrs))
        assert_outputs(run_node("Attention", [*qkv, Open(column, 1)], **attrs), expected)


@pytest.mark.parametrize("mask", [random(3, 4), Open(random(3, 4), 1)])
def test_opset_23_pads_a_short_mask_that_it_cannot_broadcast(mask):
    inputs = [heads(3), heads(5, 1), heads(5, 2), mask]
    expected = reference_outputs(*node_model("Attention", inputs, opset=24))
    assert_outputs(run_node("Attention", inputs, opset=23), expected)


@pytest.mark.parametrize(
    ("queries", "keys", "past"), [(1, 5, 0), (3, 5, 0), (5, 3, 0), (1, 3, 2), (2, 4, 2)]
)
@pytest.mark.parametrize("masked", [False, True])
def test_the_last_unidirectional_query_sees_every_key(queries, keys, past, masked):
    masks = [None, None]
    if masked:
        masks = [np.int32(random(2, past + keys) > -1), random(1, 2, queries, past + keys)]
    caches = [heads(past, 3), heads(past, 4)] if past else []
    q = tokens(queries).array if masked and queries == 1 else tokens(queries)
    inputs = [q, tokens(keys, 1), tokens(keys, 2), None, *masks, *caches]
    check_node(MULTI_HEAD, inputs, 3 if past else 1, num_heads=2, unidirectional=1)


def test_quantized_attention_scales_its_sums_before_they_become_float16():
    """Every value is 16, from a sum of 160,000."""
    x, w = np.full((1, 3, 16), 100, np.uint8), Fixed(np.full((16, 48), 100, np.int8))
    scale = Fixed(0.01, np.float16)
    inputs = [x, w, Fixed(np.zeros(48, np.float16)), scale, scale]
    outputs = run_node("com.microsoft:QAttention", inputs, num_heads=2)
    assert_outputs(outputs, [np.full((1, 3, 16), 16, np.float16)], rtol=2e-3)
