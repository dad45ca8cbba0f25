"""Tiny models that take back their own outputs, spelled as their exporters spell them."""

import numpy as np

from support.models import onnx_model, random

STATE = "--state=past_key_values.*:present.*"
FORMS = ["concat", "group_query", "attention"]
HEADS, GROUPS, SIZE, WIDTH, POSITIONS = 4, 2, 16, 32, 512
TYPES = {np.float32: "float", np.float16: "float16"}

INTEGERS = {
    "query_heads": [0, 0, HEADS, SIZE],
    "key_heads": [0, 0, GROUPS, SIZE],
    "joined": [0, 0, HEADS * SIZE],
    "repeats": [1, 1, HEADS // GROUPS, 1, 1],
    "repeated": [0, HEADS, -1, SIZE],
    "axis1": [1],
    "axis2": [2],
    "axes12": [1, 2],
    "one": 1,
}

# A query sees the keys up to its own that are not padding. One that is padding sees its own.
MASK = """
    ids_shape = Shape(input_ids)  count = Gather(ids_shape, one)
    mask_shape = Shape(attention_mask)  total = Gather(mask_shape, one)
    before = Sub(total, count)  zero = Sub(one, one)
    keys = Range(zero, total, one)  rows = Range(before, total, one)
    queries = Unsqueeze(rows, axis1)
    causal = LessOrEqual(keys, queries)  own = Equal(keys, queries)
    real = Cast<to = 9>(attention_mask)  real4 = Unsqueeze(real, axes12)
    visible = And(real4, causal)  seen = Or(visible, own)
    bias = Where(seen, nothing, lowest)
"""
LENGTHS = """
    sums = ReduceSum<keepdims = 0>(attention_mask, axis1)  last = Sub(sums, one)
    seqlens_k = Cast<to = 6>(last)
    mask_shape = Shape(attention_mask)  total64 = Gather(mask_shape, one)
    total = Cast<to = 6>(total64)
"""
ATTENTION = {
    "concat": """
        q4_# = Reshape(q#, query_heads)  qh# = Transpose<perm = [0, 2, 1, 3]>(q4_#)
        k4_# = Reshape(k#, key_heads)  kh# = Transpose<perm = [0, 2, 1, 3]>(k4_#)
        v4_# = Reshape(v#, key_heads)  vh# = Transpose<perm = [0, 2, 1, 3]>(v4_#)
        "present.#.key" = Concat<axis = -2>("past_key_values.#.key", kh#)
        "present.#.value" = Concat<axis = -2>("past_key_values.#.value", vh#)
        k5_# = Unsqueeze("present.#.key", axis2)  ke# = Expand(k5_#, repeats)
        v5_# = Unsqueeze("present.#.value", axis2)  ve# = Expand(v5_#, repeats)
        kr# = Reshape(ke#, repeated)  vr# = Reshape(ve#, repeated)
        kt# = Transpose<perm = [0, 1, 3, 2]>(kr#)
        s# = MatMul(qh#, kt#)  scaled# = Mul(s#, scale)  masked# = Add(scaled#, bias)
        p# = Softmax(masked#)  mixed# = MatMul(p#, vr#)
        by_token# = Transpose<perm = [0, 2, 1, 3]>(mixed#)  a# = Reshape(by_token#, joined)
    """,
    "group_query": f"""
        a#, "present.#.key", "present.#.value" = com.microsoft.GroupQueryAttention<
            num_heads = {HEADS}, kv_num_heads = {GROUPS}, do_rotary = 1
        >(q#, k#, v#, "past_key_values.#.key", "past_key_values.#.value",
          seqlens_k, total, cos, sin)
    """,
    "attention": f"""
        a#, "present.#.key", "present.#.value" = Attention<
            q_num_heads = {HEADS}, kv_num_heads = {GROUPS}
        >(q#, k#, v#, bias, "past_key_values.#.key", "past_key_values.#.value")
    """,
}


def decoder(form, vocabulary=50, layers=2, dtype=np.float32):
    """A causal language model. GroupQueryAttention pads on the right, and the others anywhere."""
    angles = np.arange(POSITIONS)[:, None] * 0.5 ** np.arange(SIZE // 2)
    weights = {
        "words": random(vocabulary, WIDTH),
        "places": random(POSITIONS, WIDTH),
        "head": random(WIDTH, vocabulary, seed=1) / 4,
        "cos": np.cos(angles),
        "sin": np.sin(angles),
        "scale": SIZE**-0.5,
        "nothing": 0,
        "lowest": np.finfo(dtype).min,
    }
    inputs = ["int64[batch, tokens] input_ids", "int64[batch, total] attention_mask"]
    outputs = ["logits"]
    size = "kv_cache_dim" if form == "group_query" else SIZE
    if form == "group_query":
        body = LENGTHS + "x0 = Gather(words, input_ids)"
    else:
        inputs.append("int64[batch, tokens] position_ids")
        body = (
            MASK + "w = Gather(words, input_ids) at = Gather(places, position_ids) x0 = Add(w, at)"
        )
    for layer in range(layers):
        sizes = {"q": HEADS * SIZE, "k": GROUPS * SIZE, "v": GROUPS * SIZE}
        for seed, (name, columns) in enumerate(sizes.items()):
            weights[f"w{name}{layer}"] = random(WIDTH, columns, seed=3 * layer + seed) / 6
            body += f" {name}{layer} = MatMul(x{layer}, w{name}{layer})"
        weights[f"wo{layer}"] = random(HEADS * SIZE, WIDTH, seed=layer) / 4
        body += ATTENTION[form].replace("#", str(layer))
        body += f"o{layer} = MatMul(a{layer}, wo{layer}) x{layer + 1} = Add(x{layer}, o{layer})"
        for part in (f"{layer}.key", f"{layer}.value"):
            inputs.append(f'{TYPES[dtype]}[batch, {GROUPS}, past, {size}] "past_key_values.{part}"')
            outputs.append(f'"present.{part}"')
    body += f" logits = MatMul(x{layers}, head)"
    text = f"({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {body} }}"
    constants = {name: np.asarray(array, dtype) for name, array in weights.items()}
    return onnx_model(text, constants | INTEGERS, opset=23)


def merged_decoder():
    """A decoder that also attends to an encoder's output, with a branch for its first run."""

    def branch(name, cached):
        own = "Concat<axis = 2>(past_own, x4)" if cached else "Identity(x4)"
        cross = "past_cross" if cached else "cross"
        first = "e = MatMul(encoded, w)  cross = Unsqueeze(e, axis1)"
        empty = f"cross = Constant<value = float[0, 1, 1, {SIZE}] {{}}>()"
        return f"""{name} () => (y, own, cross) {{
            x = Gather(words, input_ids)  x4 = Unsqueeze(x, axis1)
            own = {own}  {empty if cached else first}
            a = Attention(x4, own, own)  y = Attention(a, {cross}, {cross})
        }}"""

    text = f"""(int64[batch, tokens] input_ids, float[batch, frames, {SIZE}] encoded,
        float[batch, 1, past, {SIZE}] past_own, float[batch, 1, frames_out, {SIZE}] past_cross,
        bool[1] use_cache_branch) => (logits, present_own, present_cross) {{
        logits, present_own, present_cross = If<
            then_branch = {branch("later", True)}, else_branch = {branch("first", False)}
        >(use_cache_branch)
    }}"""
    weights = {"words": random(50, SIZE), "w": random(SIZE, SIZE) / 4, "axis1": [1]}
    return onnx_model(text, weights, opset=23)


def streaming():
    """A causal convolution and a GRU, which carry tensors of fixed sizes from chunk to chunk."""
    text = """(int64[N, T] input_ids, float[N, 8, 2] past_frames, float[1, ?, 6] past_hidden)
        => (y, present_frames, present_hidden) {
        x = Gather(words, input_ids)  chunk = Transpose<perm = [0, 2, 1]>(x)
        frames = Concat<axis = 2>(past_frames, chunk)
        present_frames = Slice(frames, last_two, end, axis2)
        filtered = Conv(frames, filter)  steps = Transpose<perm = [2, 0, 1]>(filtered)
        y, present_hidden = GRU<hidden_size = 6>(steps, w, r, "", "", past_hidden)
    }"""
    weights = {"words": random(50, 8), "filter": random(8, 8, 3) / 5, "w": random(1, 18, 8) / 3}
    integers = {"last_two": [-2], "end": [2**62], "axis2": [2]}
    return onnx_model(text, weights | integers | {"r": random(1, 18, 6) / 3})


def with_late_check(model):
    """Adds an input `index`, which unless it is 0 fails the run once its first output is there."""
    late = onnx_model(f"""(int64[1] index) => (ok) {{
        peak = ReduceMax<keepdims = 0>({model.graph.output[0].name})
        is_nan = IsNaN(peak)  naught = Cast<to = 7>(is_nan)
        place = Add(index, naught)  ok = Gather(index, place)
    }}""")
    model.graph.node.extend(late.graph.node)
    model.graph.input.extend(late.graph.input)
    model.graph.output.extend(late.graph.output)
    return model
