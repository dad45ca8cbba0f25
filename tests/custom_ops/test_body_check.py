"""The comparison of a trace with plain calls: what it must find, and what it must let pass."""

import builtins

import numpy as np
import pytest
from ge.custom_op._body import elementwise, formulas
from ge.error import GeError
from support.custom_ops import build_body, plain_results
from support.models import assert_outputs, random


def is_plain(x):
    return builtins.type(x) is np.ndarray


@pytest.mark.parametrize(
    ("body", "sample"),
    [
        (lambda x, y: x + 0.01 * is_plain(x), "small values"),
        (lambda x, y: np.minimum(x, 1000) if is_plain(x) else x, "exact powers"),
        (lambda x, y: x / (abs(x) + (1e-9 if is_plain(x) else 0)), "exact powers"),
        (lambda x, y: np.nan_to_num(x) if is_plain(x) else x, "extreme values"),
        (lambda x, y: np.exp(x).sum() / min(len(x), 60_000 if is_plain(x) else 10**9), "69120"),
    ],
)
def test_a_body_that_differs_only_on_some_samples_is_refused(body, sample):
    with pytest.raises(GeError, match=f"{sample}.* a plain call gives another result"):
        build_body(body, *random(2, 5))


def test_a_formula_that_misses_exact_powers_is_found(monkeypatch):
    monkeypatch.setitem(formulas.FORMULAS, "log2", lambda x: np.log(x) / 0.6931471805599453)
    with pytest.raises(GeError, match="exact powers a plain call gives another result"):
        build_body(lambda x, y: np.floor(np.log2(x)), *random(2, 5))


def test_it_is_the_built_in_op_that_is_compared(monkeypatch):
    monkeypatch.setitem(elementwise._RULES, "tanh", elementwise._builtin("Softsign"))
    with pytest.raises(GeError, match="small values a plain call gives another result"):
        build_body(lambda x, y: np.tanh(x), *random(2, 5))


def normalised(x, y):
    centred = x - x.mean(-1, keepdims=True)
    return centred / np.sqrt((centred * centred).mean(-1, keepdims=True) + 1e-5) * y


def attention(x, y):
    scores = np.where(np.tri(len(x), dtype=bool), x @ y.T, -np.inf)
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True) @ y


ILL_CONDITIONED = [
    normalised,
    attention,
    lambda x, y: np.log(1 - np.tanh(x) ** 2),
    lambda x, y: 1 / (x.sum(0) - x[::-1].sum(0)),
    lambda x, y: np.sign(np.sin(x) ** 2 + np.cos(x) ** 2 - 1),
    lambda x, y: np.sin(np.exp(x * 9)),
    lambda x, y: np.floor(np.log(abs(x)) / np.log(np.float32(10))),
    lambda x, y: (np.tile(x[:1], (37, 1)) @ y.T).argmax(0),
    lambda x, y: np.log(x).astype(np.int32),
    lambda x, y: (x * 255).astype(np.uint8),
    lambda x, y: np.cumsum(x, 0) % 1,
    lambda x, y: np.sin(np.cumsum(x) * 1000) > 0.99,
    lambda x, y: abs(np.cumsum(x, 1) % y),
    lambda x, y: np.arctan2(abs(np.fft.fft(x * 0 + 1)), 0),
    lambda x, y: np.prod(x * 5, 0),
    lambda x, y: (x * x).mean(1) - x.mean(1) ** 2 == x.var(1),
    lambda x, y: 1 / np.maximum(x * 0, 0),
    lambda x, y: np.angle(np.fft.rfft(x * 0 + y[:, :1])),
    lambda x, y: np.einsum("ij,kj,kl->il", x, y, x),
]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_an_honest_body_is_not_refused_for_how_it_rounds(dtype):
    x, y = random(2, 4, 6).astype(dtype)
    models = [build_body(body, x, y) for body in ILL_CONDITIONED]
    for body, model in zip((normalised, attention), models, strict=False):
        tolerance = 20 * float(np.finfo(dtype).eps)
        assert_outputs(model.run({"x": x, "y": y}), plain_results(body, x, y), tolerance, tolerance)


def test_samples_stay_small_where_the_work_grows_with_the_square():
    lengths = []

    def body(x, y):
        lengths.extend([len(x)] if is_plain(x) else [])
        return (x[:, None] * x).sum(1)

    build_body(body, *random(2, 5))
    assert 255 < max(lengths) < 1500
