"""Attention on a session's cache: shared heads, long contexts, threads, and 16-bit types."""

import numpy as np
import pytest
from ge.rt2 import Model
from support.devices import kernels_in_trace
from support.models import compile_model, onnx_model, random
from support.programs import omrun

CACHES = {"origin": "float32", "mixed_float16": "float16", "mixed_bfloat16": "bfloat16"}
STATE = "--state=past_*:present_*"
PAST = 531


def cached_attention(heads, groups, size):
    new, cache = (f"float[N, {groups}, {tokens}, {size}]" for tokens in "SP")
    text = f"""(float[N, {heads}, S, {size}] q, {new} k, {new} v, float[N, {heads}, ?, T] bias,
                {cache} past_k, {cache} past_v) => (y, present_k, present_v) {{
        y, present_k, present_v = Attention(q, k, v, bias, past_k, past_v)
    }}"""
    return onnx_model(text, opset=23)


def two_runs(batch, heads, groups, size, queries):
    def cached(tokens, seed):
        """Both 16-bit types hold these exactly."""
        return np.round(random(batch, groups, tokens, size, seed=seed).clip(-3, 3) * 32) / 32

    return [
        {
            "q": random(batch, heads, tokens, size, seed=keys),
            "k": cached(tokens, keys + 1),
            "v": cached(tokens, keys + 2),
            "bias": random(batch, heads, rows, keys, seed=keys + 3),
        }
        for tokens, rows, keys in [(PAST, 1, PAST), (queries, queries, PAST + queries)]
    ]


def exact(runs):
    q, bias = runs[-1]["q"].astype(float), runs[-1]["bias"]
    k, v = (np.concatenate([run[name] for run in runs], 2) for name in "kv")
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    weights = np.exp(q @ k.swapaxes(2, 3) / np.sqrt(q.shape[3]) + bias)
    return weights / weights.sum(3, keepdims=True) @ v


@pytest.mark.parametrize("mode", CACHES)
@pytest.mark.parametrize(
    ("batch", "heads", "groups", "size", "queries", "kernel"),
    [
        (1, 9, 3, 64, 1, "AttentionDecoding"),
        (3, 7, 1, 21, 2, "AttentionDecoding"),
        (2, 2, 2, 88, 1, "AttentionDecoding"),
        (1, 4, 2, 21, 9, "Attention"),
    ],
)
def test_a_long_cache(each_target, mode, batch, heads, groups, size, queries, kernel):
    runs = two_runs(batch, heads, groups, size, queries)
    flags = [STATE, f"--precision_mode_v2={mode}"]
    for (y,) in each_target(cached_attention(heads, groups, size), runs[0], flags, then=runs[1]):
        np.testing.assert_allclose(y, exact(runs), rtol=0, atol=3e-6)
        assert kernel in kernels_in_trace()
    assert f"past_k: {CACHES[mode]}[" in omrun("model.om", "--info")


def test_threads_do_not_change_the_result():
    compile_model(cached_attention(9, 3, 64), STATE)
    results = []
    for threads in (1, 2, 7):
        session = Model("model.om", threads=threads, device="cpu").session()
        results.append([session.run(feeds)[0] for feeds in two_runs(1, 9, 3, 64, 1)][-1])
    assert all(np.array_equal(result, results[0]) for result in results)


def test_a_kept_attention_keeps_its_cache_in_float32(tmp_path):
    source = cached_attention(2, 1, 16)
    source.graph.node[0].name = "attend"
    (tmp_path / "kept.txt").write_text("attend\n")
    flags = ["--precision_mode_v2=mixed_float16", f"--keep_dtype={tmp_path / 'kept.txt'}"]
    compile_model(source, STATE, *flags)
    assert "past_k: float32[" in omrun("model.om", "--info")
