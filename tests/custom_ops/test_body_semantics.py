"""Types, aliases and views in traced bodies: what NumPy decides beside the arithmetic."""

import math
import platform

import numpy as np
import onnxruntime
import pytest
from ge import rt2
from numpy.lib.stride_tricks import sliding_window_view
from support.custom_ops import build_body, plain_results
from support.models import assert_outputs, random

EPOCH = np.array([1_700_000_001.0])
SECONDS = np.float32([3600.125, 1_700_000_000, 0.25])
STAMPS = np.int64([1_700_000_001, 1_700_000_031, 1_700_000_002])


def assert_like_numpy(body, x, y, result_type=None, *, model=None, rtol=1e-6):
    model = model or build_body(body, x, y, result_type)
    expected = [z.astype(result_type or z.dtype) for z in plain_results(body, x, y)]
    assert_outputs(model.run({"x": x, "y": y}), expected, rtol=rtol, atol=0)


def filled(x, y):
    offset = np.zeros(1)
    offset[:] = EPOCH
    return x - offset


@pytest.mark.parametrize(
    "body",
    [
        lambda x, y: np.cos(x * np.float64(50_265.48245743669)),
        lambda x, y: x - EPOCH,
        lambda x, y: x - np.ones(1) * EPOCH,
        lambda x, y: x - np.array([1_700_000_001], dtype=np.float64),
        lambda x, y: x - np.array([1_700_000_001]).astype(float),
        lambda x, y: x - np.full(len(x), 1_700_000_001, "f8"),
        lambda x, y: x - np.float64(566_666_667) * len(x),
        lambda x, y: x - np.asarray(np.arange(len(x)) + 1.7e9, np.float64),
        lambda x, y: x - y,
        lambda x, y: x - y.mean(),
        lambda x, y: x - y / 1,
        lambda x, y: np.where(x > 1, y, x) - y[0],
        lambda x, y: np.concatenate([x, y]) - y[0],
        filled,
        # These may be narrowed, but not where that would show.
        lambda x, y: np.sin(x * np.sqrt(2.5e9)),
        lambda x, y: x * np.sqrt(2) % 1,
        lambda x, y: (x + np.sqrt(1e30)) - np.sqrt(1e30),
        lambda x, y: x * np.sqrt(1e-100) * np.sqrt(1e100),
    ],
)
def test_float64_is_kept(body):
    assert_like_numpy(body, SECONDS, STAMPS, "float32")


def spread(x, y):
    scaled = x * np.ones(len(x))
    return (scaled * scaled).mean() - scaled.mean() ** 2


def logistic(x, y):
    growth = np.exp(x * np.sqrt(2))
    return growth / (1 + growth)


@pytest.mark.parametrize(
    ("body", "start"),
    [
        (lambda x, y: (x + np.linspace(0, 1, len(x))) - x, 1e6),
        (lambda x, y: x * np.sqrt(2) - (x * np.sqrt(2)).mean(), 1e6),
        (spread, 1e4),
        (logistic, 100),
    ],
)
def test_float64_is_kept_where_float32_would_cancel_or_overflow(body, start):
    x = np.float32([0, 1, 5]) + start
    assert_like_numpy(body, x, x, "float32")


def tolerance_for(x):
    return 1e-6 if np.float32 is x.dtype.type else 1e-12


@pytest.mark.parametrize(
    "body",
    [
        lambda x, y: x * (2 if x.dtype.type is np.float32 else 3),
        lambda x, y: x + tolerance_for(x) / np.float32(x.shape[-1]),
        lambda x, y: np.float32(x) * (type(x.sum()) is x.dtype.type is np.float32),
        lambda x, y: x * x.dtype.type(0.1) / np.float32(len(x)) if y is not None else x,
    ],
)
def test_a_scalar_type_is_itself(body):
    x = np.float32([0, 1e-6, 5])
    assert_like_numpy(body, x, x)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="NumPy gives what the processor does")
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_a_float_that_no_integer_holds(dtype):
    def body(x, y):
        narrow = [x.astype(kind) for kind in ("i1", "u1", "i2", "u2", "i4")]
        return *narrow, x.astype("i8"), x.astype("u8"), np.reciprocal(y)

    with np.errstate(over="ignore"):
        x = np.array([-1.5, 300, 7e4, 3e9, -3e9, 1e19, 1e30, -1e30, np.inf, np.nan]).astype(dtype)
    assert_like_numpy(body, x, np.arange(-4, 6), rtol=0)


def test_nothing_is_narrowed_to_float16():
    def body(x, y):
        return x / (abs(x) + np.float64(1e-9)), x / (abs(x) + np.sqrt(1e-18)), x - np.arange(len(x))

    x = np.arange(3000).astype(np.float16)
    assert_like_numpy(body, x, x, "float16", rtol=0)


def test_a_float64_result_has_all_its_digits():
    assert_like_numpy(lambda x, y: x * np.sqrt(2), SECONDS, STAMPS, rtol=0)


def rotated(x, y):
    angles = np.arange(len(x))[:, None] * 100 ** (-np.arange(4) / 4)
    return x[:, :4] * np.cos(angles) - y[:, :4] * np.sin(angles)


@pytest.mark.parametrize(
    "body",
    [
        lambda x, y: x * (1 + np.tanh(0.5 * np.sqrt(2 / np.pi) * (x + y))),
        lambda x, y: (x[:, :4] * np.hamming(4)) @ np.eye(4),
        lambda x, y: np.exp(x + np.where(y > 0, 0.0, -np.inf)),
        rotated,
    ],
)
def test_a_default_float64_is_narrowed(body):
    x, y = random(2, 50, 8)
    model = build_body(body, x, y, "float32")
    (wide,) = plain_results(body, x, y)
    (got,) = model.run({"x": x, "y": y})
    np.testing.assert_allclose(got, wide, rtol=1e-5, atol=1e-6)
    assert (got != wide.astype(np.float32)).any()  # In float64, it would round to just that.


@pytest.mark.parametrize(
    "body",
    [
        lambda x, y: (x < len(x), len(x) <= y, x == len(x) + 56, np.clip(x, -len(x), len(x))),
        lambda x, y: (x * np.prod(x.shape), y + np.maximum(len(x), 1), x // (np.int64(2) * len(x))),
        lambda x, y: (np.where(x > 0, x, len(x)), x / len(x), np.array(len(x)).astype(np.int8)),
        lambda x, y: (x * np.ceil(len(x) / 3), x * math.sqrt(len(x)), x + ~np.less(len(x), 0)),
    ],
)
def test_an_open_size_meets_narrow_integers(body):
    x = np.arange(200)
    assert_like_numpy(body, x.astype(np.int8), x.astype(np.uint8))


def assigned(x, y):
    x[0] = len(x)
    return x


@pytest.mark.parametrize(
    "body",
    [
        lambda x, y: x + len(x),
        lambda x, y: x % len(x),
        lambda x, y: np.minimum(x, len(x)),
        lambda x, y: np.full_like(x, len(x)),
        lambda x, y: np.array(x.shape, np.int8),
        lambda x, y: y + (127 - len(x)),
        assigned,
    ],
)
def test_a_size_that_a_narrow_integer_cannot_hold_is_refused(body):
    x, y = np.ones(128, np.int8), np.ones(128, np.uint8)
    model = build_body(body, x[1:], y[1:])
    assert_like_numpy(body, x[1:], y[1:], model=model)
    with pytest.raises(OverflowError):
        body(x, y)
    with pytest.raises(rt2.Error, match=r"OverflowError: Python integer (128|-1) out of bounds"):
        model.run({"x": x, "y": y})


def test_a_negative_power_of_an_integer_is_refused():
    x = np.int32([2, 3])
    model = build_body(lambda x, y: x**y, x, x)
    assert_outputs(model.run({"x": x, "y": x}), [x**x])
    with pytest.raises(rt2.Error, match="the negative power -3"):
        model.run({"x": x, "y": -x})


def changed_without_axes(x, y):
    total = alias = np.asarray(x.sum())
    total += 1000
    capped = np.array(y.sum())
    np.minimum(capped, -50, out=capped)
    scalar = kept = x.max()
    scalar *= 2
    copied = np.asarray(kept)
    copied[...] = 0
    corner, element = x[0, 0, ...], x[1, 1]
    corner -= 5
    element += 5
    spread = kept[None]
    spread += 1
    return alias, capped, scalar, kept, copied, x, element, spread


def changed_through_views(x, y):
    row, picked = x[y[0].argmax() % len(x)], x[np.asarray(y[0].argmin() % len(x))]
    row += 100
    picked += 7
    x[:, 0] = -1
    np.clip(y, 0, 1, out=y)
    y[1:] += y[:-1]
    y.real[0] = 3
    return x, row, picked, y


@pytest.mark.parametrize("body", [changed_without_axes, changed_through_views])
def test_a_change_in_place_reaches_each_alias(body):
    assert_like_numpy(body, *random(2, 4, 5), rtol=1e-5)


def questions(x, y):
    total, n = x.sum(), len(x)
    subjects = [
        *(x, total, x[0], x[0, ...], total * 2, total > 0, x.argmax(), np.asarray(total)),
        *(np.where(total > 0, total, 1), np.squeeze(total), x[:1].reshape(()), x @ x, total.copy()),
        *(total.astype(float), np.copy(total), np.clip(np.asarray(total), 0, 1), np.float32(total)),
        *(
            n,
            n / 2,
            n**0.5,
            math.sqrt(n),
            np.sqrt(n),
            x * np.sqrt(2),
            x * math.log(n + 1, 2),
            x + y,
        ),
        *(x * (2 / math.sqrt(n + 1)), x * np.ceil(n / 2), np.fft.fft(x), np.fft.fft(x)[0]),
    ]
    kinds = (np.ndarray, np.generic, np.floating, np.float32, np.integer)
    answers = [
        [np.isscalar(z), np.iscomplexobj(z), np.result_type(z).itemsize, type(z) is np.float32]
        + [isinstance(z, kind) for kind in kinds]
        for z in subjects
    ]
    return y[0] * 0 + np.array(answers)


def test_questions_about_types_get_numpy_s_answers():
    assert_like_numpy(questions, SECONDS, STAMPS)


@pytest.mark.parametrize(
    "body",
    [
        lambda x, y: sliding_window_view(x, 400)[::160] * y[:400],
        lambda x, y: sliding_window_view(x, 400).T[:, 5::160].sum(0),
        lambda x, y: sliding_window_view(x, 400)[np.arange(0, len(x) - 400, 160)],
        lambda x, y: sliding_window_view(x, 400).mean(-1),
        lambda x, y: sliding_window_view(x, 400)[::160] @ y[:400],
    ],
)
def test_sliding_windows_take_no_memory_of_their_own(body):
    x, y = abs(random(2, 48_000))
    build_body(body, x, y, export_onnx="body.onnx")
    # All the windows would take 76 MB.
    model = rt2.Model("model.om", memory_limit=4_000_000)
    assert_like_numpy(body, x, y, model=model, rtol=1e-5)
    feeds = {"x": x[:999], "y": y[:999]}
    exported = onnxruntime.InferenceSession("body.onnx").run(None, feeds)
    assert_outputs(exported, plain_results(body, *feeds.values()))
