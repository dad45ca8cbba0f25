"""The ops that ONNX Runtime's optimisers and quantisers write."""

import numpy as np
import pytest
from ops.against_onnxruntime import Fixed, Open, check_node, node_model, run_node
from support.models import assert_outputs, compile_model, onnx_model, onnxruntime_outputs, random

TOKENS = Open(random(2, 5, 16), 0, 1)
SKIP = Open(random(2, 5, 16, seed=1), 0, 1)
GAMMA, BETA, BIAS = (Fixed(random(16, seed=seed)) for seed in range(3))
LENGTHS = Open(np.int32([5, 3]), 0)
MASK = Open(np.int32([[1, 1, 1, 1, 1], [0, 1, 1, 0, 1]]), 0, 1)
COS, SIN = Fixed(np.cos(random(20, 8))), Fixed(np.sin(random(20, 8)))
RNG = np.random.default_rng(0)


def check(op, *inputs, **attrs):
    check_node(f"com.microsoft:{op}", inputs, **attrs)


def codes(*shape, most=256):
    return RNG.integers(0, most, shape, np.uint8)


def quantized(*shape, scale=0.02):
    return codes(*shape), Fixed(scale, np.float32), Fixed(120, np.uint8)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("Gelu", [TOKENS], {}),
        ("BiasGelu", [TOKENS, BIAS], {}),
        ("FastGelu", [TOKENS, BIAS], {}),
        ("QuickGelu", [TOKENS], {}),
        ("SkipLayerNormalization", [TOKENS, SKIP, GAMMA, BETA, BIAS],
         {"outputs": ["y", "", "", "sum"], "epsilon": 0.1}),
        ("SkipLayerNormalization", [TOKENS, SKIP, GAMMA], {}),
        ("SkipSimplifiedLayerNormalization", [TOKENS, SKIP, GAMMA, BIAS],
         {"outputs": ["y", "", "", "sum"], "epsilon": 0.1}),
        ("FusedMatMul", [TOKENS, SKIP], {"transB": 1, "alpha": 0.25}),
        ("FusedMatMul", [random(4, 2, 3), random(2, 4, 5)], {"transBatchA": 1, "transA": 1}),
        ("FusedGemm", [random(3, 4), Fixed(random(4, 16)), BIAS],
         {"activation": "LeakyRelu", "activation_alpha": 0.2}),
        ("FusedConv", [random(1, 2, 5, 5), Fixed(random(16, 2, 3, 3)), BIAS, random(1, 16, 3, 3)],
         {"activation": "Clip", "activation_params": [-1.0, 2.0]}),
        ("RotaryEmbedding", [Open(random(2, 5, 32), 0, 1), np.array([3]), COS, SIN], {}),
        ("RotaryEmbedding", [random(2, 2, 5, 24), RNG.integers(0, 20, (2, 5)), COS, SIN],
         {"interleaved": 1, "rotary_embedding_dim": 16, "num_heads": 2}),
        ("GatedAdd", [TOKENS, SKIP, random(2, 5, 1)], {}),
        ("GatedRMSNorm", [TOKENS, Fixed(random(8)), SKIP], {}),
        ("ScaledSiLU", [TOKENS], {"alpha": 0.5}),
        ("LinearAttentionGate", [TOKENS, BIAS, GAMMA, SKIP], {"outputs": 2}),
        ("LinearAttention", [TOKENS, SKIP, TOKENS],
         {"outputs": 2, "q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"}),
        ("CausalConvWithState", [random(2, 16, 5), Fixed(random(16, 1, 3)), BIAS],
         {"outputs": 2, "activation": "silu", "ndim": 1}),
    ],
)  # fmt: skip
def test_fused_op(op, inputs, attrs):
    check(op, *inputs, **attrs)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [
        *[(name, {}) for name in ["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"]],
        *[(name, {"alpha": 0.3}) for name in ["Elu", "LeakyRelu", "ThresholdedRelu"]],
        *[(name, {"alpha": 0.3, "beta": 0.7})
          for name in ["HardSigmoid", "ScaledTanh", "ParametricSoftplus"]],
        ("Selu", {"alpha": 0.3, "gamma": 2.0}),
    ],
)  # fmt: skip
def test_an_activation_of_fused_gemm(activation, parameters):
    attrs = {f"activation_{key}": value for key, value in parameters.items()}
    check("FusedGemm", random(3, 4), Fixed(random(4, 16)), BIAS, activation=activation, **attrs)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Tanh", None), ("Sigmoid", None), ("LeakyRelu", [0.3]), ("HardSigmoid", [0.3, 0.4])],
)
def test_an_activation_of_fused_conv(activation, parameters):
    inputs = random(1, 2, 5, 5), Fixed(random(16, 2, 3, 3))
    check("FusedConv", *inputs, activation=activation, activation_params=parameters)


GROUP_NORM = """t = Transpose<perm = [0, 3, 1, 2]>(s)
    n = GroupNormalization<num_groups = 4>(t, x1, x2)
    g = Sigmoid(n)  m = Mul(n, g)  y = Transpose<perm = [0, 2, 3, 1]>(m)"""
PIXELS = random(2, 3, 5, 16)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "nodes"),
    [
        ("GroupNorm", [PIXELS, GAMMA, BETA], {"groups": 4, "activation": 1},
         f"s = Identity(x0) {GROUP_NORM}"),
        ("SkipGroupNorm", [PIXELS, GAMMA, BETA, random(2, 16), BIAS],
         {"groups": 4, "activation": 1},
         "axes = Constant<value_ints = [1, 2]>()  u = Unsqueeze(x3, axes)  s = Sum(x0, u, x4)"
         + GROUP_NORM),
        ("BiasAdd", [TOKENS, BIAS, SKIP], {}, "y = Sum(x0, x1, x2)"),
        ("BiasSplitGelu", [TOKENS, BIAS], {},
         "s = Add(x0, x1)  a, b = Split<axis = 2, num_outputs = 2>(s)  g = Gelu(b)  y = Mul(a, g)"),
        ("GemmFastGelu", [TOKENS, Fixed(random(16, 16)), BIAS], {},
         'p = MatMul(x0, x1)  s = Add(p, x2)  y = Gelu<approximate = "tanh">(s)'),
        ("NhwcConv", [PIXELS, Fixed(random(4, 2, 3, 16))], {},
         """a = Transpose<perm = [0, 3, 1, 2]>(x0)  w = Transpose<perm = [0, 3, 1, 2]>(x1)
            c = Conv(a, w)  y = Transpose<perm = [0, 2, 3, 1]>(c)"""),
    ],
)  # fmt: skip
def test_an_op_that_onnx_runtime_runs_only_on_a_gpu(op, inputs, attrs, nodes):
    arrays = {f"x{port}": getattr(x, "array", x) for port, x in enumerate(inputs)}
    expected = onnxruntime_outputs(onnx_model(f"() => (y) {{ {nodes} }}", arrays, opset=21), {})
    assert_outputs(run_node(f"com.microsoft:{op}", inputs, **attrs), expected, atol=1e-4)


def test_simplified_layer_normalization():
    check_node("SimplifiedLayerNormalization", [TOKENS, GAMMA], epsilon=0.1, opset=14)


def test_embed_layer_normalization():
    ids, segments = (Open(RNG.integers(0, most, (2, 5), np.int32), 0, 1) for most in (9, 2))
    tables = [Fixed(random(rows, 16)) for rows in (9, 8, 2)]
    mask = Open(np.int32([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]]), 0, 1)
    check("EmbedLayerNormalization", ids, segments, *tables, GAMMA, BETA, mask, outputs=3)


@pytest.mark.parametrize(
    "mask", [None, LENGTHS, Open(np.int32([5, 4, 1, 2]), 0), MASK, np.int32(random(2, 5, 5) > -1)]
)
def test_attention(mask):
    weights = Fixed(random(16, 40) / 4), Fixed(random(40))
    added = random(1, 2, 5, 5)
    check(
        "Attention", TOKENS, *weights, mask, None, added, num_heads=2, qkv_hidden_sizes=[16, 16, 8]
    )


def test_attention_with_a_past():
    weights = Fixed(random(16, 48) / 4), Fixed(random(48))
    past = Open(random(2, 2, 4, 3, 4), 1, 3)
    check("Attention", TOKENS, *weights, None, past, outputs=2, num_heads=4, unidirectional=1)


def test_multi_head_attention():
    bias = Fixed(random(48))
    check("MultiHeadAttention", TOKENS, SKIP, TOKENS, bias, MASK, num_heads=2, scale=0.2)
    past = [Open(random(2, 2, 3, 8, seed=seed), 0, 2) for seed in range(2)]
    inputs = TOKENS, SKIP, TOKENS, None, None, None, *past
    check("MultiHeadAttention", *inputs, outputs=3, num_heads=2, unidirectional=1)


@pytest.mark.parametrize(("past", "new"), [(0, 5), (6, 1), (4, 3)])
@pytest.mark.parametrize(
    "attrs", [{}, {"do_rotary": 1}, {"local_window_size": 3, "softcap": 2.0, "smooth_softmax": 1}]
)
@pytest.mark.parametrize("packed", [False, True])
def test_group_query_attention(past, new, attrs, packed):
    widths = (128, 0, 0) if packed else (64, 32, 32)
    qkv = [Open(random(1, new, n, seed=i), 1) if n else None for i, n in enumerate(widths)]
    caches = [Open(random(1, 2, past, 16, seed=seed), 2) for seed in range(2)]
    lengths = np.int32([past + new - 1]), np.int32(past + new)
    angles = (COS, SIN) if "do_rotary" in attrs else ()
    inputs = *qkv, *caches, *lengths, *angles
    check("GroupQueryAttention", *inputs, outputs=3, num_heads=4, kv_num_heads=2, **attrs)


@pytest.mark.parametrize(
    ("bits", "zero_points"), [(4, None), (4, codes(6, 2)), (4, random(6, 3)), (8, codes(6, 3))]
)
def test_matmul_n_bits(bits, zero_points):
    weights = Fixed(codes(6, 3, 2 * bits)), Fixed(random(6, 3) / 2**bits)
    zero = None if zero_points is None else Fixed(zero_points)
    attrs = {"K": 40, "N": 6, "bits": bits, "block_size": 16}
    check("MatMulNBits", Open(random(2, 3, 40), 1), *weights, zero, None, Fixed(random(6)), **attrs)


def test_integer_products_with_float_results():
    a, a_scale, a_zero = quantized(3, 8)
    b, b_scale, b_zero = Fixed(codes(8, 16)), Fixed(random(16) / 50), Fixed(codes(16))
    check("MatMulIntegerToFloat", a, b, a_scale, b_scale, a_zero, b_zero, BIAS)
    check("DynamicQuantizeMatMul", Open(random(3, 8), 0), b, b_scale, b_zero, BIAS)
    check(
        "QGemm", a, a_scale, a_zero, b, b_scale, b_zero, Fixed(np.arange(16), np.int32), alpha=0.5
    )


def test_quantized_attention():
    x, x_scale, x_zero = quantized(2, 5, 16)
    w, w_scale, w_zero = quantized(16, 48, scale=0.002)
    inputs = x, Fixed(w), Fixed(random(48)), x_scale, w_scale, LENGTHS, x_zero, w_zero
    check("QAttention", *inputs, num_heads=2)


def test_quantized_embed_layer_normalization():
    ids, segments = (Open(RNG.integers(0, most, (2, 5), np.int32), 0, 1) for most in (9, 2))
    tables = [Fixed(codes(*shape)) for shape in [(9, 16), (8, 16), (2, 16), (16,), (16,)]]
    scales = [Fixed(0.01 * (1 + i), np.float32) for i in range(5)]
    zeros = [Fixed(120 + i, np.uint8) for i in range(5)]
    check("QEmbedLayerNormalization", ids, segments, *tables, None, *scales, *zeros, outputs=2)


@pytest.mark.parametrize(
    ("direction", "per_channel", "lengths"),
    [
        ("forward", False, None),
        ("bidirectional", True, None),
        ("reverse", False, [5, 2]),
        ("forward", False, [1, 4]),
        ("bidirectional", False, [3, 1]),
    ],
)
@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_dynamic_quantize_lstm(direction, per_channel, lengths, dtype):
    count = 2 if direction == "bidirectional" else 1
    # Seven bits, since ONNX Runtime's sums saturate on some CPUs.
    middle = 0 if dtype == np.int8 else 64
    w, r = (Fixed(random(count, rows, 16).clip(-2, 2) * 30 + middle, dtype) for rows in (6, 4))
    shape = (count, 16) if per_channel else (count,)
    coding = Fixed(0.005 + abs(random(*shape)) / 200), Fixed(np.full(shape, middle), dtype)
    states = random(count, 2, 4) / 2, random(count, 2, 4, seed=1)
    x, bias = Open(random(5, 2, 6), 0), Fixed(random(count, 32))
    inputs = x, w, r, bias, lengths and np.int32(lengths), *states, None, *coding, *coding
    check("DynamicQuantizeLSTM", *inputs, outputs=3, hidden_size=4, direction=direction)


RESULT = Fixed(0.03, np.float32), Fixed(100, np.uint8)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("QLinearAdd", [*quantized(3, 8), *quantized(8, scale=0.013), *RESULT], {}),
        ("QLinearMul", [*quantized(3, 8), *quantized(3, 1), *RESULT], {}),
        ("QLinearConcat", [*RESULT, *quantized(3, 8), *quantized(3, 2, scale=0.05)], {"axis": 1}),
        ("QLinearSigmoid", [*quantized(3, 8), *RESULT], {}),
        ("QLinearLeakyRelu", [*quantized(3, 8), *RESULT], {"alpha": 0.3}),
        ("QLinearSoftmax", [*quantized(3, 8), Fixed(1 / 256, np.float32), Fixed(0, np.uint8)],
         {"axis": 0, "opset": 13}),
        ("QLinearSoftmax", [*quantized(2, 3, 4), Fixed(1 / 256, np.float32), Fixed(0, np.uint8)],
         {"axis": 1, "opset": 11}),
        ("QLinearWhere", [random(3, 1) > 0, *quantized(3, 8), *quantized(8, scale=0.013), *RESULT],
         {}),
        ("QLinearAveragePool", [*quantized(1, 6, 6, 2), *RESULT],
         {"kernel_shape": [3, 3], "channels_last": 1}),
        ("QLinearGlobalAveragePool", [*quantized(1, 3, 3, 5), *RESULT], {"channels_last": 1}),
        ("QLinearConv", [*quantized(1, 5, 5, 2), *quantized(4, 2, 3, 3, scale=0.002), *RESULT],
         {"channels_last": 1}),
        ("NhwcMaxPool", [codes(1, 5, 6, 3)], {"kernel_shape": [2, 3], "strides": [2, 1]}),
        ("QLinearAveragePool", [*quantized(1, 2, 6, 6), *RESULT], {"kernel_shape": [3, 2]}),
        ("QLinearGlobalAveragePool", [*quantized(1, 5, 2, 3), *RESULT], {"channels_last": 0}),
        ("QGemm", [*quantized(3, 8), *quantized(4, 8, scale=0.004), None, *RESULT], {"transB": 1}),
    ],
)  # fmt: skip
def test_quantized_op(op, inputs, attrs):
    model, feeds = node_model(f"com.microsoft:{op}", inputs, node_attrs=attrs)
    (actual,), (expected,) = compile_model(model).run(feeds), onnxruntime_outputs(model, feeds)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    # A value halfway between two codes may take either.
    assert np.abs(actual.astype(int) - expected).max() <= 1
    assert np.mean(actual == expected) > 0.9
