"""Times traced NumPy bodies beside NumPy itself on one thread, and shape programs.

.venv/bin/python tests/bench/custom_ops.py
"""

import math
import tempfile
import timeit
from pathlib import Path
from statistics import median

import numpy as np
from ge.custom_op import register_op, register_op_body
from ge.graph import Graph
from ge.offline_compile import build_initialize, build_model, save_model
from ge.rt2 import Model
from ge.runtime import TensorDesc

SIZES = (64, 4096, 2**18, 2**22)
CHAIN = 200
ROUNDS = 7
TURN_SECONDS = 0.02


def soft_clip(x):
    return 3 * np.tanh(x / 3)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def same_shape(x: TensorDesc) -> TensorDesc:
    return x


@register_op(op_type="DropBlock")
def drop_block_meta(x: TensorDesc, *, block: int) -> TensorDesc:
    rows, columns = x.shape.origin_shape.dims
    if rows == 0:
        raise ValueError("there is no block to drop")
    if rows > block:
        rows = (math.ceil(rows / block) - 1) * block
    return TensorDesc([rows, columns], x.data_type)


@register_op_body(op_type="DropBlock")
def drop_block(x, *, block):
    return x[: max((len(x) - 1) // block, 1) * block]


def compiled(text):
    with tempfile.TemporaryDirectory() as folder:
        om = build_model(Graph.from_text(text), {"export_compile_stat": "0"})
        save_model(Path(folder, "model"), om)
        return Model(Path(folder, "model.om"), threads=1)


def race(*calls):
    """The median microseconds of each, from alternating turns."""
    counts = [max(1, int(TURN_SECONDS / min(timeit.repeat(call, number=1)))) for call in calls]
    pairs = list(zip(calls, counts, strict=True))
    turns = [[timeit.timeit(call, number=n) / n for call, n in pairs] for _ in range(ROUNDS)]
    return [1e6 * median(times) for times in zip(*turns, strict=True)]


def time_body(body, model, size):
    x = np.random.default_rng(0).standard_normal(size, np.float32)
    feeds = {"x": x}
    np.testing.assert_allclose(model.run(feeds)[0], body(x), rtol=1e-4, atol=1e-5)
    ours, numpy = race(lambda: model.run(feeds), lambda: body(x))
    print(f"| {body.__name__} | {size} | {ours:.2f} | {numpy:.2f} | {numpy / ours:.1f} |")


def time_shape_program():
    """The ops are views, so all that a longer chain adds to a run is its sizes and checks.

    Two shapes alternate, since a repeated one is not computed again.
    """

    def chain(length):
        nodes = " ".join(f"x{i + 1} = DropBlock(x{i}, block={2 + i % 5})" for i in range(length))
        model = compiled(f"graph g(x0: float32[N,0]) {{ {nodes} return x{length} }}")
        first, second = ({"x0": np.empty((rows, 0), np.float32)} for rows in (5000, 6001))
        return lambda: (model.run(first), model.run(second))

    long, short = race(chain(CHAIN + 1), chain(1))
    print(f"\nA shape program takes {(long - short) / 2 / CHAIN:.3f} µs for each op.")


def main():
    build_initialize()
    print("| Body | Elements | omkit (µs) | NumPy (µs) | Times as fast |\n|---|--:|--:|--:|--:|")
    for body in (soft_clip, gelu):
        register_op(op_type=body.__name__)(same_shape)
        register_op_body(op_type=body.__name__)(body)
        model = compiled(f"graph g(x: float32[N]) {{ y = {body.__name__}(x) return y }}")
        for size in SIZES:
            time_body(body, model, size)
    time_shape_program()


if __name__ == "__main__":
    main()
