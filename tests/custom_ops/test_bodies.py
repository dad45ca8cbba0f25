"""NumPy bodies, compiled and run, against plain calls."""

import math
import re
from math import sqrt

import numpy as np
import pytest
import scipy.special
from ge import rt2
from ge.custom_op import register_op, register_op_body
from ge.custom_op._body import trace
from ge.custom_op._body.array import FUNCTIONS, UFUNCS
from ge.error import GeError
from ge.graph import DataType, Graph, Tensor
from ge.runtime import TensorDesc
from numpy import arange
from numpy.lib.stride_tricks import sliding_window_view
from support.custom_ops import TYPES, build
from support.models import assert_outputs, random
from support.programs import ROOT, omrun, write

TABLE = random(9, 3)


def as_list(result):
    return [np.asarray(y) for y in (result if isinstance(result, list | tuple) else [result])]


def feeds(n, m):
    integers = np.random.default_rng(n).integers(-7, 9, (n, m))
    return {"x": random(n, m, 6), "w": random(6, 4), "k": integers}


def compile_body(body, dims="N,M", *, like=None, **options):
    """The op's infer_meta gives only types and ranks, so that the sizes are the body's own."""
    with np.errstate(all="ignore"):
        samples = as_list((like or body)(**feeds(4, 5)))

    @register_op(op_type="Subject")
    def meta(x: TensorDesc, w: TensorDesc, k: TensorDesc) -> list[TensorDesc]:
        return [TensorDesc([-1] * y.ndim, TYPES[y.dtype.name]) for y in samples]

    register_op_body(op_type="Subject")(body)
    results = ", ".join(f"y{i}" for i in range(len(samples)))
    inputs = f"x: float32[{dims},6], w: float32[6,4], k: int64[{dims}]"
    return build(
        f"graph g({inputs}) {{ {results} = Subject(x, w, k) return {results} }}", **options
    )


def interleaved(x, w, k):
    y = np.empty_like(x)
    y[..., 0::2] = -x[..., 1::2]
    y[..., 1::2] = x[..., ::2]
    return y


def changed_in_place(x, w, k):
    y = x * 2
    first, rest = y[:1], y[1:, :, 2:]
    first += 1
    rest *= 3
    y[:, -1] -= x[:, 0]
    y[y < 0] = 0.5
    y[:, 0, [1, 4]] = 7
    total = before = y.sum()
    total += 1
    grid = np.zeros((3, 4))
    grid[1] = w[2]
    return y, first, rest, before, total, grid


def constant_table(x, w, k):
    table = np.zeros((6, 6))
    for row in range(6):
        table[row, row:] = row + 1
    return x @ np.linalg.inv(table), np.float32(k) / np.float32(len(x))


def unpacked(x, w, k):
    batch, length, width = x.shape
    heads = x.reshape(batch, length, 2, -1).transpose(0, 2, 1, 3)
    scores = heads @ heads.mT / math.sqrt(width // 2)
    scores = np.where(np.tri(length, dtype=bool), scores, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (weights / weights.sum(-1, keepdims=True) @ heads).swapaxes(1, 2).reshape(x.shape)


UNARY = """negative positive absolute fabs sign sqrt square reciprocal exp exp2 expm1 log log2 log10
    log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh arctanh floor ceil rint
    trunc deg2rad rad2deg isnan isinf isfinite logical_not"""
BINARY = """add subtract multiply divide maximum minimum fmax fmin fmod remainder floor_divide hypot
    logaddexp equal not_equal less less_equal greater greater_equal logical_and logical_or
    logical_xor"""

BODIES = {
    "unary": lambda x, w, k: [getattr(np, name)(x) for name in UNARY.split()],
    "binary": lambda x, w, k: [getattr(np, name)(x, w[:, 0]) for name in BINARY.split()],
    "integers": lambda x, w, k: [getattr(np, name)(k, -3) for name in BINARY.split()],
    "bits": lambda x, w, k: (k & 5, k | 2, k ^ k[:1], ~k, k << 2, k >> 1, k**2, abs(k), k // 2),
    "bools": lambda x, w, k: (
        (k > 0) + (k < -3),
        ~(k > 0) * (k < 4),
        (k > 0) > (k > 3),
        (k > 0) * 2,
    ),
    "special": lambda x, w, k: (scipy.special.erf(x), scipy.special.expit(x), abs(x) ** 1.5, 2**x),
    "tiny": lambda x, w, k: (np.log1p(x * 1e-9) * 1e9, np.expm1(x * 1e-9) * 1e9),
    "choose": lambda x, w, k: (
        np.where(x > 0, x, 0.1 * x),
        np.clip(x, -0.5, w[:, 0]),
        x.clip(min=0),
        np.round(x, 1),
        np.nan_to_num(np.log(x), nan=3),
    ),
    "casts": lambda x, w, k: (
        (x * 9).astype(np.int32),
        k.astype("float32") / 2,
        x.astype(float),
        k.astype(bool),
        k / 4,
        x * k[..., None],
        k.astype(np.int8) * 100,
        (x * 4).astype(int),
    ),
    "reduce": lambda x, w, k: (
        x.sum(),
        x.sum(1),
        np.sum(x, axis=(0, -1), keepdims=True),
        x.mean(-1),
        x.prod(2),
        x.max(1),
        np.min(x),
        x.var(axis=-1),
        x.std(-1, ddof=1),
        np.add.reduce(x),
        k.sum(0),
        k.mean(),
        (k > 0).sum(1),
        (k > 6).any(0),
        np.all(k > -6, axis=1),
        np.count_nonzero(k),
    ),
    "positions": lambda x, w, k: (
        x.argmax(),
        x.argmin(1, keepdims=True),
        np.cumsum(x, 1),
        k.cumsum(),
    ),
    "norms": lambda x, w, k: [np.linalg.norm(x, order, axis=-1) for order in (None, 1, 2, np.inf)],
    "products": lambda x, w, k: (
        x @ w,
        x @ w[:, 0],
        w[:, 1] @ w,
        np.dot(x, w),
        np.dot(w.T, x.mT),
        k @ k.T,
        np.outer(k[0], w[0]),
        np.tensordot(x, x, ([0, 2], [0, 2])),
        np.subtract.outer(k[0], k[0]),
    ),
    "einsum": lambda x, w, k: (
        np.einsum("nmd,de->nem", x, w),
        np.einsum("...d,...d", x, x),
        np.einsum("nmd->dn", x),
        np.einsum("ii", w[:4]),
        np.einsum("nad,nbd,de->abe", x, x, w, optimize=True),
    ),
    "slices": lambda x, w, k: (
        x[1:],
        x[:-1, ::2],
        x[::-1, -1],
        x[0, ..., None, 1:5:3],
        x[5:1:-2],
        x[-100:100, 2:1],
        x[: len(x) // 2],
        x[:, x.shape[0] - 3 :],
        x[-1, -1, -1],
        x[:, : 2 - x.shape[0]],
    ),
    "gather": lambda x, w, k: (
        x[..., [0, -1, 2]],
        w[k % 6],
        x[:, 0, k[0] % 6],
        x[np.arange(len(x)), k[:, 0] % x.shape[1]],
        x[[0], :, [1, 2]],
        np.take(TABLE, k, axis=0),
        np.take(x, [0, 5]),
        w[TABLE[:6, 0] > 0],
        np.take_along_axis(x, x.argmax(-1, keepdims=True), -1),
    ),
    "reshape": lambda x, w, k: (
        x.reshape(-1, 3),
        x.ravel(),
        x.flatten(),
        x.T,
        np.moveaxis(x, 0, -1),
        x[:1].squeeze(0),
        np.expand_dims(x, (0, 2)),
        np.broadcast_to(w[0], (len(x), 4)),
        x.reshape(np.prod(k.shape), 6),
    ),
    "join": lambda x, w, k: (
        np.concatenate([x, x * 2], 1),
        np.stack([k, k + 1], -1),
        np.hstack([k, k]),
        np.vstack([k, k[0]]),
        *np.split(x, 2, -1),
        *np.split(x, [1, 3], 1),
        *np.array_split(x, 3),
    ),
    "repeat": lambda x, w, k: (
        np.tile(k, (2, 1, 3)),
        np.repeat(x, 2, 1),
        np.tile(TABLE, len(x)),
        w.repeat([1, 0, 2, 1], 1),
        np.flip(x, 1),
        np.roll(x, 2, 1),
        np.roll(k, -3),
        np.diff(x, axis=0),
        np.tril(k),
        np.triu(x, 1),
    ),
    "pad": lambda x, w, k: (
        np.pad(x, 1),
        np.pad(k, [(0, len(k)), (2, 0)], constant_values=7),
        *(np.pad(k, (3, 1), mode) for mode in ("edge", "reflect", "wrap")),
        sliding_window_view(x, 3, axis=-1),
        sliding_window_view(w, (2, 2)),
    ),
    "construct": lambda x, w, k: (
        np.arange(len(x)),
        arange(1, len(x), 2, dtype=np.float32),
        np.arange(len(x), 0, -1),
        np.arange(0, len(x), 0.5),
        np.linspace(-1, 2, len(x)),
        np.zeros(k.shape),
        np.eye(len(x)),
        np.ones((len(x), 2), dtype=int),
        np.full_like(x, 2),
        np.array(x.shape),
        np.asarray(k, "f"),
    ),
    "sizes": lambda x, w, k: (
        x / len(x),
        x * len(x) ** -0.5,
        x / sqrt(x.size),
        x * np.log(len(x)),
        x + len(x) / 3,
        x * (1.0 / len(x)),
        k * max(k.shape),
        x if isinstance(x, np.ndarray) else 0,
    ),
    "interleaved": interleaved,
    "in place": changed_in_place,
    "table": constant_table,
    "types": lambda x, w, k: (
        x * (x.dtype == np.float32),
        x + np.finfo(np.float32).eps * np.issubdtype(k.dtype, np.int64),
        np.float32(2) * k.astype(np.float32),
    ),
    "attention": unpacked,
}


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("dims", ["N,M", "4,5"])
def test_agrees_with_numpy(name, dims):
    model = compile_body(BODIES[name], dims)
    for n, m in [(4, 5), (1, 1), (2, 7), (9, 2)] if dims == "N,M" else [(4, 5)]:
        with np.errstate(all="ignore"):
            expected = as_list(BODIES[name](**feeds(n, m)))
        assert_outputs(model.run(feeds(n, m)), expected)


def test_empty_inputs_give_empty_results():
    def body(x, w, k):
        return x[1:] @ w, x[::-1], np.concatenate([k, k]), x.sum(0), np.roll(k, 1, 0)

    model = compile_body(body)
    for shape in [(0, 3), (2, 0)]:
        assert_outputs(model.run(feeds(*shape)), body(**feeds(*shape)))


def stale_view(x, w, k):
    y = x + 1
    flat = y.reshape(-1)
    flat += 1
    return y


def branching(x, w, k):
    if len(x) > 3:
        return x
    return -x


def into_a_constant(x, w, k):
    total = np.array([1.0, 2.0, 3.0, 4.0])
    total += w[0]
    return total


@pytest.mark.parametrize(
    ("body", "reason", "line"),
    [
        (lambda x, w, k: np.sort(x), "it calls np.sort", "np.sort(x)"),
        (lambda x, w, k: np.fft.fft2(x).real, "it calls np.fft2", "np.fft.fft2(x)"),
        (lambda x, w, k: x[x > 0], "selects by a mask", "x[x > 0]"),
        (lambda x, w, k: x if x.sum() > 0 else -x, "needs the values", "x.sum() > 0"),
        (lambda x, w, k: TABLE[k], "np.take", "TABLE[k]"),
        (lambda x, w, k: np.stack(list(x)), "value of an open size", "list(x)"),
        (lambda x, w, k: x.view(np.int32), "uses .view", "x.view"),
        (lambda x, w, k: x.reshape(-1, order="F"), "how it calls np.reshape", "order="),
        (lambda x, w, k: np.var(x * 1j), "only real ones", "1j"),
        (lambda x, w, k: x + np.random.rand(6), "a plain call gives another result", ""),
        (stale_view, "after changing a view", ""),
        (branching, "branches on an open size", "if len(x) > 3:"),
        (into_a_constant, "changes a constant array", "total += w[0]"),
    ],
)
def test_what_cannot_be_traced_is_refused_with_its_line(body, reason, line):
    with pytest.raises(GeError) as refusal:
        compile_body(body)
    for part in (reason, line, "test_bodies.py:", "--allow_python_runtime"):
        assert part in str(refusal.value)


def test_a_branch_that_the_allowed_sizes_settle_is_no_obstacle():
    model = compile_body(branching, input_shape="x:4~99,5,6;w:6,4;k:4,5")
    assert_outputs(model.run(feeds(4, 5)), [feeds(4, 5)["x"]])


def test_what_numpy_refuses_is_refused_at_run_time():
    model = compile_body(lambda x, w, k: x[3])
    with pytest.raises(rt2.Error, match="IndexError: index 3 is outside axis 0, whose size is 2"):
        model.run(feeds(2, 2))


def test_tracing_leaves_the_module_as_it_was():
    before = dict(globals())
    compile_body(BODIES["construct"])
    assert all(globals()[name] is before[name] for name in globals())


def same_shape(op_type="Same"):
    @register_op(op_type=op_type)
    def meta(x: TensorDesc) -> TensorDesc:
        return TensorDesc(x.shape, x.data_type)

    return register_op_body(op_type=op_type)


def test_open_sizes_may_have_to_equal_fixed_ones():
    table = random(12, 64, 77)
    same_shape()(lambda x: x * table)
    model = build("graph g(x: float32[N,A,B,C]) { y = Same(x) return y }")
    x = random(2, *table.shape)
    assert_outputs(model.run({"x": x}), [x * table])


def test_a_body_fuses_with_its_neighbours():
    same_shape()(lambda x: 3 * np.tanh(x / 3) * np.sqrt(2 / np.pi))
    build("graph g(x: float32[N]) { a = Relu(x) b = Same(a) y = Neg(b) return y }")
    np.savez("x.npz", x=random(100))
    profile = omrun("model.om", "--inputs=x.npz", "--profile", "--seconds=0.01")
    ((kernel, nodes),) = re.findall(r"(\w+) +\[100\] -> \[100\] +(.*)", profile)
    assert kernel == "Elementwise"
    assert re.fullmatch(r"a, b @ test_bodies\.py:\d+, y", nodes)


def test_a_profile_names_the_lines_of_a_body_and_flags_still_find_its_node():
    weights = random(64, 64)

    @same_shape()
    def body(x):
        product = x @ weights
        return np.cumsum(product, 1)

    first = body.__code__.co_firstlineno
    graph = "graph g(x: float32[64,64]) { y = Same(x) return y }"
    x = random(64, 64, seed=1)
    exact = build(graph).run({"x": x})
    profile = omrun("model.om", "--profile", "--seconds=0")
    assert re.search(rf"MatMul.* y @ test_bodies\.py:{first + 2}\n", profile)
    assert re.search(rf"\] +y @ test_bodies\.py:{first + 3}\n", profile)
    mode = {"precision_mode_v2": "mixed_float16"}
    assert not np.array_equal(build(graph, **mode).run({"x": x}), exact)
    kept = build(graph, keep_dtype=write("kept.txt", "y"), **mode)
    assert np.array_equal(kept.run({"x": x}), exact)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64"])
def test_other_float_types(dtype):
    same_shape()(lambda x: x * np.arange(len(x)) + 0.5)
    model = build(f"graph g(x: {dtype}[N]) {{ y = Same(x) return y }}")
    (y,) = model.run({"x": np.array([1, 2, 3], model.inputs[0].dtype)})
    assert (y.dtype.name, y.tolist()) == (dtype, [0.5, 2.5, 6.5])


def test_lists_absent_inputs_and_tensor_attributes():
    @register_op(op_type="Mix")
    def meta(parts: list[TensorDesc], bias: TensorDesc | None, *, weights: Tensor) -> TensorDesc:
        return TensorDesc(parts[0].shape, DataType.DT_DOUBLE)

    @register_op_body(op_type="Mix")
    def body(parts, bias, *, weights):
        assert bias is None and type(weights) is np.ndarray
        return sum(part * weight for part, weight in zip(parts, weights, strict=True))

    text = "(a: float32[N], b: float32[N]) { y = Mix(a, b, _, weights=float32[2]{2, 10}) return y }"
    assert_outputs(build(f"graph g{text}").run({"a": [1, 2], "b": [3, 4]}), [[32.0, 44.0]])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (lambda x: x[None], r"gives output 0 the shape \[1,.*but its shape function gives"),
        (lambda x: x[:, 1:], r"the shape \[.*,2\], but its shape function gives \[.*,3\]"),
        (lambda x: np.concatenate([x, x]), r"the shape \[2.*but its shape function gives"),
        (lambda x: (x, x), "returns 2 arrays, but its shape function gives 1"),
        (lambda x: None, "returns 0 arrays"),
        (lambda x: {"y": x}, "must return arrays, not dict"),
    ],
)
def test_a_body_that_disagrees_with_infer_meta_fails_the_build(body, message, tmp_path):
    same_shape()(body)
    graph = Graph.from_text("graph g(x: float32[N,3]) { y = Same(x) return y }")
    before = graph.to_text()
    (tmp_path / "model.om").write_bytes(b"earlier")
    with pytest.raises(GeError, match=message):
        build(graph)
    assert (graph.to_text(), (tmp_path / "model.om").read_bytes()) == (before, b"earlier")


def test_a_body_that_disagrees_at_some_sizes_is_refused_at_those():
    same_shape()(lambda x: x[:50])
    model = build("graph g(x: float32[N]) { y = Same(x) return y }")
    assert_outputs(model.run({"x": random(50)}), [random(50)])
    with pytest.raises(rt2.Error, match="the size 50, but its shape function gives 51"):
        model.run({"x": random(51)})


def test_the_manual_lists_what_a_body_may_call():
    manual = (ROOT / "docs/custom-ops.md").read_text()
    names = {*UFUNCS, *(function.__name__ for function in FUNCTIONS), *trace._MATH_UFUNCS}
    assert not [name for name in names if not re.search(rf"[`.]{name}`", manual)]
