"""GE's ops, built with ge.es, matched, and compared with NumPy: as an OM, and exported to ONNX."""

import numpy as np
import onnx
import pytest
from ge.es import GraphBuilder
from ge.es import all as es
from ge.graph import DataType, Format, Tensor
from ge.rt2 import Model
from ge.testing import run_pass
from scipy import special
from support.models import assert_outputs, onnxruntime_outputs, random
from support.plugins import rule
from support.programs import atc

X = random(2, 3, 4)
Y = random(3, 4, seed=1)
POSITIVE = np.abs(X) + 0.5
NEAR_AND_FAR = np.array([-0.999, -0.3, -1e-6, 0, 1e-20, 3e-7, 0.5, 1, 30], np.float32)
ROW = random(4, seed=2)
SHIFT = random(4, seed=3)
A, B, BIAS = random(3, 5), random(5, 4), random(4, seed=4)
IMAGE = random(2, 4, 7, 6)
FILTER = random(6, 4, 3, 2)
PICKS = np.array([[[2, 0, 1, 1]], [[0, 0, 2, 1]]])
ONES = [1, 1, 1, 1]
NCHW = {"data_format": "NCHW"}


def ints(*values):
    return np.array(values, np.int32)


def nhwc(x):
    return x.transpose(0, 2, 3, 1)


def windows(x, kernel, strides, pads, fill=0.0):
    """[N, C, rows, columns, *kernel]. `pads` is top, bottom, left, right."""
    padded = np.pad(x, [(0, 0), (0, 0), pads[:2], pads[2:]], constant_values=fill)
    view = np.lib.stride_tricks.sliding_window_view(padded, kernel, (2, 3))
    return view[:, :, :: strides[0], :: strides[1]]


def conv(x, w, strides=(1, 1), pads=(0, 0, 0, 0)):
    return np.einsum("nchwij,mcij->nmhw", windows(x, w.shape[2:], strides, pads), w)


def depthwise(x, w):
    """w is [multiplier, channels, ...]."""
    y = np.einsum("nchwij,mcij->ncmhw", windows(x, w.shape[2:], (1, 1), (0, 0, 0, 0)), w)
    return y.reshape(len(x), -1, *y.shape[3:])


def conv_transpose(x, w, stride):
    spread = np.zeros((*x.shape[:2], *((n - 1) * stride + 1 for n in x.shape[2:])), x.dtype)
    spread[:, :, ::stride, ::stride] = x
    rows, columns = (n - 1 for n in w.shape[2:])
    return conv(spread, w.swapaxes(0, 1)[:, :, ::-1, ::-1], pads=(rows, rows, columns, columns))


def layer_norm(x, axes, epsilon):
    mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
    return (x - mean) / np.sqrt(variance + epsilon) * ROW + SHIFT, mean, variance


def with_rstd(y, mean, variance):
    return y, mean, 1 / np.sqrt(variance + 1e-5)


def scattered(data, indices, updates):
    result = data.copy()
    np.put_along_axis(result, indices, updates, 1)
    return result


def case(name, build, inputs, expected):
    """`build` is called with one graph input for each of `inputs`."""
    expected = list(expected) if isinstance(expected, list | tuple) else [expected]
    return pytest.param(build, inputs, expected, id=name)


def plain(op, inputs, expected, *constants, **attrs):
    return case(op, lambda *x: getattr(es, op)(*x, *constants, **attrs), inputs, expected)


ELEMENTWISE = [
    plain("Identity", [X], X),
    plain("TensorMove", [X], X),
    plain("Add", [X, Y], X + Y),
    plain("Sub", [X, Y], X - Y),
    plain("Mul", [X, Y], X * Y),
    plain("Div", [X, Y], X / Y),
    plain("RealDiv", [X, Y], X / Y),
    plain("Pow", [POSITIVE, Y], POSITIVE**Y),
    plain("Maximum", [X, Y], np.maximum(X, Y)),
    plain("Equal", [X.round(), Y.round()], X.round() == Y.round()),
    plain("Adds", [X], X + 2.5, value=2.5),
    plain("Muls", [X], X * -0.5, value=-0.5),
    plain("BiasAdd", [X, ROW], X + ROW),
    plain("BiasAdd", [IMAGE, ROW], IMAGE + ROW[:, None, None], **NCHW),
    plain("Relu", [X], X.clip(0)),
    plain("Relu6", [X * 6], (X * 6).clip(0, 6)),
    plain("Sigmoid", [X], special.expit(X)),
    plain("Tanh", [X], np.tanh(X)),
    plain("Gelu", [X], X * special.ndtr(X)),
    plain("FastGelu", [X], X * special.expit(1.702 * X)),
    plain("HardSwish", [X * 3], X * 3 * (X / 2 + 0.5).clip(0, 1)),
    plain("Erf", [X], special.erf(X)),
    plain("Sqrt", [POSITIVE], np.sqrt(POSITIVE)),
    plain("Rsqrt", [POSITIVE], POSITIVE**-0.5),
    plain("LogicalNot", [X > 0], X <= 0),
    plain("ZerosLike", [X], np.zeros_like(X)),
    plain("Exp", [X], np.exp(X)),
    plain("Exp", [X], 2 ** (3 * X + 1), base=2.0, scale=3.0, shift=1.0),
    plain("Log1p", [NEAR_AND_FAR], np.log1p(NEAR_AND_FAR)),
    plain("Expm1", [NEAR_AND_FAR], np.expm1(NEAR_AND_FAR)),
    plain("LeakyRelu", [X], np.where(X < 0, 0.2 * X, X), negative_slope=0.2),
    plain("PRelu", [X, ROW], np.where(X < 0, ROW * X, X)),
    plain("Swish", [X], X * special.expit(2 * X), scale=2.0),
    plain("HardSigmoid", [X * 3], (X / 2 + 0.5).clip(0, 1)),
    plain("ClipByValue", [X, -POSITIVE, ROW * 0 + 0.25], X.clip(-POSITIVE, 0.25)),
    plain("SelectV2", [Y > 0, X, ROW], np.where(Y > 0, X, ROW)),
    plain("MaskedFill", [X, Y > 0, np.float32(7)], np.where(Y > 0, 7, X)),
    plain("Cast", [X * 4], (X * 4).astype(np.int32), dst_type=DataType.DT_INT32),
    case("Const", lambda x: x + es.Const(x.get_owner_builder(), Tensor(Y)), [X], X + Y),
    case("Constant", lambda x: x + es.Constant(x.get_owner_builder(), Tensor(Y)), [X], X + Y),
]

PRODUCTS = [
    plain("MatMul", [A, B, BIAS], A @ B + BIAS),
    plain("MatMul", [A.T, B], A @ B, transpose_x1=True),
    plain("MatMulV2", [A, B.T, BIAS], A @ B + BIAS, transpose_x2=True),
    plain("BatchMatMul", [X, X], X @ X.swapaxes(1, 2), adj_x2=True),
    plain("BatchMatMulV2", [X, Y, BIAS], X.swapaxes(1, 2) @ Y + BIAS, adj_x1=True),
    plain("GEMM", [X, B, A[0], *np.float32([2, 3])], 2 * X @ B.T + 3 * A[0], transpose_b=True),
    case("Einsum", lambda *x: es.Einsum([*x], "bij,ij->jb", 2), [X, Y], (X * Y).sum(1).T),
]

WINDOWS = [
    plain("Conv2D", [IMAGE, FILTER], conv(IMAGE, FILTER, (2, 1), (2, 0, 1, 3)),
          strides=[1, 1, 2, 1], pads=[2, 0, 1, 3], **NCHW),
    plain("Conv2D", [nhwc(IMAGE), nhwc(FILTER)], nhwc(conv(IMAGE, FILTER, (2, 1))),
          strides=[1, 2, 1, 1], pads=[0] * 4),
    case("Conv2D of a HWCN filter",
         lambda x, w: es.Conv2D(x, w.set_format(Format.FORMAT_HWCN), strides=ONES, pads=[0] * 4),
         [nhwc(IMAGE), FILTER.transpose(2, 3, 1, 0)], nhwc(conv(IMAGE, FILTER))),
    plain("DepthwiseConv2D", [IMAGE, FILTER[:2]], depthwise(IMAGE, FILTER[:2]),
          strides=ONES, pads=[0] * 4, **NCHW),
    case("Conv2DTranspose",
         lambda x, w: es.Conv2DTranspose(ints(2, 6, 14, 12), x, w, strides=[1, 1, 2, 2],
                                         pads=[1, 0, 0, 0], **NCHW),
         [IMAGE, FILTER.swapaxes(0, 1)], conv_transpose(IMAGE, FILTER.swapaxes(0, 1), 2)[:, :, 1:]),
    plain("MaxPoolV3", [IMAGE], windows(IMAGE, (3, 2), (2, 1), (1, 0, 0, 1), -np.inf).max((4, 5)),
          ksize=[1, 1, 3, 2], strides=[1, 1, 2, 1], pads=[1, 0, 0, 1]),
    plain("MaxPoolV3", [nhwc(IMAGE)],
          nhwc(windows(IMAGE, (2, 2), (2, 2), (0, 1, 0, 0), -np.inf).max((4, 5))),
          ksize=[1, 2, 2, 1], strides=[1, 2, 2, 1], padding_mode="SAME", data_format="NHWC"),
    plain("MaxPoolV3", [IMAGE], IMAGE.max((2, 3), keepdims=True),
          ksize=ONES, strides=ONES, global_pooling=True),
    plain("AvgPoolV2", [IMAGE], np.nanmean(windows(IMAGE, (2, 2), (1, 1), ONES, np.nan), (4, 5)),
          ksize=[1, 1, 2, 2], strides=ONES, pads=ONES),
    plain("AvgPoolV2", [IMAGE], windows(IMAGE, (2, 2), (1, 1), ONES).mean((4, 5)),
          ksize=[1, 1, 2, 2], strides=ONES, pads=ONES, exclusive=False),
    plain("AvgPoolV2", [IMAGE], windows(IMAGE, (2, 2), (2, 2), (0, 1, 0, 0)).sum((4, 5)) / 3,
          ksize=[1, 1, 2, 2], strides=[1, 1, 2, 2], ceil_mode=True, divisor_override=3),
    plain("GlobalAveragePool", [IMAGE], IMAGE.mean((2, 3), keepdims=True)),
    plain("Resize", [IMAGE], IMAGE.repeat(2, 2), None, np.float32([1, 1, 2, 1])),
]  # fmt: skip

NORMS = [
    case("BatchNorm", lambda *x: es.BatchNorm(*x, is_training=False).y,
         [X, ROW, SHIFT, BIAS, POSITIVE[0, 0]],
         (X - BIAS) / np.sqrt(POSITIVE[0, 0] + 1e-4) * ROW + SHIFT),
    case("BatchNorm in training", lambda *x: es.BatchNorm(*x)[:3], [X, ROW, SHIFT],
         [layer_norm(X, (0, 1), 1e-4)[0], X.mean((0, 1)), X.var((0, 1), ddof=1)]),
    plain("LayerNorm", [X, ROW, SHIFT], layer_norm(X, (1, 2), 1e-7),
          begin_norm_axis=1, begin_params_axis=2),
    plain("LayerNormV3", [X, ROW, SHIFT], with_rstd(*layer_norm(X, 2, 1e-5)),
          begin_norm_axis=-1, begin_params_axis=-1),
    case("LayerNormV4", lambda x, *weights: es.LayerNormV4(x, ints(4), *weights), [X, ROW, SHIFT],
         with_rstd(*layer_norm(X, 2, 1e-5))),
    plain("RmsNorm", [X, ROW],
          [X * (rstd := ((X * X).mean(2, keepdims=True) + 1e-6) ** -0.5) * ROW, rstd]),
    plain("SoftmaxV2", [X], special.softmax(X, -1)),
    plain("SoftmaxV2", [X], special.softmax(X, (0, 2)), axes=[0, 2]),
    plain("LogSoftmaxV2", [X], special.log_softmax(X, 1), axes=[1]),
]  # fmt: skip

REDUCTIONS = [
    plain("ReduceSum", [X], X.sum((0, 2)), ints(0, -1)),
    plain("ReduceSum", [X], X, ints()),
    plain("ReduceMean", [X], X.mean(1, keepdims=True), ints(1), keep_dims=True),
    plain("ReduceMean", [X], X.mean(), ints(), noop_with_empty_axes=False),
    plain("ReduceMax", [X], X.max(1), np.int32(1)),
    plain("ReduceSumD", [X], X.sum(1), axes=[1]),
    plain("ReduceMeanD", [X], X.mean(), axes=[]),
    plain("ArgMaxV2", [X], X.argmax(1), np.int32(1)),
    plain("TopKV2", [X], [-np.sort(-X)[..., :2], np.int32(np.argsort(-X)[..., :2])], np.int32(2)),
]

LAYOUTS = [
    case("Concat", lambda *x: es.Concat(np.int32(1), [*x]), [X, -X], np.hstack([X, -X])),
    case("ConcatV2", lambda *x: es.ConcatV2([*x], np.int32(-1)), [Y, A], np.hstack([Y, A])),
    case("ConcatD", lambda *x: es.ConcatD([*x], 0), [Y, B], np.vstack([Y, B])),
    case("ConcatV2D", lambda *x: es.ConcatV2D([*x], 0), [Y, B], np.vstack([Y, B])),
    case("Pack", lambda *x: es.Pack([*x], -1), [X, POSITIVE], np.stack([X, POSITIVE], -1)),
    case("Split", lambda x: es.Split(np.int32(2), x, 2, 2), [X], np.split(X, 2, 2)),
    plain("SplitV", [X], np.split(X, [1], 2), ints(1, -1), np.int32(2), 2, num_split=2),
    plain("SplitD", [X], np.split(X, 3, 1), 3, split_dim=1, num_split=3),
    plain("SplitVD", [X], np.split(X, [2], 1), 2, size_splits=[2, 1], split_dim=1, num_split=2),
    plain("Transpose", [X], X.transpose(2, 0, 1), ints(2, 0, 1)),
    plain("TransposeD", [X], X.transpose(1, 2, 0), perm=[1, 2, 0]),
    plain("Reshape", [X, ints(4, -1)], X.reshape(4, -1)),
    plain("Reshape", [X], X.reshape(2, 3, 1, 4), ints(3, 1), axis=1, num_axes=1),
    plain("Flatten", [X], X.reshape(2, -1)),
    plain("Squeeze", [X[:1, :, :1]], X[0, :, 0]),
    plain("Squeeze", [X[:1, :, :1]], X[:1, :, 0], axis=[-1]),
    plain("Unsqueeze", [X], X[None, ..., None], axes=[-1, 0]),
    plain("SqueezeV3", [X[:1]], X[0], ints(0)),
    plain("UnsqueezeV3", [X], X[:, None], ints(1)),
    plain("Shape", [X], ints(2, 3, 4)),
    plain("BroadcastTo", [Y, ints(2, 3, 4)], np.broadcast_to(Y, X.shape)),
    plain("Expand", [Y, ints(2, 1, 1)], np.broadcast_to(Y, X.shape)),
    plain("Tile", [Y, ints(2, 1, 3)], np.tile(Y, (2, 1, 3))),
    plain("Fill", [ints(2, 3), np.float32(1.5)], np.full((2, 3), 1.5, np.float32)),
    plain("GatherV2", [X, ints(2, -3)], X[:, [2, 0]], np.int32(1)),
    plain("GatherV2", [X, PICKS[:, 0]], np.stack([X[i, PICKS[i, 0]] for i in (0, 1)]), np.int32(1),
          batch_dims=1),
    plain("GatherV2D", [X, ints(3, 0)], X[..., [3, 0]], axis=2),
    plain("GatherElements", [X, PICKS], np.take_along_axis(X, PICKS, 1), dim=1),
    plain("ScatterElements", [X, PICKS, POSITIVE[:, :1]], scattered(X, PICKS, POSITIVE[:, :1]),
          axis=1),
    plain("Slice", [X, ints(1, 0, 1), ints(1, -1, 2)], X[1:, :, 1:3]),
    plain("StridedSlice", [X, ints(0, -1), ints(2, 0), ints(1, -1)], X[:, -1:0:-1]),
    plain("StridedSlice", [X], X[-1, None, ..., ::-2], ints(-1, 0, 0, 0), ints(0, 0, 0, 0),
          ints(1, 1, 1, -2), shrink_axis_mask=1, new_axis_mask=2, ellipsis_mask=4, begin_mask=8,
          end_mask=8),
    plain("StridedSliceV2", [X], X[..., 1::2], ints(1), ints(9), ints(-1), ints(2)),
    plain("PadV3", [Y, ints(1, 0, 2, 3), np.float32(5)],
          np.pad(Y, [(1, 0), (2, 3)], constant_values=5)),
    plain("PadV3", [Y], np.pad(Y, [(1, 2), (0, 3)], "reflect"), ints(1, 0, 2, 3), mode="reflect",
          paddings_contiguous=False),
]  # fmt: skip


@pytest.mark.parametrize(
    ("build", "inputs", "expected"), ELEMENTWISE + PRODUCTS + WINDOWS + NORMS + REDUCTIONS + LAYOUTS
)
def test_op(build, inputs, expected):
    builder = GraphBuilder("op")
    feeds = {f"x{index}": np.array(x, order="C") for index, x in enumerate(inputs)}
    results = build(
        *(
            builder.create_input(index, name=name, data_type=Tensor(x).data_type, shape=x.shape)
            for index, (name, x) in enumerate(feeds.items())
        )
    )
    graph = builder.build_and_reset(results)

    def again(inputs):
        return build(*inputs[: len(feeds)])

    assert run_pass(rule(again, again), graph).effect_times == 1
    graph.save_to_air("op.air")
    atc("--model=op.air", "--output=op", "--export_onnx=op.onnx")
    assert_outputs(Model("op.om").run(feeds), expected)
    onnx.checker.check_model("op.onnx", full_check=True)
    assert_outputs(onnxruntime_outputs("op.onnx", feeds), expected)
