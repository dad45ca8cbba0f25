"""Each spelling becomes one step, look-alikes do not, and all agree with ONNX's reference."""

import numpy as np
import pytest
from support.models import random

NUMBERS = {
    "zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "six": 6, "root2": 2**0.5, "other": 1.9,
    "minus_half": -0.5, "cubic": 0.044715, "slope": (2 / np.pi) ** 0.5, "never": -np.inf,
    "lowest": np.finfo(np.float32).min,
}  # fmt: skip


def constants(**arrays):
    return {name: np.float32(number) for name, number in NUMBERS.items()} | arrays


def run_after_product(check, body):
    text = f"(float[5,9] x, float[5,21] skip) => (y) {{ p = MatMul(x, w) {body} }}"
    x = random(5, 9)
    x[1, 2], x[2, 0] = np.nan, np.inf
    weights = constants(w=random(9, 21, seed=1), gain=random(21), rows=random(5, 1))
    return check(text, weights, {"x": x, "skip": random(5, 21)})


@pytest.mark.parametrize(
    "body",
    [
        "y = Clip(p, zero, six)",
        "y = Clip(p, six, one)",
        "y = LeakyRelu<alpha=0.2>(p)",
        "y = HardSigmoid(p)",
        "y = HardSwish(p)",
        "a = Add(p, three) b = Clip(a, zero, six) c = Mul(p, b) y = Div(c, six)",
        "a = Sigmoid(p) b = Mul(a, p) y = Mul(skip, b)",
        "a = Mul(p, other) b = Sigmoid(a) y = Mul(p, b)",
        "y = Gelu(p)",
        "a = Div(p, root2) b = Erf(a) c = Add(one, b) d = Mul(p, half) y = Mul(c, d)",
        'y = Gelu<approximate="tanh">(p)',
        """a = Pow(p, three) b = Mul(a, cubic) c = Add(p, b) d = Mul(c, slope) e = Tanh(d)
           f = Add(e, one) g = Mul(half, p) y = Mul(g, f)""",
        "a = Add(p, gain) b = Mul(a, gain) c = Div(b, two) d = Add(c, one) y = Tanh(d)",
        "a = Relu(p) y = Add(skip, a)",
    ],
)
def test_epilogue_joins_the_product(check, body):
    assert run_after_product(check, body) == ["MatMul"]


@pytest.mark.parametrize(
    "body",
    [
        "a = Div(p, other) b = Erf(a) c = Add(b, one) d = Mul(p, c) y = Mul(d, half)",
        "a = Div(skip, root2) b = Erf(a) c = Add(b, one) d = Mul(p, c) y = Mul(d, half)",
        "a = Sigmoid(p) b = Mul(a, p) y = Sub(b, a)",
        "y = Add(p, rows)",
        "y = Mul(p, zero)",
        "y = Div(gain, p)",
    ],
)
def test_look_alike_stays_outside_the_product(check, body):
    assert len(run_after_product(check, body)) > 1


def test_siblings_become_one_product(check):
    text = """(float[N,9] x) => (y) {
        q = Gemm(x, wq, bias) k = MatMul(x, wk) v = Gemm<transB=1>(x, wv, bias)
        y = Concat<axis=1>(v, q, k)
    }"""
    weights = {"wq": random(9, 20), "wk": random(9, 7), "wv": random(20, 9), "bias": random(20)}
    assert check(text, weights, {"x": random(5, 9)}).count("MatMul") == 1


@pytest.mark.parametrize(
    ("body", "kernel"),
    [
        (
            "m = ReduceMean(x, last) c = Sub(x, m) {variance} r = Sqrt(e) n = Div(c, r)",
            "LayerNorm",
        ),
        ("c = Identity(x) {variance} r = Sqrt(e) i = Reciprocal(r) n = Mul(c, i)", "RmsNorm"),
        ("c = Identity(x) {variance} i = Pow(e, minus_half) n = Mul(i, c)", "RmsNorm"),
    ],
)
def test_spelled_out_norm(check, body, kernel):
    body = body.format(variance="s = Pow(c, two) v = ReduceMean(s, last) e = Add(v, half)")
    text = f"(float[N,3,21] x) => (y) {{ {body} g = Mul(gain, n) y = Add(g, gain) }}"
    weights = constants(last=np.array([-1]), gain=random(21))
    assert check(text, weights, {"x": 3 + random(2, 3, 21)}) == [kernel]


def run_attention(check, body, queries=53, keys=27):
    text = f"""(float[B,3,S,10] q, float[B,3,T,10] k, float[B,3,T,19] v, bool[S,T] keep,
                float[B,1,1,U] bias) => (y) {{
        kt = Transpose<perm=[0,1,3,2]>(k)
        {body}
        y = MatMul(p, v)
    }}"""
    keep = random(queries, keys) > -0.5
    keep[0] = False
    feeds = {
        "q": random(2, 3, queries, 10),
        "k": random(2, 3, keys, 10, seed=1),
        "v": random(2, 3, keys, 19),
    }
    return check(text, constants(), feeds | {"keep": keep, "bias": random(2, 1, 1, keys)})


@pytest.mark.parametrize(
    "body",
    [
        "s = MatMul(q, kt) p = Softmax(s)",
        "s = MatMul(q, kt) t = Div(s, three) u = Add(bias, t) p = Softmax(u)",
        "s = MatMul(q, kt) t = Where(keep, s, lowest) u = Add(t, bias) p = Softmax(u)",
        "s = MatMul(q, kt) t = Where(keep, never, s) p = Softmax(t)",
        "s = MatMul(q, kt) m = Where(keep, zero, never) t = Add(s, m) p = Softmax(t)",
        """a = Mul(q, half) b = Mul(kt, half) s = MatMul(a, b) m = Where(keep, zero, never)
           t = Add(s, m) w = Softmax(t) n = IsNaN(w) p = Where(n, zero, w)""",
    ],
)
def test_attention(check, body):
    kernels = run_attention(check, body)
    assert "Attention" in kernels
    assert not {"MatMul", "Softmax", "Copy"} & set(kernels)


@pytest.mark.parametrize("masking", ["Add(r, shifts)", "Where(keep, r, lowest)"])
def test_attention_with_a_mask_for_each_window(check, masking):
    text = f"""(float[6,2,7,8] q, float[6,2,8,7] kt, float[6,2,7,8] v, float[3,1,7,7] shifts,
                bool[3,1,7,7] keep, float[2,7,7] bias) => (y)
    <int64[5] by_image = {{2,3,2,7,7}}, int64[4] by_window = {{6,2,7,7}}> {{
        s = MatMul(q, kt) r = Reshape(s, by_image) m = {masking} t = Reshape(m, by_window)
        u = Add(t, bias) p = Softmax(u) y = MatMul(p, v)
    }}"""
    feeds = {"q": random(6, 2, 7, 8), "kt": random(6, 2, 8, 7), "v": random(6, 2, 7, 8, seed=1)}
    feeds |= {
        "shifts": random(3, 1, 7, 7),
        "keep": random(3, 1, 7, 7) > -1,
        "bias": random(2, 7, 7),
    }
    assert "Attention" in check(text, constants(), feeds)


@pytest.mark.parametrize(("queries", "keys"), [(1, 27), (5, 600), (3, 1)])
def test_attention_at_other_sizes(check, queries, keys):
    assert ("AttentionDecoding" if queries == 1 else "Attention") in run_attention(
        check, "s = MatMul(q, kt) t = Add(s, bias) p = Softmax(t)", queries, keys
    )


@pytest.mark.parametrize(
    "masking", ["t = Where(keep, s, never)", "m = Where(keep, zero, lowest) t = Add(s, m)"]
)
@pytest.mark.parametrize(
    "oddity", [None, ("k", np.nan), ("v", np.inf), ("q", np.nan), ("keep", False)], ids=str
)
def test_keys_that_a_causal_mask_hides_count_only_as_they_must(check, masking, oddity):
    """Zero times infinity is NaN, and a query that sees no key at all weighs them equally."""
    heads = "float[1,2,130,20]"
    text = f"""({heads} q, {heads} k, {heads} v, bool[130,130] keep) => (y) {{
        kt = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, kt) {masking}
        p = Softmax(t) y = MatMul(p, v)
    }}"""
    feeds = {name: random(1, 2, 130, 20, seed=seed) / 2 for seed, name in enumerate("qkv")}
    feeds["keep"] = np.tri(130, dtype=bool)
    if oddity:
        name, value = oddity
        feeds[name][..., -1 if name in ("k", "v") else 3, :] = value
    assert "Attention" in check(text, constants(), feeds)


@pytest.mark.parametrize(
    "weights",
    [
        "t = Where(keep, s, never) p = Softmax(t)",
        "m = Where(keep, zero, lowest) t = Add(s, m) p = Softmax(t)",
        "t = Where(keep, s, never) w = Softmax(t) n = IsNaN(w) p = Where(n, zero, w)",
    ],
)
@pytest.mark.parametrize(
    "oddity",
    [None, ("k", 700, np.nan), ("k", 5, 1e3), ("v", 1099, np.inf), ("q", 60, np.nan)],
    ids=str,
)
def test_attention_over_several_spans_of_keys(check, weights, oddity):
    """Blocks of queries see only the first keys, only the last, some of all, and none."""
    text = f"""(float[1,2,150,20] q, float[1,2,1100,20] k, float[1,2,1100,20] v,
                bool[150,1100] keep) => (y) {{
        kt = Transpose<perm=[0,1,3,2]>(k) s = MatMul(q, kt) {weights} y = MatMul(p, v)
    }}"""
    feeds = {"q": random(1, 2, 150, 20), "k": random(1, 2, 1100, 20) / 2}
    feeds["v"] = random(1, 2, 1100, 20, seed=1)
    keep = feeds["keep"] = random(150, 1100) > -1
    keep[:38, 100:] = keep[38:76, 500:] = keep[76:114, :800] = keep[140] = False
    if oddity:
        name, row, value = oddity
        feeds[name][..., row, 0] = value
    assert "Attention" in check(text, constants(), feeds)


@pytest.mark.parametrize(
    "body",
    [
        "s = MatMul(q, kt) t = Add(s, bias) u = Mul(t, half) p = Softmax(u)",
        "s = MatMul(q, kt) p = Softmax<axis=2>(s)",
        "s = MatMul(q, kt) t = Div(one, s) u = Tanh(t) p = Softmax(u)",
        "s = MatMul(q, kt) t = Where(keep, s, never) "
        "w = Softmax(t) n = IsNaN(w) p = Where(n, one, w)",
    ],
)
def test_attention_look_alike(check, body):
    assert "Attention" not in run_attention(check, body)


def test_rotary_embedding_and_grouped_queries(check):
    text = """(float[1,6,7,20] q, float[1,2,7,20] k, float[1,2,7,20] v,
               float[7,20] cos, float[7,20] sin) => (y)
    <int64[1] start = {0}, int64[1] middle = {10}, int64[1] end = {99}, int64[1] last = {-1},
     int64[1] group = {2}, int64[5] repeated = {1,2,3,7,20}, int64[4] heads = {1,6,7,20}> {
        low = Slice(q, start, middle, last)
        high = Slice(q, middle, end, last)
        negated = Neg(high)
        turned = Concat<axis=-1>(negated, low)
        a = Mul(q, cos) b = Mul(turned, sin) rotated = Add(a, b)
        k1 = Unsqueeze(k, group) k2 = Expand(k1, repeated) k3 = Reshape(k2, heads)
        v1 = Unsqueeze(v, group) v2 = Expand(v1, repeated) v3 = Reshape(v2, heads)
        kt = Transpose<perm=[0,1,3,2]>(k3)
        s = MatMul(rotated, kt) p = Softmax(s) y = MatMul(p, v3)
    }"""
    feeds = {"q": random(1, 6, 7, 20), "k": random(1, 2, 7, 20), "v": random(1, 2, 7, 20, seed=1)}
    angles = random(7, 20)
    assert check(text, {}, feeds | {"cos": np.cos(angles), "sin": np.sin(angles)}) == [
        "Rotary",
        "Attention",
    ]


@pytest.mark.parametrize("size", [5, 70])
def test_squeeze_and_excite_makes_no_pass_of_its_own(check, size):
    text = f"""(float[2,6,{size},{size}] x) => (y) {{
        a = Conv(x, wide) b = Relu(a)
        c = Conv<group=21, pads=[1,1,1,1]>(b, each) d = Tanh(c)
        mean = GlobalAveragePool(d) e = Conv(mean, excite) gate = Sigmoid(e)
        gated = Mul(gate, d) y = Conv(gated, narrow)
    }}"""
    shapes = {"wide": (21, 6, 1, 1), "each": (21, 1, 3, 3), "excite": (21, 21, 1, 1)}
    weights = {name: random(*shape) / 3 for name, shape in shapes.items()}
    kernels = check(
        text, weights | {"narrow": random(5, 21, 1, 1)}, {"x": random(2, 6, size, size)}
    )
    assert kernels == ["Copy", "ExpandDepthwise", "Reduce", "Conv", "Conv", "Copy"]
