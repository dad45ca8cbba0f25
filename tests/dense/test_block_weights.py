"""Block-quantised weights stay so in the file, and give ONNX Runtime's results."""

import os

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.devices import kernels_in_trace
from support.models import (
    assert_outputs,
    compile_model,
    onnx_model,
    onnxruntime_outputs,
    random,
    save,
)
from support.programs import atc, write

ROWS = {"a": 1, "b": 7, "c": 41}  # A GEMV, ragged tiles, and weights that are widened once.


def codes(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).integers(0, 256, shape, np.uint8)


def n_bits(name, depth, columns, bits=4, block=32, zeros=None, dtype=np.float32):
    """Returns the weights, and a function that gives the text of a MatMulNBits of them."""
    blocks, seed = -(-depth // block), ord(name[0])
    weights = {
        name: codes(columns, blocks, block * bits // 8, seed=seed),
        f"{name}_s": (random(columns, blocks, seed=seed) / 2**bits).astype(dtype),
    }
    if zeros == "packed":
        weights[f"{name}_z"] = codes(columns, -(-blocks * bits // 8), seed=seed + 1)
    elif zeros == "floats":
        weights[f"{name}_z"] = (abs(random(columns, blocks)) * 2**bits / 3).astype(dtype)

    def node(x, *more, level=0):
        zero = [f"{name}_z"] if zeros else ['""'] * bool(more)
        return f"""com.microsoft.MatMulNBits<K={depth}, N={columns}, bits={bits},
            block_size={block}, accuracy_level={level}>
            ({", ".join([x, name, f"{name}_s", *zero, *more])})"""

    return weights, node


def on_all_rows(node, depth, kind="float"):
    inputs = ", ".join(f"{kind}[{rows},{depth}] {x}" for x, rows in ROWS.items())
    text = f"({inputs}) => (ya, yb, yc) {{ {' '.join(f'y{x} = {node(x)}' for x in ROWS)} }}"
    dtype = np.float32 if kind == "float" else np.float16
    return text, {x: random(rows, depth).astype(dtype) for x, rows in ROWS.items()}


def rounded_to_bytes(x, group):
    padded = np.pad(x, [(0, 0), (0, -x.shape[1] % group)]).reshape(len(x), -1, group)
    largest = abs(padded).max(2, keepdims=True)
    whole = np.rint(padded * (np.float32(127) / largest))
    return (whole * (largest / np.float32(127))).reshape(len(x), -1)[:, : x.shape[1]]


def assert_small(path="model.om"):
    assert os.path.getsize(path) <= 1.15 * os.path.getsize("model.onnx")


@pytest.fixture
def check(each_target, device):
    """Compares with ONNX Runtime on every vector target, and returns the CPU's kernels."""

    def compile_and_check(text, weights, feeds, expected=None, tolerance=2e-5):
        model = onnx_model(text, weights, 21)
        expected = expected or onnxruntime_outputs(model, feeds)
        atol = tolerance * max(float(abs(y).max()) for y in expected) / 10
        for actual in each_target(model, feeds):
            assert_outputs(actual, expected, tolerance, atol)
        if device != "cpu":
            assert_outputs(compile_model(model).run(feeds), expected, 1e-2, 100 * atol)
        return kernels_in_trace()

    return compile_and_check


FORMATS = [
    (4, 32, None),
    (4, 16, "packed"),
    (4, 128, "floats"),
    (2, 16, None),
    (2, 64, "packed"),
    (8, 32, None),
    (8, 16, "packed"),
    (8, 256, "packed"),
]


@pytest.mark.parametrize(("bits", "block", "zeros"), FORMATS)
def test_products_in_float32(check, bits, block, zeros):
    weights, node = n_bits("w", 811, 77, bits, block, zeros)
    text, feeds = on_all_rows(lambda x: node(x, '""', "bias"), 811)
    kernels = check(text, weights | {"bias": random(77)}, feeds)
    assert kernels == ["BlockMatMul"] * 3


@pytest.mark.parametrize(("bits", "block", "zeros"), FORMATS)
def test_accuracy_level_4_rounds_activations_to_bytes_and_nothing_else(check, bits, block, zeros):
    depth = 2091  # Many rows take it in two blocks.
    weights, node = n_bits("w", depth, 45, bits, block, zeros)
    text, feeds = on_all_rows(node, depth)
    rounded = {x: rounded_to_bytes(value, min(block, 32)) for x, value in feeds.items()}
    expected = onnxruntime_outputs(onnx_model(text, weights), rounded)
    text, _ = on_all_rows(lambda x: node(x, level=4), depth)
    assert check(text, weights, feeds, expected) == ["BlockMatMul8Bit"] * 3


def test_a_kept_node_does_not_round_its_activations():
    weights, node = n_bits("w", 256, 64)
    text = "(float[M,256] x) => (y) {{ [head] y = {} }}"
    feeds = {"x": random(3, 256)}
    expected = onnxruntime_outputs(onnx_model(text.format(node("x")), weights), feeds)
    model = onnx_model(text.format(node("x", level=4)), weights)
    write("kept.txt", "head\n")
    flags = "--precision_mode_v2=fp16", "--keep_dtype=kept.txt"
    assert_outputs(compile_model(model, *flags).run(feeds), expected)


@pytest.mark.parametrize("level", [0, 4])
def test_rows_that_are_empty_tiny_or_not_finite(level):
    weights, node = n_bits("w", 64, 64)
    text = f"(float[M,64] x) => (y) {{ y = {node('x', level=level)} }}"
    model = compile_model(onnx_model(text, weights))
    x = random(5, 64) * np.float32([[0], [1e-42], [1], [1], [1]])
    x[2, 40], x[3, 7] = np.nan, np.inf
    (y,) = model.run({"x": x})
    assert not y[0].any() and abs(y[1]).max() < 1e-35
    assert np.isnan(y[2]).all() and not np.isfinite(y[3]).any() and np.isfinite(y[4]).all()
    assert model.run({"x": x[:0]})[0].shape == (0, 64)


@pytest.mark.parametrize("zeros", ["packed", "floats"])
def test_scales_of_16_bits_stay_so(check, zeros):
    weights, node = n_bits("w", 512, 512, 4, 16, zeros, np.float16)
    text, feeds = on_all_rows(node, 512, "float16")
    check(text, weights, feeds, tolerance=2e-3)
    assert_small()


@pytest.mark.parametrize("narrow_type", [np.float16, ml_dtypes.bfloat16])
def test_float32_scales_take_16_bits_if_those_hold_them_all(narrow_type):
    weights, node = n_bits("w", 512, 512, 4, 16)
    scales = weights["w_s"].astype(narrow_type).astype(np.float32)
    one_more_bit = scales.copy()
    one_more_bit[-1, -1] = np.nextafter(scales[-1, -1], np.float32(1))
    text, feeds = on_all_rows(lambda x: node(x, level=4), 512)
    results, sizes = [], []
    for numbers in (scales, one_more_bit):
        outputs = compile_model(onnx_model(text, weights | {"w_s": numbers})).run(feeds)
        results.append(np.concatenate(outputs)[:, :-1])
        sizes.append(os.path.getsize("model.om"))
    np.testing.assert_array_equal(*results)
    assert sizes[1] - sizes[0] > 0.4 * scales.nbytes


@pytest.mark.parametrize("regular", [True, False])
def test_g_idx(check, regular):
    """ONNX Runtime is right only where the zero points are floats."""
    weights, node = n_bits("w", 500, 160, zeros="packed")
    zeros = np.stack([weights["w_z"] % 16, weights["w_z"] // 16], -1).reshape(160, 16)
    rng = np.random.default_rng(0)
    groups = rng.permutation(np.arange(500) // 32) if regular else rng.integers(0, 16, 500)
    text, feeds = on_all_rows(lambda x: node(x, "g"), 500)
    weights["g"] = groups.astype(np.int32)
    expected = onnxruntime_outputs(onnx_model(text, weights | {"w_z": np.float32(zeros)}), feeds)
    kernels = check(text, weights, feeds, expected)
    assert ("BlockMatMul" in kernels) == regular


def test_siblings_are_joined_and_epilogues_fused(check):
    (q, query), (k, key), (u, up), (g, gate), (d, down) = (
        n_bits(name, 256, columns, zeros="packed")
        for name, columns in zip("qkugd", (200, 56, 256, 256, 256), strict=True)
    )
    text = f"""(float[1,M,256] x) => (yq, yk, y) {{
        yq = {query("x", '""', "bias")} yk = {key("x")}
        a = {gate("x")} s = Sigmoid(a) silu = Mul(a, s) r = Relu(x)
        b = {up("r")} h = Mul(silu, b)
        p = {down("h")} scaled = Mul(p, gain) y = Add(scaled, x)
    }}"""
    weights = q | k | u | g | d | {"bias": random(200), "gain": random(256)}
    kernels = check(text, weights, {"x": random(1, 3, 256)})
    assert [name for name in kernels if name != "Copy"].count("BlockMatMul") == 4
    assert len([name for name in kernels if name != "Copy"]) == 5
    assert_small()


@pytest.mark.parametrize(("bits", "zeros"), [(4, None), (4, "packed"), (2, None), (8, "packed")])
def test_a_tied_table_is_stored_once(check, bits, zeros):
    weights, head = n_bits("w", 320, 1000, bits, 32, zeros)
    text = f"""(int64[2,N] ids) => (e, y) {{
        table = Reshape(w, shape)
        e = com.microsoft.GatherBlockQuantized<bits={bits}, block_size=32>
            (table, ids, w_s{", w_z" if zeros else ""})
        p = {head("e")} y = Mul(p, gain)
    }}"""
    weights |= {"shape": np.int64([1000, -1]), "gain": np.float32(0.3)}
    ids = np.int64([[999, -1000, 14, 15, 16, 17], [3, 3, -1, 1000, -1001, 0]])
    assert "BlockLookup" in check(text, weights, {"ids": ids})
    assert_small()


def assert_exported_as_it_is(model, feeds, op):
    atc(f"--model={save(model)}", "--output=model", "--export_onnx=exported.onnx")
    assert op in [node.op_type for node in onnx.load("exported.onnx").graph.node]
    assert_small("exported.onnx")
    assert_outputs(onnxruntime_outputs("exported.onnx", feeds), onnxruntime_outputs(model, feeds))


def narrow(dtype, *shape, seed=0):
    info = ml_dtypes.iinfo(dtype)
    values = np.random.default_rng(seed).integers(info.min, info.max + 1, shape, np.int16)
    return values.astype(dtype)


@pytest.mark.parametrize(
    ("dtype", "zeros"),
    [(ml_dtypes.int4, False), (ml_dtypes.uint4, True), (ml_dtypes.uint4, False), (np.int8, True)],
)
@pytest.mark.parametrize("axis", [0, 1])
def test_blocked_dequantize_linear(check, dtype, zeros, axis):
    """Along axis 1 the blocks suit the Gather and the Gemm, and along axis 0 the MatMul."""
    blocks = (8, 480) if axis == 0 else (384, 10)
    weights = {"q": narrow(dtype, 384, 480), "s": random(*blocks)}
    if zeros:
        weights["z"] = narrow(dtype, *blocks, seed=1)
    text = f"""(float[M,384] a, float[M,480] b, int32[2] ids) => (x, y, e) {{
        w = DequantizeLinear<axis={axis}, block_size=48>({", ".join(weights)})
        x = MatMul(a, w) y = Gemm<transB=1>(b, w) e = Gather(w, ids)
    }}"""
    model = onnx_model(text, weights, 21)
    feeds = {"a": random(3, 384), "b": random(3, 480), "ids": np.int32([-1, 5])}
    kernels = check(text, weights, feeds)
    assert kernels.count("BlockMatMul") == 1
    assert_small()
    assert_exported_as_it_is(model, feeds, "DequantizeLinear")


def test_a_sibling_of_8_bits_does_not_widen_those_of_4(check):
    types = {"q": ml_dtypes.int4, "k": ml_dtypes.int4, "v": np.int8}
    weights, nodes = {}, ""
    for seed, (w, dtype) in enumerate(types.items()):
        weights |= {w: narrow(dtype, 512, 256, seed=seed), f"s{w}": random(16, 256, seed=seed)}
        nodes += f" d{w} = DequantizeLinear<axis=0, block_size=32>({w}, s{w})"
        nodes += f" y{w} = MatMul(x, d{w})"
    text = f"(float[M,512] x) => (yq, yk, yv) {{ {nodes} }}"
    assert check(text, weights, {"x": random(2, 512)}).count("BlockMatMul") == 2
    assert_small()


@pytest.mark.parametrize(("gathered", "blocked"), [(0, 1), (1, 0), (1, 1)])
def test_gathering_from_4_bit_integers(check, gathered, blocked):
    blocks = (400, 10) if blocked == 1 else (13, 300)
    weights = {"q": narrow(ml_dtypes.int4, 400, 300), "s": random(*blocks)}
    weights["z"] = narrow(ml_dtypes.int4, *blocks, seed=1)
    text = f"""(int32[N] ids) => (y) {{
        y = com.microsoft.GatherBlockQuantized<gather_axis={gathered}, quantize_axis={blocked},
            block_size=32>(q, ids, s, z)
    }}"""
    model, feeds = onnx_model(text, weights, 21), {"ids": np.int32([7, -2, 299])}
    check(text, weights, feeds)
    assert_exported_as_it_is(model, feeds, "GatherBlockQuantized")


@pytest.mark.parametrize(
    ("kind", "depth", "block", "kernel"),
    [(0, 512, 64, "BlockMatMul"), (1, 576, 128, "BlockMatMul"), (1, 515, 32, "BlockLookup")],
)
def test_bnb4(check, kind, depth, block, kernel):
    count = depth * 335
    weights = {"w": codes(-(-count // 2)), "absmax": abs(random(-(-count // block)))}
    node = f"com.microsoft.MatMulBnb4<K={depth}, N=335, block_size={block}, quant_type={kind}>"
    text, feeds = on_all_rows(lambda x: f"{node}({x}, w, absmax)", depth)
    assert kernel in check(text, weights, feeds)
    assert_small()
    assert_exported_as_it_is(onnx_model(text, weights), feeds, "MatMulBnb4")


def test_export_keeps_matmul_n_bits():
    weights, node = n_bits("w", 256, 128, zeros="packed")
    text, feeds = on_all_rows(lambda x: node(x, level=4), 256)
    assert_exported_as_it_is(onnx_model(text, weights), feeds, "MatMulNBits")


def test_weights_that_are_inputs():
    weights, node = n_bits("w", 96, 40, zeros="packed")
    text = f"(float[M,96] x, uint8[40,3,16] w) => (y) {{ y = {node('x')} }}"
    feeds = {"x": random(2, 96), "w": weights.pop("w")}
    model = onnx_model(text, weights)
    assert_outputs(compile_model(model).run(feeds), onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize(
    ("name", "message"),
    [("w", "its weight has"), ("w_s", "its scales"), ("w_z", "its zero_points")],
)
def test_operands_of_the_wrong_size_are_named(name, message):
    weights, node = n_bits("w", 256, 64, zeros="packed")
    weights[name] = weights[name][1:]
    model = onnx_model(f"(float[M,256] x) => (y) {{ y = {node('x')} }}", weights)
    assert message in atc(f"--model={save(model)}", "--output=model", status=255)


def test_a_product_in_a_branch_shares_the_weights_and_passes_verification():
    weights, node = n_bits("w", 512, 256)
    text = f"""(float[M,512] x, bool first) => (y) {{
        y = If(first) <
            then_branch = one () => (a) {{ a = {node("x", level=4)} }},
            else_branch = other () => (c) {{ b = {node("x")} c = Relu(b) }}>
    }}"""
    model = onnx_model(text, weights)
    model.opset_import.add(domain="com.microsoft", version=1)
    compiled = compile_model(model, "--verify")
    assert_small()
    for first in (True, False):
        feeds = {"x": random(2, 512), "first": np.array(first)}
        assert_outputs(compiled.run(feeds), onnxruntime_outputs(model, feeds), atol=2e-3)
