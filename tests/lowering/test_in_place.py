"""A trip of a Loop costs what it touches, and updating in place changes no value."""

import itertools
import json
import math
import re
from pathlib import Path
from random import Random

import numpy as np
import pytest
from lowering.checking import build
from support.models import onnx_model, random
from support.programs import omrun

CONSTANTS = {
    "go": np.array(True),
    "two": np.int64(2),
    "four": np.int64(4),
    "first": np.int64([0]),
    "but_last": np.int64([-1]),
    "tuple": np.int64([1, 1]),
    "row_shape": np.int64([1, 4]),
    "flat": np.int64([-1]),
    "matrix": np.int64([-1, 4]),
}


def branch(result, then, otherwise):
    return f"""{result} = If(even) <then_branch = a () => (t) {{ {then} }},
                                    else_branch = b () => (e) {{ {otherwise} }}>"""


def inner_loop(result, body):
    return f"""{result} = Loop(two, go, v) <body = inner (int64 j, bool k, z) => (k2, z2)
                                            {{ k2 = Identity(k) {body} }}>"""


# Each makes w of the carried v. `new` is computed from `old`, which is a row of v.
TRIPS = {
    "unchanged": "w = Identity(v)",
    "scatter_nd": "w = ScatterND(v, at, new)",
    "scatter_elements": "ats = Expand(at, row_shape) w = ScatterElements(v, ats, new)",
    "a_row_of_itself": 'w = ScatterND<reduction="add">(v, at, old)',
    "twice": 's = ScatterND(v, at, new) w = ScatterND<reduction="mul">(s, at, new)',
    "read_afterwards": "w = ScatterND(v, at, new) late = Gather(v, at) u = Neg(late)",
    "reshaped": """f = Reshape(v, flat) one = ReduceSum(new) ones = Reshape(one, flat)
                   s = ScatterND(f, at, ones) w = Reshape(s, matrix)""",
    "appended": "w = Concat<axis=0>(v, new)",
    "through_if": branch("w", "t = Identity(v)", "e = Identity(v)"),
    "scatter_in_if": branch("w", "t = ScatterND(v, at, new)", "e = Identity(v)"),
    "appended_in_if": branch("w", "t = Identity(v)", "e = Concat<axis=0>(v, new)"),
    "captured_through_if": branch("p", "t = Identity(x)", "e = Identity(x)")
    + " u = Gather(p, at) w = Identity(v)",
    "through_loop": inner_loop("w", "z2 = Identity(z)"),
    "scatter_in_loop": inner_loop("w", 'z2 = ScatterND<reduction="add">(z, at, new)'),
}


def elements_copied(feeds):
    np.savez("inputs.npz", **feeds)
    omrun("model.om", "--device=cpu", "--inputs=inputs.npz", "--trace=trace.json")
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    copies = [event for event in events if event["name"] == "Copy"]
    assert copies
    shapes = " ".join(event["args"]["shapes"].split("->")[1] for event in copies)
    return sum(math.prod(json.loads(shape)) for shape in re.findall(r"\[.*?\]", shapes))


@pytest.mark.parametrize("trip", TRIPS.values(), ids=TRIPS)
def test_a_trip_does_not_copy_what_it_carries(trip):
    model = onnx_model(
        f"""(int64 n, float[T,4] x) => (y, rows) {{
          y, rows = Loop(n, go, x) <body = b (int64 i, bool c, v) => (d, w, u) {{
            d = Identity(c) rest = Mod(i, two) odd = Cast<to=9>(rest) even = Not(odd)
            at = Reshape(i, tuple) row = Gather(v, i) old = Reshape(row, row_shape) new = Tanh(old)
            {trip} {"" if " u = " in trip else "u = Identity(old)"}
          }}>
        }}""",
        CONSTANTS,
    )
    x = random(500, 4)
    build(model, *({"n": np.array(n), "x": x} for n in (1, 2, 30)))
    assert elements_copied({"n": np.array(30), "x": x}) < 3 * x.size


def test_a_chain_of_scatters_copies_its_data_once():
    steps = " ".join(f'v{i + 1} = ScatterND<reduction="add">(v{i}, at, u)' for i in range(20))
    model = onnx_model(f"(float[T,4] v0, int64[1,1] at, float[1,4] u) => (v20) {{ {steps} }}")
    feeds = {"v0": random(50, 4), "at": np.int64([[7]]), "u": random(1, 4)}
    build(model, feeds)
    assert elements_copied(feeds) <= 2 * feeds["v0"].size


class RandomBody:
    """Reads, updates and passes on tables of four or more rows, in any order and nesting."""

    def __init__(self, seed):
        self.choose = Random(seed).choice
        self.numbers = itertools.count()

    def block(self, tables, rows, trip, depth):
        """Returns its text, and two tables and a row as its results."""
        tables, rows, lines = list(tables), list(rows), []
        for _ in range(self.choose([1, 2, 4, 6])):
            lines.append(self.statement(tables, rows, trip, depth))
        results = [f"r{next(self.numbers)}" for _ in range(3)]
        for result, among in zip(results, [tables[-3:], tables[-3:], rows], strict=True):
            lines.append(f"{result} = Identity({self.choose(among)})")
        return " ".join(lines), ", ".join(results)

    def statement(self, tables, rows, trip, depth):
        n = f"n{next(self.numbers)}"
        table, other, row = self.choose(tables[-3:]), self.choose(tables), self.choose(rows)
        index = f"{n}i = Mod({trip}, four) {n}at = Reshape({n}i, tuple)"
        kinds = ["view", "sum", "scatter", "scatter", "append", "replace_last", "negate"]
        kind = self.choose(kinds + ["if", "if", "loop"] * (depth > 0))
        if kind == "if":
            then, otherwise = (self.block(tables, rows, trip, depth - 1) for _ in range(2))
            text = f"""{n}m = Mod({trip}, two) {n}c = Cast<to=9>({n}m) {n}, {n}b, {n}r = If({n}c)
              <then_branch = t () => ({then[1]}) {{ {then[0]} }},
               else_branch = e () => ({otherwise[1]}) {{ {otherwise[0]} }}>"""
        elif kind == "loop":
            body, results = self.block([*tables, f"{n}p", f"{n}q"], rows, f"{n}j", depth - 1)
            text = f"""{n}m = Mod({trip}, four)
              {n}, {n}b, {n}r = Loop({n}m, go, {table}, {other}, {row})
              <body = l (int64 {n}j, bool {n}c, {n}p, {n}q, {n}s) => ({n}d, {results})
               {{ {n}d = Identity({n}c) {body} }}>"""
        else:
            text = {
                "view": f"{index} {n}g = Gather({table}, {n}i) {n} = Reshape({n}g, row_shape)",
                "sum": f"{n} = ReduceMean({table}, first)",
                "scatter": f'{index} {n} = ScatterND<reduction="add">({table}, {n}at, {row})',
                "append": f"{n} = Concat<axis=0>({table}, {row})",
                "replace_last": f"{n}s = Slice({table}, first, but_last) "
                f"{n} = Concat<axis=0>({n}s, {row})",
                "negate": f"{n} = Neg({table})",
            }[kind]
        (rows if kind in ("view", "sum") else tables).append(n)
        if kind in ("if", "loop"):
            tables.append(f"{n}b")
            rows.append(f"{n}r")
        return text


def check_random_loop(seed):
    body, results = RandomBody(seed).block(["x", "p", "q"], ["row"], "i", 2)
    model = onnx_model(
        f"""(int64 n, float[T,4] x, float[1,4] row) => (y, z, rows) {{
          minus = Neg(x)
          y, z, rows = Loop(n, go, x, minus) <body = b (int64 i, bool c, p, q) => (d, {results})
                                              {{ d = Identity(c) {body} }}>
        }}""",
        CONSTANTS,
    )
    runs = ({"n": np.array(n), "x": random(t, 4), "row": random(1, 4)} for n, t in [(7, 5), (2, 9)])
    build(model, *runs, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("seed", range(25))
def test_random_loops_agree_with_onnxruntime(seed):
    check_random_loop(seed)
