"""The rarer forms of ONNX Runtime's attention. What its CPU does not run is compared with an
equivalent that it does."""

import numpy as np
import onnx
import pytest
from ops.against_onnxruntime import Fixed, Open, node_model, run_node
from support.models import assert_outputs, compile_model, onnxruntime_outputs, random

Q, K, V = (random(2, 3, 16, seed=seed) for seed in range(3))
BIAS = Fixed(random(48))
WEIGHTS = Fixed(random(16, 48) / 4)
LENGTHS = np.int32([2, 2]), np.int32(3)


def model_of(op, inputs, **attrs):
    model, feeds = node_model(f"com.microsoft:{op}", inputs, **attrs)
    for output in model.graph.output:
        if output.name == "y3":  # ONNX Runtime does not infer the type of the scores.
            output.type.tensor_type.elem_type = onnx.TensorProto.FLOAT
    return model, feeds


def theirs(op, *inputs, **attrs):
    return onnxruntime_outputs(*model_of(op, inputs, **attrs))


def ours(op, *inputs, **attrs):
    return run_node(f"com.microsoft:{op}", inputs, **attrs)


def check(op, *inputs, **attrs):
    assert_outputs(ours(op, *inputs, **attrs), theirs(op, *inputs, **attrs), atol=1e-4)


def heads(x):
    return x.reshape(*x.shape[:2], 2, -1)


def test_packed_inputs():
    expected = theirs("MultiHeadAttention", Q, K, V, BIAS, num_heads=2)
    qkv = np.stack([heads(x) for x in (Q, K, V)], 3)
    for inputs in [(Open(qkv, 0, 1), None), (Q, qkv[:, :, :, 1:].copy())]:
        assert_outputs(ours("MultiHeadAttention", *inputs, None, BIAS, num_heads=2), expected)


def test_the_scores_of_multi_head_attention():
    inputs = Q, K, V, None, np.int32([[1, 0, 1], [1, 1, 0]]), random(1, 2, 3, 3)
    check("MultiHeadAttention", *inputs, outputs=["y", "", "", "y3"], num_heads=2)


def test_masks_with_offsets_or_a_row_for_each_position():
    expected = theirs("Attention", Q, WEIGHTS, BIAS, np.int32([3, 2]), num_heads=2)
    square = np.broadcast_to(np.arange(5) < [[[[3]]], [[[2]]]], (2, 1, 5, 5)).astype(np.int32)
    for mask in [np.int32([3, 2, 0, 3, 6, 0, 3, 5]), square]:
        assert_outputs(ours("Attention", Q, WEIGHTS, BIAS, mask, num_heads=2), expected)


def test_attention_with_rotary_positions():
    past = random(2, 2, 2, 4, 8)
    angles = np.outer(np.arange(9), 10000 ** -np.float32([0, 0.5])).astype(np.float32)
    rotary = np.array([4]), np.cos(angles), np.sin(angles)
    q, k, v = np.split(Q @ WEIGHTS.array + BIAS.array, 3, -1)
    attrs = {"num_heads": 2, "rotary_embedding_dim": 4}
    q, k = (theirs("RotaryEmbedding", x.copy(), *rotary, **attrs)[0] for x in (q, k))
    inputs = q, k, v.copy(), None, None, None, *past
    y, *present = theirs("MultiHeadAttention", *inputs, outputs=3, num_heads=2, unidirectional=1)
    attrs |= {"outputs": 2, "unidirectional": 1, "do_rotary": 1}
    outputs = ours("Attention", Q, WEIGHTS, BIAS, None, Open(past, 3), **attrs)
    assert_outputs(outputs, [y, np.stack(present)])


def test_attention_with_a_shared_buffer():
    buffer = random(2, 2, 2, 9, 8)
    attrs = {"outputs": 2, "num_heads": 2, "unidirectional": 1}
    y, present = theirs("Attention", Q, WEIGHTS, BIAS, None, buffer[..., :4, :].copy(), **attrs)
    inputs = Q, WEIGHTS, BIAS, None, buffer, None, np.int32([4])
    model, feeds = model_of("Attention", inputs, past_present_share_buffer=1, **attrs)
    compiled = compile_model(model)
    assert_outputs(compiled.run(feeds), [y, np.concatenate([present, buffer[..., 7:, :]], 3)])
    with pytest.raises(Exception, match="room for 9 tokens"):
        compiled.run(feeds | {"x6": np.int32([7])})


@pytest.mark.parametrize("beams", [False, True])
def test_one_token_after_a_shared_buffer(beams):
    new = [x[:, :1].copy() for x in (Q, K, V)]
    buffers = [random(2, 2, 6, 8, seed=seed) for seed in range(2)]
    origins = np.int32([[[1, 0, 1, 1, 0, 0], [0, 0, 1, 0, 1, 1]]]) if beams else None
    rows = origins[0, :, None, :4, None] if beams else np.arange(2).reshape(2, 1, 1, 1)
    past = [np.take_along_axis(x[:, :, :4], rows, 0) for x in buffers]
    attrs = {"outputs": 3, "num_heads": 2}
    y, *present = theirs("MultiHeadAttention", *new, BIAS, None, None, *past, **attrs)
    expected = [y, *(x.copy() for x in buffers)]
    for buffer, cache in zip(expected[1:], present, strict=True):
        buffer[:, :, 4] = cache[:, :, 4]
    rest = None, None, *buffers, np.int32([4])
    assert_outputs(ours("MultiHeadAttention", *new, BIAS, *rest, origins, **attrs), expected)
    inputs = *new, *rest, np.int32([2 if beams else 1]), origins, BIAS
    attrs["past_present_share_buffer"] = 1
    assert_outputs(ours("DecoderMaskedMultiHeadAttention", *inputs, **attrs), expected)
    assert_outputs(theirs("DecoderMaskedMultiHeadAttention", *inputs, **attrs)[:1], [y])


GROUPED = {"num_heads": 2, "kv_num_heads": 2}


@pytest.mark.parametrize("stage", [1, 2])
@pytest.mark.parametrize("attrs", [{"softcap": 1.0}, {"local_window_size": 2}, {"causal": 0}])
def test_the_scores_of_group_query_attention(stage, attrs):
    inputs = Q, K, V, None, None, *LENGTHS, None, None, None, random(1, 2, 3, 3)
    check("GroupQueryAttention", *inputs, outputs=4, qk_output=stage, **GROUPED, **attrs)


def test_attention_that_is_not_causal_still_hides_padding():
    inputs = *(Open(x, 0, 1) for x in (Q, K, V)), None, None, np.int32([2, 1]), np.int32(3)
    actual, expected = (
        run("GroupQueryAttention", *inputs, outputs=3, causal=0, **GROUPED)[0]
        for run in (ours, theirs)
    )
    assert_outputs([actual[0], actual[1, :2]], [expected[0], expected[1, :2]])


def test_normalised_queries_and_keys():
    gains = random(8), random(8, seed=1)
    q, k = (
        (heads(x) / np.sqrt((heads(x) ** 2).mean(-1, keepdims=True) + 0.5) * gain).reshape(x.shape)
        for x, gain in zip((Q, K), gains, strict=True)
    )
    attrs = {"outputs": 3, **GROUPED}
    expected = theirs("GroupQueryAttention", q, k, V, None, None, *LENGTHS, **attrs)
    inputs = Q, K, V, None, None, *LENGTHS, *[None] * 7, *gains
    assert_outputs(ours("GroupQueryAttention", *inputs, qk_norm_epsilon=0.5, **attrs), expected)


def test_a_padded_chunk():
    buffers = [random(2, 2, 8, 8, seed=seed) for seed in range(2)]
    inputs = Q, K, V, *buffers, np.int32([5, 3]), np.int32(8), *[None] * 9, np.int32([3, 2])
    actual, expected = (
        run("GroupQueryAttention", *inputs, outputs=3, **GROUPED) for run in (ours, theirs)
    )
    actual, expected = (
        [y[0], y[1, :2], keys[0, :, :6], values[1, :, :4]] for y, keys, values in (actual, expected)
    )
    assert_outputs(actual, expected)


@pytest.mark.parametrize(("kind", "shape"), [("PER_TENSOR", [1]), ("PER_CHANNEL", [1, 2, 1, 8])])
def test_an_int8_cache(kind, shape):
    caches = [np.int8(random(2, 2, 4, 8, seed=seed) * 30) for seed in range(2)]
    scales = [Fixed(0.02 + abs(random(*shape, seed=seed)) / 99) for seed in range(2)]
    new = [x[:, :1].copy() for x in (Q, K, V)]
    inputs = *new, *caches, np.int32([4, 4]), np.int32(5), *[None] * 5, *scales
    attrs = {"k_quant_type": kind, "v_quant_type": kind, "kv_cache_bit_width": 8}
    check("GroupQueryAttention", *inputs, outputs=3, **GROUPED, **attrs)


@pytest.mark.parametrize("both_ways", [0, 1])
def test_relative_position_bias(both_ways):
    table = random(8, 2)
    stored = Fixed(table.T.reshape(8, 2))
    attrs = {"max_distance": 8 if both_ways else 16, "is_bidirectional": both_ways}
    (y,) = ours("RelativePositionBias", stored, np.array(13), np.array(13), **attrs)
    behind = [0, 1, 2, 2] + [3] * 9 if both_ways else [0, 1, 2, 3, 4, 4, 5, 5, 6, 6, 6, 6, 7]
    ahead = [0] + [4 + bucket if both_ways else 0 for bucket in behind[1:]]
    assert_outputs([y[0, :, :, 0], y[0, :, 0]], [table[behind].T, table[ahead].T])
