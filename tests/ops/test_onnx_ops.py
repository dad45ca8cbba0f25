"""What ONNX's own tests leave out: open sizes, early opsets, and the rarer attributes."""

import numpy as np
import pytest
from ops.against_onnxruntime import Fixed, Open, check_node, node_model, run_node
from support.models import (
    assert_outputs,
    compile_model,
    onnx_model,
    onnxruntime_outputs,
    random,
    save,
)
from support.programs import atc

IMAGE = Open(random(2, 4, 7, 6), 0, 2, 3)
CUBE = Open(random(2, 3, 4), 0, 1, 2)


def floats(*values):
    return Fixed(values, np.float32)


def codes(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("Softmax", [CUBE], {"opset": 11}),
        ("LogSoftmax", [CUBE], {"opset": 11, "axis": 0}),
        ("Hardmax", [CUBE], {"opset": 11}),
        ("Clip", [CUBE], {"opset": 10, "min": -0.5}),
        ("Slice", [CUBE], {"opset": 9, "starts": [1], "ends": [-1], "axes": [2]}),
        ("Pad", [CUBE], {"opset": 10, "pads": [0, 1, -1, 1, 0, 2], "value": 3.0}),
        ("Split", [CUBE], {"opset": 11, "axis": 1, "split": [1, 2], "outputs": 2}),
        ("Unsqueeze", [CUBE], {"opset": 11, "axes": [-1, 1]}),
        ("ReduceL2", [CUBE], {"opset": 11, "axes": [0, 2], "keepdims": 0}),
        ("ReduceMax", [CUBE], {"opset": 11}),
        ("TopK", [CUBE], {"opset": 9, "k": 2, "outputs": 2}),
        ("Upsample", [IMAGE], {"opset": 7, "scales": [1.0, 1.0, 2.0, 1.5], "mode": "linear"}),
        ("Resize", [IMAGE, floats(1, 1, 0.6, 1.7)], {"opset": 10}),
        ("GridSample", [IMAGE, random(2, 3, 5, 2)], {"opset": 16, "mode": "bicubic"}),
        ("DFT", [random(2, 6, 5, 1)], {"opset": 17}),
    ],
)
def test_an_early_opset(op, inputs, attrs):
    check_node(op, inputs, **attrs)


def test_broadcasting_before_opset_7():
    x, row = random(2, 3, 4), random(3)
    assert_outputs(run_node("Sub", [x, row], opset=6, broadcast=1, axis=1), [x - row[:, None]])
    assert_outputs(run_node("PRelu", [x, row], opset=6), [np.where(x < 0, x * row[:, None], x)])


@pytest.mark.parametrize(
    ("op", "inputs", "attrs"),
    [
        ("Transpose", [CUBE], {}),
        ("Split", [CUBE], {"axis": 1, "num_outputs": 2, "outputs": 2}),
        ("Tile", [CUBE, np.array([2, 1, 3])], {}),
        ("Pad", [CUBE, np.array([0, 2, -1, 1, 1, 2])], {"mode": "reflect"}),
        ("Pad", [CUBE, Fixed([5, 2]), None, Fixed([-1])], {"mode": "wrap"}),
        ("CenterCropPad", [CUBE, Fixed([5, 2, 3])], {}),
        ("SpaceToDepth", [Open(random(1, 2, 4, 6), 2, 3)], {"blocksize": 2}),
        ("Einsum", [CUBE, Open(random(1, 4, 4), 1, 2), random(3)], {"equation": "...ij,...jj,i"}),
        ("Det", [Open(random(3, 6, 6), 0)], {}),
        ("LRN", [IMAGE], {"size": 3, "alpha": 0.3}),
        ("LpPool", [IMAGE], {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 1]}),
        ("MaxPool", [IMAGE], {"kernel_shape": [2, 3], "auto_pad": "SAME_LOWER", "outputs": 2}),
        ("AveragePool", [IMAGE], {"kernel_shape": [2, 3], "auto_pad": "SAME_LOWER"}),
        ("Conv", [IMAGE, Fixed(random(3, 4, 2, 3))], {"auto_pad": "SAME_UPPER"}),
        ("GroupNormalization", [IMAGE, random(4), random(4, seed=1)], {"num_groups": 2}),
        ("MaxRoiPool", [IMAGE, floats([1, 0, 1, 9, 8], [0, 2, 2, 3, 20])],
         {"pooled_shape": [2, 3], "spatial_scale": 0.5, "opset": 18}),
        ("RoiAlign", [IMAGE, Open(np.float32([[-3, 1, 9, 8], [2, 2, 3, 20]]), 0), Fixed([1, 0])],
         {"output_height": 2, "output_width": 3, "opset": 18}),
        ("RoiAlign", [IMAGE, Open(np.zeros((0, 4), np.float32), 0), Open(np.zeros(0, int), 0)],
         {"opset": 10}),
    ],
)  # fmt: skip
def test_open_sizes(op, inputs, attrs):
    check_node(op, inputs, **attrs)


@pytest.mark.parametrize(
    ("filter_shape", "attrs"),
    [
        ((4, 3, 4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1]}),
        ((4, 2, 3, 2), {"strides": [3, 2], "dilations": [2, 3], "group": 2, "pads": [0, 2, 3, 1]}),
        ((4, 1, 1, 2), {"strides": [3, 3], "output_padding": [2, 1], "group": 4}),
        ((4, 1, 4, 4), {"strides": [2, 2], "pads": [1, 1, 1, 1], "group": 4}),
        ((4, 3, 3, 4), {"strides": [2, 1], "auto_pad": "SAME_LOWER"}),
    ],
)
def test_conv_transpose(filter_shape, attrs):
    bias = random(filter_shape[1] * attrs.get("group", 1))
    check_node("ConvTranspose", [IMAGE, Fixed(random(*filter_shape)), Fixed(bias)], **attrs)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("mapping", ["half_pixel_symmetric", "align_corners", "asymmetric"])
def test_resize(mode, mapping):
    attrs = {"mode": mode, "coordinate_transformation_mode": mapping}
    check_node("Resize", [IMAGE, None, floats(1, 1, 2, 0.7)], **attrs)
    check_node("Resize", [IMAGE, None, None, np.array([2, 4, 3, 11])], **attrs)


@pytest.mark.parametrize("length", [1, 256, 1000, 1031, 2 * 257, 1 << 16])
@pytest.mark.parametrize("open_axes", [(), (1,)])
def test_dft_of_any_length(length, open_axes):
    x = random(2, length, 2)
    (y,) = run_node("DFT", [Open(x, *open_axes)])
    expected = np.fft.fft(x[..., 0] + 1j * x[..., 1])
    np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], expected, atol=2e-5 * length**0.5)


@pytest.mark.parametrize("op", ["DFT", "STFT"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("length", [7, 16, 20, 400])
def test_an_exported_atan2_gives_a_negative_real_bin_the_phase_pi(op, dtype, length):
    """It gives +pi if the imaginary part is above 0, and otherwise -pi."""
    x = random(30, length, 1).astype(dtype)
    framing = [Fixed(1), None, Fixed(length)] if op == "STFT" else []
    model, feeds = node_model(op, [x, *framing], opset=20, onesided=1)
    y = compile_model(model).run(feeds)[0].reshape(30, -1, 2)
    real_bins = [0] if length % 2 else [0, -1]
    if length == 16:
        assert not onnxruntime_outputs(model, feeds)[0][..., 0, 1].any()
        assert not y[:, real_bins.pop(0), 1].any()
    real, imaginary = y[:, real_bins].T
    np.testing.assert_array_equal(imaginary > 0, np.fft.rfft(x[..., 0]).T[real_bins].real < 0)
    np.testing.assert_array_equal(real + imaginary * 1000, real)


@pytest.mark.parametrize(("op", "gates", "states"), [("RNN", 1, 1), ("GRU", 3, 1), ("LSTM", 4, 2)])
def test_an_empty_sequence_ends_with_zeros(op, gates, states):
    w, r = Fixed(random(1, 6 * gates, 5)), Fixed(random(1, 6 * gates, 6) / 3)
    inputs = [random(4, 3, 5), w, r, None, np.int32([4, 0, 2]), *[random(1, 3, 6)] * states]
    check_node(op, inputs, 1 + states, hidden_size=6)


def test_stft_of_an_open_length():
    signal, window = random(2, 700), random(400)
    (y,) = run_node("STFT", [Open(signal[..., None], 0, 1), Fixed(50), Fixed(window)])
    frames = np.lib.stride_tricks.sliding_window_view(signal, 400, 1)[:, ::50]
    np.testing.assert_allclose(y[..., 0] + 1j * y[..., 1], np.fft.rfft(frames * window), atol=1e-4)


@pytest.mark.parametrize(
    ("op", "gates", "attrs"),
    [
        ("RNN", 1, {"activations": ["LeakyRelu", "Affine"], "activation_alpha": [0.3, 0.3],
                    "activation_beta": [0.1, 0.1]}),
        ("GRU", 3, {}),
        ("GRU", 3, {"linear_before_reset": 1, "clip": 0.8}),
        ("LSTM", 4, {"clip": 1.5}),
        ("LSTM", 4, {"input_forget": 1}),
    ],
)  # fmt: skip
@pytest.mark.parametrize("lengths", [None, Open(np.int32([5, 2, 4]), 0)])
def test_recurrent_layers(op, gates, attrs, lengths):
    weights = [random(2, gates * 6, 4) / 2, random(2, gates * 6, 6) / 2, random(2, gates * 12)]
    inputs = [Open(random(5, 3, 4), 0, 1), *map(Fixed, weights), lengths, Open(random(2, 3, 6), 1)]
    if op == "LSTM":
        inputs += [Open(random(2, 3, 6, seed=1), 1), Fixed(random(2, 18))]
    check_node(op, inputs, 2 + (op == "LSTM"), hidden_size=6, direction="bidirectional", **attrs)


def test_integer_products_are_exact_beyond_float32():
    a = np.maximum(codes(np.uint8, 3, 3001), 200)
    b = np.maximum(codes(np.uint8, 3001, 5), 200)
    expected = (a.astype(np.int32) - 1) @ b.astype(np.int32)
    assert expected.min() > 2**24
    for left in (a, Open(a, 1)):
        assert_outputs(run_node("MatMulInteger", [left, Fixed(b), np.uint8(1)]), [expected])


def test_integer_convolution_is_exact():
    inputs = [Open(codes(np.uint8, 2, 128, 9, 8), 0, 2), Fixed(codes(np.uint8, 64, 64, 3, 3))]
    check_node("ConvInteger", [*inputs, np.uint8(7)], group=2, pads=[1, 0, 2, 1], strides=[1, 2])


def test_four_bit_integers():
    model = onnx_model(
        """(float[5] x) => (float[5] y, float[3] z)
        <float scale = {0.5}, int4 zero = {1}, uint4[3] w = {241, 7}> {
          q = QuantizeLinear(x, scale, zero)
          y = DequantizeLinear(q, scale, zero)
          z = DequantizeLinear(w, scale)
        }""",
        opset=21,
    )
    y, z = compile_model(model).run({"x": np.float32([-9, -1.2, 0, 2.6, 9])})
    assert y.tolist() == [-4.5, -1, 0, 2.5, 3]
    assert z.tolist() == [0.5, 7.5, 3.5]


def test_random_numbers_follow_their_distributions_and_change():
    model = compile_model(
        onnx_model("""(float[N] p) => (even, twin, normal, seeded, coin, die)
        <float[1,3] logits = {0, 1.0986123, -100}> {
          even = RandomUniformLike<low=2.0, high=4.0>(p)
          twin = RandomUniformLike<low=2.0, high=4.0>(p)
          normal = RandomNormalLike<mean=1.0, scale=3.0>(p)
          seeded = RandomNormal<shape=[4], seed=5.0>()
          coin = Bernoulli(p)
          die = Multinomial<sample_size=100000>(logits)
        }""")
    )
    feeds = {"p": np.full(100_000, 0.3, np.float32)}
    even, twin, normal, seeded, coin, die = model.run(feeds)
    # Each bound is more than eight standard errors wide.
    assert 2 <= even.min() < 2.01 and 3.99 < even.max() <= 4
    assert abs(np.corrcoef(even, twin)[0, 1]) < 0.03
    assert abs(normal.mean() - 1) < 0.1 and abs(normal.std() - 3) < 0.1
    assert abs(coin.mean() - 0.3) < 0.02
    assert set(die.flat) == {0, 1} and abs(die.mean() - 0.75) < 0.02
    again = model.run(feeds)
    assert not np.array_equal(again[0], even)
    assert np.array_equal(again[3], seeded)


def test_a_squeeze_with_no_axes_never_gives_the_wrong_rank():
    model = compile_model(onnx_model("(float[N,1] x) => (y) { y = Squeeze(x) }"))
    assert model.run({"x": random(3, 1)})[0].shape == (3,)
    assert model.run({"x": random(1, 1)})[0].shape == ()


@pytest.mark.parametrize(
    ("op", "inputs", "attrs", "message"),
    [
        ("Relu", [CUBE], {"slope": 1.0}, "its attribute 'slope' is not supported"),
        ("Relu", [CUBE], {"opset": 99}, "opset 99"),
        ("Elu", [CUBE], {"alpha": "one"}, "its attribute 'alpha' is of type string"),
        ("Cast", [CUBE], {"to": 24}, "the type float8e8m0 is not supported"),
        ("Cast", [CUBE], {}, "its attribute 'to' is missing"),
        ("Add", [CUBE], {}, "its input 1 is missing"),
        ("Resize", [IMAGE, None, floats(2, 2)], {}, "it needs 4 scales or 4 sizes"),
        ("Pad", [CUBE, Fixed([0] * 6)], {"mode": "mirror"}, "`mode` is 'mirror'"),
        ("Einsum", [CUBE], {"equation": "ij->i"}, "does not fit the shape"),
        ("ReduceSum", [CUBE, np.array([1])], {}, "must be a constant"),
    ],
)
def test_a_bad_node_is_named(op, inputs, attrs, message):
    path = save(node_model(op, inputs, **attrs)[0])
    output = atc(f"--model={path}", "--output=model", status=255)
    assert message in output
    assert "opset" in attrs or "node 'node'" in output


def test_seeded_draws_move_on_with_each_trip_and_repeat_in_each_run():
    text = """(int64 trips, bool low) => (draws) {
        draws = Loop(trips, "") <body = outer (i, go) => (go, rows) {
            rows = Loop(trips, "") <body = inner (j, more) => (more, u) {
                u = If(low) <
                    then_branch = t () => (a) { a = RandomUniform<shape = [2], seed = 1.0>() },
                    else_branch = e () => (b) { b = RandomNormal<shape = [2], seed = 1.0>() }
                >
            }>
        }>
    }"""
    model = compile_model(onnx_model(text))
    for low, mean, deviation in [(True, 0.5, 12**-0.5), (False, 0, 1)]:
        (draws,) = model.run({"trips": 50, "low": low})
        assert len(np.unique(draws.reshape(-1, 2), axis=0)) == 50 * 50
        assert abs(draws.mean() - mean) < 0.1 * deviation
        assert abs(draws.std() - deviation) < 0.1 * deviation
        assert np.array_equal(model.run({"trips": 3, "low": low})[0], draws[:3, :3])
