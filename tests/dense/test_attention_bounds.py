"""Attention keeps to the bounds of docs/attention.md, in float32 and with 16-bit products."""

import platform

import numpy as np
import pytest
from support.devices import kernels_in_trace
from support.models import onnx_model, random

LOWEST = np.finfo(np.float32).min
MODES = ["origin", "mixed_float16"]
# queries, keys, the size of a key, the size of a value
SIZES = [(49, 49, 32, 32), (150, 150, 64, 40), (97, 600, 81, 17), (100, 333, 33, 64)]
MASKINGS = {
    "none": "t = Identity(s)",
    "flags": "t = Where(keep, s, never)",
    "bias": "t = Add(s, bias)",
    "both": "u = Where(keep, s, never) t = Add(u, bias)",
}


def attention_model(masking, guard):
    weights = "n = IsNaN(w) p = Where(n, zero, w)" if guard else "p = Identity(w)"
    text = f"""(float[1,H,S,D] q, float[1,H,T,D] k, float[1,H,T,E] v,
                bool[1,H,S,T] keep, float[1,H,S,T] bias) => (y) {{
        kt = Transpose<perm=[0,1,3,2]>(k) r = MatMul(q, kt) s = Mul(r, scale) {MASKINGS[masking]}
        w = Softmax(t) {weights} y = MatMul(p, v)
    }}"""
    numbers = {"never": -np.inf, "zero": 0, "scale": 0.125}
    return onnx_model(text, {name: np.float32(x) for name, x in numbers.items()}, opset=20)


def heads_of(queries, keys, key_size, value_size):
    """Yields the operands of one head after another, each with something unusual."""
    rng = np.random.default_rng(keys)
    distance = np.arange(queries)[:, None] + keys - queries - np.arange(keys)
    causal, window = distance >= 0, (distance >= 0) & (distance < 20)
    left_padded = np.broadcast_to(np.arange(keys) >= keys * 2 // 3, causal.shape)

    def head(keep=causal, **changes):
        shapes = {"q": (queries, key_size), "k": (keys, key_size), "v": (keys, value_size)}
        arrays = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
        for name, (place, factor) in changes.items():
            arrays[name][place] *= np.float32(factor)
        bias = np.where(keep, rng.standard_normal(keep.shape, np.float32), LOWEST)
        return arrays | {"keep": keep, "bias": bias}

    everywhere, column = np.s_[:], np.s_[:, 3]
    for keep in (causal, window, left_padded, causal & left_padded, ~causal, distance % 3 == 0):
        yield head(keep)
    yield head(q=(column, 50), v=(column, 1e4))
    yield head(q=(everywhere, 30))  # Most weights vanish.
    yield head(q=(np.s_[::2], 0), k=(np.s_[::3], 0), v=(np.s_[::2], 0))
    yield head(q=(everywhere, 1e-41), v=(everywhere, 1e-30))
    yield head(q=(everywhere, 1e-20), k=(everywhere, 1e20))
    yield head(v=(everywhere, 1e-41))
    # The largest sums that there can be.
    yield head() | {"q": np.ones((queries, key_size)), "k": np.ones((keys, key_size))}
    yield head(q=(everywhere, 0)) | {"v": np.full((keys, value_size), 2e38)}
    for name in "qkv":
        for oddity in (np.nan, np.inf, -np.inf):
            yield head(window, **{name: (np.s_[0, 1], oddity)})
            yield head(left_padded, **{name: (np.s_[-1, 1], oddity)})


def exact_attention(feeds, masking, guard):
    q, k, v = (feeds[name].astype(float) for name in "qkv")
    scores = q @ k.swapaxes(2, 3) / 8
    if masking in ("flags", "both"):
        scores = np.where(feeds["keep"], scores, -np.inf)
    if masking in ("bias", "both"):
        scores = scores + feeds["bias"]
    weights = np.exp(scores - scores.max(-1, keepdims=True))
    weights /= weights.sum(-1, keepdims=True)
    return (np.nan_to_num(weights) if guard else weights) @ v


def bound(feeds, mode):
    q, k, v = (np.nan_to_num(feeds[name].astype(float), posinf=0, neginf=0) for name in "qkv")
    norm_of_k = np.linalg.norm(k, axis=3, keepdims=True).max(2, keepdims=True)
    sizes = np.linalg.norm(q, axis=3, keepdims=True) * norm_of_k * np.sqrt(q.shape[3]) / 8
    of_scores, of_sums = (2**-23, 2**-18) if mode == "origin" else (2**-15, 2**-9)
    share = np.expm1(2 * of_scores * sizes) + of_sums
    return share * np.abs(v).max(2, keepdims=True) + 2**-126


def check_bounds(each_target, mode, masking, guard, sizes):
    heads = list(heads_of(*sizes))
    feeds = {name: np.stack([head[name] for head in heads])[None] for name in heads[0]}
    feeds = {name: x if name == "keep" else x.astype(np.float32) for name, x in feeds.items()}
    with np.errstate(all="ignore"):
        expected = exact_attention(feeds, masking, guard)
    finite, allowed = np.isfinite(expected), bound(feeds, mode)
    flags = [f"--precision_mode_v2={mode}"]
    for (y,) in each_target(attention_model(masking, guard), feeds, flags):
        np.testing.assert_array_equal(y[~finite], expected[~finite])
        within = np.abs(y - np.where(finite, expected, 0)) <= allowed
        assert not np.unique(np.nonzero(finite & ~within)[1]).tolist()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("masking", "guard", "sizes"),
    [(masking, i % 2, SIZES[(i + j) % 4]) for i, masking in enumerate(MASKINGS) for j in (0, 2)]
    + [("flags", False, SIZES[2]), ("bias", True, SIZES[1])],
    ids=str,
)
def test_the_error_is_within_its_bound(each_target, mode, masking, guard, sizes):
    check_bounds(each_target, mode, masking, guard, sizes)
    rounds = mode != "origin" and sizes != SIZES[0] and platform.machine() == "x86_64"
    assert ("Attention16Bit" if rounds else "Attention") in kernels_in_trace()


@pytest.mark.parametrize(
    ("masking", "guard", "sizes"),
    [
        ("none", False, (1, 3, 7, 5)),
        ("flags", True, (1, 255, 64, 64)),
        ("flags", False, (4, 600, 81, 17)),
        ("bias", True, (1, 2100, 16, 80)),
        ("both", True, (3, 333, 33, 64)),
    ],
    ids=str,
)
def test_so_is_that_of_a_few_queries(each_target, masking, guard, sizes):
    check_bounds(each_target, "origin", masking, guard, sizes)
    assert "AttentionDecoding" in kernels_in_trace()


@pytest.mark.parametrize("hidden", [1, 1e4, 1e30])
def test_16_bits_beat_float16_whatever_lies_behind_the_mask(each_target, hidden):
    feeds = {name: random(1, 2, 200, 64, seed=seed) for seed, name in enumerate("qkv")}
    feeds["keep"] = np.broadcast_to(np.arange(200) % 5 != 2, (1, 2, 200, 200))
    feeds["bias"] = np.zeros((1, 2, 200, 200), np.float32)
    for name in "kv":
        feeds[name][:, :, 2::5] *= np.float32(hidden)
    expected = exact_attention(feeds, "flags", False)
    halved = {name: x.astype(np.float16) for name, x in feeds.items() if name == "q"}
    error_of_float16 = np.abs(exact_attention(feeds | halved, "flags", False) - expected).max()
    flags = ["--precision_mode_v2=mixed_float16"]
    for (y,) in each_target(attention_model("flags", False), feeds, flags):
        assert np.abs(y - expected).max() < error_of_float16
