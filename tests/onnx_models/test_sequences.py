"""Sequences and optionals whose lengths and positions are known only at run time."""

import numpy as np
import onnx
import pytest
from support.models import (
    assert_outputs,
    compile_model,
    onnx_model,
    onnxruntime_outputs,
    random,
    save,
)
from support.programs import atc

CONSTANTS = {
    "yes": np.True_,
    "zero": np.int64(0),
    "one": np.int64(1),
    "two": np.int64(2),
    "three": np.int64(3),
    "last": np.int64(-1),
    "front": np.int64([0]),
}
X = random(4, 3)


def model_of(text):
    return onnx_model(text, CONSTANTS)


def loop(body, start="empty", result="all", trips="n"):
    """`body` makes `next` of `list`, on trip `i`."""
    return f"""{result} = Loop({trips}, yes, {start})
        <body = trip (int64 i, bool go, seq(float[]) list) => (bool again, seq(float[]) next)
        {{ again = Identity(go) {body} }}>"""


def with_list(*lines):
    return model_of(
        f"(float[N,3] x, int64 n) => (y) {{ empty = SequenceEmpty() {' '.join(lines)} }}"
    )


def agree(model, runs, *flags):
    compiled = compile_model(model, *flags)
    for feeds in runs:
        feeds = {name: np.asarray(value) for name, value in feeds.items()}
        assert_outputs(compiled.run(feeds), onnxruntime_outputs(model, feeds))


SCALED = "k = Cast<to=1>(i) item = Mul(x, k)"
# Its length goes round with the trip, and is sometimes 0.
RAGGED = f"""{SCALED} count = Mod(i, three) end = Unsqueeze(count, front)
    piece = Slice(item, front, end, front)"""
STACK = "y = ConcatFromSequence<axis=0, new_axis=1>(all)"
JOIN = "y = ConcatFromSequence<axis=0>(all)"
TRIPS = [{"x": X, "n": 5}, {"x": X[:2], "n": 1}, {"x": X, "n": 40}]
ONE = "start = SequenceConstruct(x)"

LISTS = {
    "append, then stack": (loop(f"{SCALED} next = SequenceInsert(list, item)"), STACK),
    "stack last": (
        loop(f"{SCALED} next = SequenceInsert(list, item)"),
        "y = ConcatFromSequence<axis=-1, new_axis=1>(all)",
    ),
    "join columns": (
        loop(f"{SCALED} next = SequenceInsert(list, item)"),
        "y = ConcatFromSequence<axis=1>(all)",
    ),
    "ragged rows": (loop(f"{RAGGED} next = SequenceInsert(list, piece)"), JOIN),
    "ragged columns": (
        loop(f"{RAGGED} turned = Transpose(piece) next = SequenceInsert(list, turned)"),
        "y = ConcatFromSequence<axis=1>(all)",
    ),
    "scalars": (loop("k = Cast<to=1>(i) next = SequenceInsert(list, k)"), STACK),
    "prepend": (loop(f"{RAGGED} next = SequenceInsert(list, piece, zero)"), JOIN),
    "insert in the middle": (
        loop(f"{RAGGED} at = Div(i, two) next = SequenceInsert(list, piece, at)"),
        JOIN,
    ),
    "read the last": (
        ONE,
        loop(
            "old = SequenceAt(list, last) new = Sin(old) next = SequenceInsert(list, new)", "start"
        ),
        STACK,
    ),
    "read the last, if there is one": (
        loop("""later = Greater(i, zero)
            old = If(later) <then_branch = a () => (t) { t = SequenceAt(list, last) },
                             else_branch = b () => (e) { e = Identity(x) }>
            new = Sin(old) next = SequenceInsert(list, new)"""),
        STACK,
    ),
    "read all earlier ones": (
        loop("""sum = Loop(i, yes, x) <body = inner (int64 j, bool on, float[?,3] so_far)
                => (more, t) { more = Identity(on) old = SequenceAt(list, j) t = Add(so_far, old) }>
            new = Sin(sum) next = SequenceInsert(list, new)"""),
        STACK,
    ),
    "stack all earlier ones": (
        loop("""sums = Loop(i, yes) <body = inner (int64 j, bool on) => (more, float t)
                { more = Identity(on) old = SequenceAt(list, j) t = ReduceMean<keepdims=0>(old) }>
            sum = ReduceSum<keepdims=0>(sums) shift = Cos(sum) new = Add(x, shift)
            next = SequenceInsert(list, new)"""),
        STACK,
    ),
    "append on some trips": (
        loop(f"""{SCALED} rest = Mod(i, two) even = Equal(rest, zero)
            next = If(even) <then_branch = a () => (t) {{ t = SequenceInsert(list, item) }},
                             else_branch = b () => (e) {{ e = Identity(list) }}>"""),
        STACK,
    ),
    "append in an inner loop": (
        ONE,
        loop(
            """next = Loop(i, yes, list) <body = inner (int64 j, bool on, seq(float[]) l)
            => (more, t) { more = Identity(on) k = Cast<to=1>(j) item = Mul(x, k)
                           t = SequenceInsert(l, item) }>""",
            "start",
        ),
        STACK,
    ),
    "a queue": (
        "twice = Concat<axis=0>(x, x) start = SplitToSequence(twice)",
        loop(
            f"{RAGGED} more = SequenceInsert(list, piece) next = SequenceErase(more, zero)", "start"
        ),
        JOIN,
    ),
    "a stack": (
        loop(f"""{RAGGED} a = SequenceInsert(list, piece) b = SequenceInsert(a, x)
            next = SequenceErase(b)"""),
        JOIN,
    ),
    "assign": (
        "start = SequenceConstruct(x, x, x)",
        loop(
            f"""{RAGGED} half = Div(i, two) at = Mod(half, three)
            less = SequenceErase(list, at) next = SequenceInsert(less, piece, at)""",
            "start",
        ),
        JOIN,
    ),
    "erase and insert from the end": (
        "start = SequenceConstruct(x, x, x)",
        loop(
            f"""{RAGGED} odd = Mod(i, two) at = Sub(last, odd)
            less = SequenceErase(list, at) next = SequenceInsert(less, piece, at)""",
            "start",
        ),
        JOIN,
    ),
    "a fixed list of two ranks": (
        "total = ReduceSum<keepdims=0>(x) start = SequenceConstruct(x, total)",
        loop(
            """a = SequenceAt(list, zero) b = SequenceAt(list, one) c = Add(a, b) d = Sin(b)
            next = SequenceConstruct(c, d)""",
            "start",
        ),
        "y = SequenceAt(all, zero)",
    ),
    "the old list stays as it was": (
        loop(f"{SCALED} next = SequenceInsert(list, item)", result="old"),
        "a = SequenceInsert(old, x, zero) b = SequenceErase(old) c = SequenceInsert(b, x)",
        "p = ConcatFromSequence<axis=0>(a) q = ConcatFromSequence<axis=0>(c)",
        "r = ConcatFromSequence<axis=0>(old) y = Concat<axis=0>(p, q, r)",
    ),
    "length": (loop("next = SequenceInsert(list, x, zero)"), "y = SequenceLength(all)"),
    "map": (
        loop(f"{RAGGED} next = SequenceInsert(list, piece)", result="parts"),
        """all = SequenceMap(parts, parts, x)
            <body = each (float[?,3] a, float[?,3] b, float[?,3] c)
            => (float[?,3] t) { product = Mul(a, b) t = Concat<axis=0>(product, c) }>""",
        JOIN,
    ),
    "unbind an open axis": ("rows = SplitToSequence<keepdims=0>(x) y = SequenceAt(rows, last)",),
    "split, then append": (
        "start = SplitToSequence(x, three)",
        loop(f"{SCALED} next = SequenceInsert(list, item)", "start"),
        JOIN,
    ),
    "read a split by the counter": (
        "columns = SplitToSequence<axis=1, keepdims=0>(x)",
        loop("at = Mod(i, three) c = SequenceAt(columns, at) next = SequenceInsert(list, c)"),
        STACK,
    ),
    "read a list by the counter": (
        "twice = Concat<axis=0>(x, x) pair = SequenceConstruct(x, twice)",
        loop("at = Mod(i, two) c = SequenceAt(pair, at) next = SequenceInsert(list, c)"),
        JOIN,
    ),
}


@pytest.mark.parametrize("name", LISTS)
def test_lists_in_loops(name):
    agree(with_list(*LISTS[name]), TRIPS)


@pytest.mark.parametrize(
    "name", ["ragged columns", "read the last, if there is one", "assign", "map"]
)
def test_lists_are_exported(name):
    model = with_list(*LISTS[name])
    compile_model(model, "--export_onnx=exported.onnx")
    feeds = {"x": X, "n": np.array(20)}
    assert_outputs(onnxruntime_outputs("exported.onnx", feeds), onnxruntime_outputs(model, feeds))


def test_a_map_need_not_declare_its_types():
    model = model_of("""(float[N,3] x) => (y) {
        rows = SplitToSequence<keepdims=0>(x)
        all = SequenceMap(rows) <body = each (row) => (t) { t = ArgMax<keepdims=0>(row) }>
        y = ConcatFromSequence<axis=0, new_axis=1>(all) }""")
    assert_outputs(compile_model(model).run({"x": X}), [X.argmax(1)])


@pytest.mark.parametrize("rows", ["4", "N"])
def test_unbind_as_pytorch_writes_it_drops_the_axis(rows):
    model = model_of(f"""(float[{rows},3] x, int64 at) => (a, b) {{
        rows = SplitToSequence<keepdims=0>(x, one)
        a = SequenceAt(rows, two) b = SequenceAt(rows, at) }}""")
    assert_outputs(compile_model(model).run({"x": X, "at": np.array(1)}), [X[2], X[1]])


@pytest.mark.parametrize("guarded", [False, True])
def test_the_rank_of_the_elements_may_depend_on_a_size(guarded):
    append = f"{SCALED} small = Squeeze(item) t = SequenceInsert(list, small)"
    choice = f"""later = Less(zero, i)
        next = If(later) <then_branch = a () => (t) {{ {append} }},
                         else_branch = b () => (e) {{ e = Identity(list) }}>"""
    compiled = compile_model(
        with_list(loop(choice if guarded else f"{append} next = Identity(t)"), STACK)
    )
    for x in (X, X[:1]):
        expected = np.stack([x.squeeze() * k for k in range(guarded, 3)])
        assert_outputs(compiled.run({"x": x, "n": np.array(3)}), [expected])


def test_a_list_whose_rank_depends_on_a_size_is_exported():
    model = with_list(loop("small = Squeeze(x) next = SequenceInsert(list, small)"), STACK)
    compile_model(model, "--export_onnx=exported.onnx")
    for x in (X, X[:1]):
        outputs = onnxruntime_outputs("exported.onnx", {"x": x, "n": np.array(2)})
        assert_outputs(outputs, [np.stack([x.squeeze()] * 2)])


def test_a_long_split_is_joined_again():
    model = model_of("""(float[70000,2] x) => (y) {
        all = SplitToSequence(x) y = ConcatFromSequence<axis=1>(all) }""")
    x = random(70000, 2)
    assert_outputs(compile_model(model).run({"x": x}), [x.reshape(1, -1)])


def test_sizes_of_parts_may_be_an_input():
    model = model_of("""(float[N,3] x, int64[K] sizes, int64 at) => (y, count) {
        parts = SplitToSequence(x, sizes)
        y = SequenceAt(parts, at) count = SequenceLength(parts) }""")
    runs = [([1, 0, 3], 2), ([1, 0, 3], 1), ([4], -1), ([2, 2], 0)]
    agree(model, [{"x": X, "sizes": sizes, "at": at} for sizes, at in runs])
    with pytest.raises(Exception, match="negative size"):
        compile_model(model).run({"x": X, "sizes": np.array([-1, 3, 2]), "at": np.array(2)})


FLAGS = [{"flag": True, "x": X}, {"flag": False, "x": X}]


def test_a_branch_appends():
    model = model_of("""(bool flag, float[N,3] x) => (y) {
        list = SequenceConstruct(x)
        all = If(flag) <then_branch = a () => (t) { item = Neg(x) t = SequenceInsert(list, item) },
                        else_branch = b () => (e) { e = Identity(list) }>
        y = ConcatFromSequence<axis=0>(all) }""")
    agree(model, FLAGS)


@pytest.mark.parametrize(
    ("kind", "content", "read"),
    [
        ("float[?,3]", "Identity(x)", "Neg(inner)"),
        ("seq(float[?,3])", "SequenceConstruct(x, x)", "ConcatFromSequence<axis=0>(inner)"),
    ],
)
def test_a_branch_returns_an_optional(kind, content, read):
    model = model_of(f"""(bool flag, float[N,3] x) => (y) {{
        maybe = If(flag) <
          then_branch = a () => (optional({kind}) full) {{ it = {content} full = Optional(it) }},
          else_branch = b () => (optional({kind}) void) {{ void = Optional<type={kind}>() }}>
        present = OptionalHasElement(maybe)
        y = If(present) <
          then_branch = c () => (t) {{ inner = OptionalGetElement(maybe) t = {read} }},
          else_branch = d () => (e) {{ e = Identity(x) }}> }}""")
    agree(model, FLAGS)


def test_a_loop_fills_an_optional():
    model = model_of("""(float[N,3] x, int64 n) => (y) {
        none = Optional<type=float[?,3]>()
        state = Loop(n, yes, none) <body = trip (int64 i, bool go, optional(float[?,3]) old)
          => (bool again, optional(float[?,3]) new) {
            again = Identity(go)
            present = OptionalHasElement(old)
            next = If(present) <
              then_branch = a () => (t) { inner = OptionalGetElement(old) t = Add(inner, x) },
              else_branch = b () => (e) { e = Neg(x) }>
            new = Optional(next) }>
        y = OptionalGetElement(state) }""")
    compiled = compile_model(model)
    for trips in (1, 4):
        assert_outputs(compiled.run({"x": X, "n": np.array(trips)}), [X * (trips - 2)])
    with pytest.raises(Exception, match="its optional input is empty"):
        compiled.run({"x": X, "n": np.array(0)})


APPEND = loop(f"{RAGGED} next = SequenceInsert(list, piece)")


@pytest.mark.parametrize(
    ("ending", "trips", "message"),
    [
        ("y = SequenceAt(all, three)", 3, "a sequence of 3 has no position 3"),
        ("y = SequenceAt(all, last)", 0, "its sequence is empty"),
        ("less = SequenceErase(all) y = SequenceLength(less)", 0, "its sequence is empty"),
        (JOIN, 0, "its sequence is empty"),
        (STACK, 3, "its elements have the sizes 0 and 2 on axis 0"),
        (
            """pair = SequenceConstruct(x, x)
            sums = SequenceMap(pair, all) <body = each (a, b) => (float[?,3] t) { t = Neg(a) }>
            y = SequenceAt(sums, zero)""",
            3,
            "its sequences differ in length",
        ),
    ],
)
def test_a_run_that_misuses_a_sequence_fails(ending, trips, message):
    with pytest.raises(Exception, match=message):
        compile_model(with_list(APPEND, ending)).run({"x": X, "n": np.array(trips)})


def test_two_ranks_at_an_open_position_are_refused():
    model = with_list(
        "s = ReduceSum<keepdims=0>(x) all = SequenceConstruct(x, s) y = SequenceAt(all, n)"
    )
    assert "differ in rank" in str(atc(f"--model={save(model)}", "--output=model", status=255))


def test_a_queue_gives_its_memory_back():
    from ge.rt2 import Model

    start = "twice = Concat<axis=0>(x, x) size = Shape(x) n_rows = Gather(size, zero)"
    start += " start = SplitToSequence(twice, n_rows)"
    body = f"{SCALED} more = SequenceInsert(list, item) next = SequenceErase(more, zero)"
    compile_model(with_list(start, loop(body, "start"), STACK))
    x = random(1000, 3)
    outputs = Model("model.om", memory_limit=1 << 20).run({"x": x, "n": np.array(1000)})
    assert_outputs(outputs, [np.stack([x * 998, x * 999])])


def test_a_short_loop_over_a_list_leaves_a_plain_graph():
    model = model_of(f"""(float[3,4] x) => (y) {{
        rows = SplitToSequence<keepdims=0>(x) empty = SequenceEmpty() count = SequenceLength(rows)
        {loop("r = SequenceAt(rows, i) t = Tanh(r) next = SequenceInsert(list, t)", trips="count")}
        {STACK} }}""")
    agree(model, [{"x": X.T.copy()}], "--export_onnx=exported.onnx")
    types = [node.op_type for node in onnx.load("exported.onnx").graph.node]
    assert types.count("Tanh") == 3
    assert "Loop" not in types
