"""Ranks that depend on a size, and operands whose length the op settles."""

import itertools
from pathlib import Path

import numpy as np
import pytest
from ge.rt2 import Error
from lowering.checking import build
from support.models import (
    assert_outputs,
    compile_model,
    onnx_model,
    onnxruntime_outputs,
    random,
)

ONE = "<bool yes = {1}, int64[1] one = {1}, int64[1] flat = {-1}, float zero = {0}>"


def torch_squeeze(x, y):
    """What PyTorch writes for squeeze(1) of an open size."""
    return f"""
      {y}_size = Shape<start=1, end=2>({x})
      {y}_single = Equal({y}_size, one)
      {y} = If({y}_single) <
        then_branch = drop () => ({y}_less) {{ {y}_less = Squeeze({x}, one) }},
        else_branch = keep () => ({y}_same) {{ {y}_same = Identity({x}) }}>
    """


def squeeze_all(x, y):
    return f" {y} = Squeeze({x}) "


def each(count, text, between=", "):
    return between.join(map(text, range(count)))


def trips(count):
    return {"trips": np.array(count, np.int64)}


def test_a_squeeze_with_no_axes_drops_every_size_that_is_1():
    model = onnx_model("""(float[A,B,1,4,C] x) => (y, shape, rank) {
      y = Squeeze(x)  shape = Shape(y)  rank = Size(shape)
    }""")
    sizes = itertools.product((1, 2), (0, 1, 3), (1, 5))
    build(model, *({"x": random(a, b, 1, 4, c)} for a, b, c in sizes))


@pytest.mark.parametrize("product", ["MatMul", "Gemm"])
def test_a_classifier_that_squeezes_its_batch_of_one(product):
    text = f"""(float[N,5,3,3] x) => (y) {{
      pooled = GlobalAveragePool(x)  features = Squeeze(pooled)
      scores = {product}(features, w)  y = Softmax(scores)
    }}"""
    model = onnx_model(text, {"w": random(5, 7)})
    runs = [{"x": random(n, 5, 3, 3)} for n in (3, 1)]
    build(model, *runs, flags=["--export_onnx=again.onnx", "--verify"])
    for feeds in runs:
        assert_outputs(onnxruntime_outputs("again.onnx", feeds), onnxruntime_outputs(model, feeds))


@pytest.mark.parametrize(
    "nodes",
    [
        "y = LayerNormalization(s, gain, gain)",
        "y = Transpose(s)",
        "y = ReduceMean<keepdims=0>(s)",
        "y = LpNormalization(s)",
        "y, rest = Split<axis=-1, num_outputs=2>(s)",
        "y = Gemm<alpha=2.0>(s, w)",
        "t = Transpose(s)  states = RNN<hidden_size=1>(x, cell, cell)  all = ReduceMax(states)"
        "  y = Add(t, all)",
    ],
)
def test_an_export_holds_nodes_whose_form_depends_on_an_open_rank(nodes):
    text = f"(float[N,6,1] x) => (y) {{ s = Squeeze(x)  {nodes} }}"
    model = onnx_model(text, {"gain": random(6), "w": random(6, 7), "cell": random(1, 1, 1)})
    runs = [{"x": random(n, 6, 1)} for n in (3, 1)]
    build(model, *runs, flags=["--export_onnx=again.onnx"])
    for feeds in runs:
        assert_outputs(onnxruntime_outputs("again.onnx", feeds), onnxruntime_outputs(model, feeds))


def test_an_output_of_open_rank_shows_its_highest_rank_and_never_a_fixed_shape():
    model = onnx_model("""(float[N,5,1] x, float[2,3] z, bool flag) => (rows, found, either) {
      squeezed = Squeeze(x)  rows = Tanh(squeezed)
      at = NonZero(z)  found = Squeeze(at)
      either = If(flag) <then_branch = a () => (t) { t = ReduceSum<keepdims=0>(z) },
                         else_branch = b () => (e) { e = Neg(z) }>
    }""")
    shapes = [output.shape for output in compile_model(model).outputs]
    assert shapes == [(-1, 5), (2, -1), (-1, -1)]


def test_a_mean_of_many_squeezes_sums_float16_as_float32():
    text = f"""({each(4, lambda k: f"float16[N{k},3] x{k}")}) => (y) {{
      {each(4, lambda k: squeeze_all(f"x{k}", f"s{k}"), " ")}  y = Mean({each(4, "s{}".format)})
    }}"""
    large = np.full((1, 3), 60000, np.float16)
    outputs = compile_model(onnx_model(text)).run({f"x{k}": large for k in range(4)})
    assert_outputs(outputs, [large[0]])


def test_a_rank_that_the_readers_cannot_take_costs_nothing_and_fails_only_its_runs():
    text = """(float[N,5,1] x) => (y) <int64[1] last = {2}> {
      rows = Squeeze(x)  y = Softmax<axis=1>(rows)
    }"""
    built = build(onnx_model(text), {"x": random(3, 5, 1)})
    assert built.steps == build(onnx_model(text.replace("(x)", "(x, last)"))).steps
    with pytest.raises(Error, match="rank"):
        built.model.run({"x": random(1, 5, 1)})


def test_a_squeezed_slice_whose_size_a_run_decides():
    model = onnx_model("""(float[3,4] x, int64[1] at, int64[1] end) => (y) {
      rows = Slice(x, at, end)  y = Squeeze(rows)
    }""")
    build(model, *({"x": random(3, 4), "at": [1], "end": [end]} for end in (2, 3, 1)))


@pytest.mark.parametrize("squeeze", [torch_squeeze, squeeze_all])
@pytest.mark.parametrize("op", ["MatMul(x, w)", "Softmax(x)", "Add(x, x)", "Transpose(x)"])
def test_after_any_op(squeeze, op):
    text = f"(float[N,C,3] x) => (y, z) {ONE} {{ h = {op} {squeeze('h', 'y')} z = Tanh(y) }}"
    runs = [{"x": random(n, c, 3)} for n in (1, 2) for c in (1, 3)]
    build(onnx_model(text, {"w": random(3, 4)}), *runs)


def heads(count, outputs, ending=""):
    return onnx_model(f"""({each(count, lambda k: f"float[2,C{k},3] x{k}")}) => ({outputs}) {ONE} {{
      {each(count, lambda k: torch_squeeze(f"x{k}", f"s{k}") + f"y{k} = Tanh(s{k})", " ")} {ending}
    }}""")


def feeds_of(widths):
    return {f"x{k}": random(2, width, 3, seed=k) for k, width in enumerate(widths)}


def added_in_turn(count):
    return "t0 = Neg(y0) " + each(count - 1, lambda k: f"t{k + 1} = Add(t{k}, y{k + 1})", " ")


def chained(count):
    def link(k):
        squeeze = torch_squeeze(f"t{k}", f"s{k}")
        return f"{squeeze} u{k} = Sin(s{k})  t{k + 1} = Reshape(u{k}, shape)"

    return onnx_model(f"""(float[2,C0,3] x0) => (t{count}) {ONE} {{
      shape = Shape(x0)  t0 = Neg(x0)  {each(count, link, " ")}
    }}""")


MANY = {
    "apart": lambda n: heads(n, each(n, "y{}".format)),
    "joined": lambda n: heads(n, "y", f"y = Concat<axis=-1>({each(n, 'y{}'.format)})"),
    "summed": lambda n: heads(n, "y", f"y = Sum({each(n, 'y{}'.format)})"),
    "averaged": lambda n: heads(n, "y", f"y = Mean({each(n, 'y{}'.format)})"),
    "added": lambda n: heads(n, f"t{n - 1}", added_in_turn(n)),
    "chained": chained,
}


@pytest.mark.parametrize("kind", MANY)
def test_many_squeezes_take_room_in_proportion(kind):
    sizes = []
    for count in (12, 48):
        inputs = 1 if kind == "chained" else count
        widths = [[1] * inputs, [2] * inputs]
        if kind != "joined":
            widths.append([1 + (k % 3 == 0) for k in range(inputs)])
        build(MANY[kind](count), *map(feeds_of, widths))
        sizes.append(Path("model.om").stat().st_size)
    assert sizes[1] < 6 * sizes[0]


@pytest.mark.parametrize("link", ["x{1} = Squeeze(x{0})", "s{0} = Squeeze(x{0})  x{1} = Neg(s{0})"])
def test_a_chain_of_squeezes_with_no_axes_takes_room_in_proportion(link):
    sizes = []
    for count in (15, 60):
        nodes = " ".join(link.format(k, k + 1) for k in range(count))
        model = onnx_model(f"(float[A,B,3] x0) => (x{count}) {{ {nodes} }}")
        build(model, *({"x0": random(a, b, 3)} for a in (1, 2) for b in (1, 4)))
        sizes.append(Path("model.om").stat().st_size)
    assert sizes[1] < 5 * sizes[0]


def test_what_follows_from_a_rank_stays_known_past_another_squeeze():
    text = f"""(float[N,C,3] x, float[N,D,3] other) => (y, z) {ONE} {{
      {torch_squeeze("x", "a")}
      shape = Shape(a)  rank = Size(shape)  last = Sub(rank, one)  waves = Sin(a)
      {torch_squeeze("other", "b")}
      total = ReduceSum<keepdims=0>(b)  shifted = Add(waves, total)
      row = Reshape(shifted, flat)  y = Reshape(row, shape)  z = ReduceSum(y, last)
    }}"""
    runs = [{"x": random(2, c, 3), "other": random(2, d, 3)} for c in (1, 4) for d in (1, 2)]
    build(onnx_model(text), *runs)


def test_a_branch_that_chooses_by_data_and_squeezes():
    text = f"""(bool flag, float[N,C] x) => (y) {ONE} {{
      chosen = If(flag) <
        then_branch = a () => (t) {{ at = NonZero(x)  found = Cast<to=1>(at)  t = Squeeze(found) }},
        else_branch = b () => (e) {{ e = ReduceSum<keepdims=0>(x) }}>
      y = Neg(chosen)
    }}"""
    arrays = [np.float32([[0, 1], [0, 0]]), random(2, 2)]
    build(onnx_model(text), *({"flag": np.array(f), "x": x} for f in (True, False) for x in arrays))


@pytest.mark.parametrize("squeeze", [torch_squeeze, squeeze_all])
def test_in_a_loops_state_and_what_it_stacks(squeeze):
    text = f"""(float[N,T,3] x, float[N,3] start, int64 trips) => (y, steps) {ONE} {{
      y, steps = Loop(trips, yes, start) <
        body = trip (int64 i, bool go, float[] state) => (bool again, float[] next, float[] step) {{
          again = Identity(go)  here = Reshape(i, one)  end = Add(here, one)
          frame = Slice(x, here, end, one)
          {squeeze("frame", "step")}
          next = Add(state, step)
        }}>
    }}"""
    runs = [
        {"x": random(n, 3, 3), "start": random(n, 3), **trips(t)} for n in (1, 2) for t in (1, 3)
    ]
    build(onnx_model(text), *runs)


def test_stacked_values_must_keep_their_rank():
    text = f"""(float[3,2] x, int64 trips) => (rows) {ONE} {{
      rows = Loop(trips, yes) <body = trip (int64 i, bool go) => (bool again, float[] row) {{
        again = Identity(go)  here = Reshape(i, one)  end = Add(here, one)  first = Sub(one, one)
        part = Slice(x, first, end)  sums = ReduceSum(part, one)  row = Squeeze(sums)
      }}>
    }}"""
    model = build(onnx_model(text), {"x": random(3, 2), **trips(1)}).model
    with pytest.raises(Error, match="from trip to trip"):
        model.run({"x": random(3, 2), **trips(2)})


@pytest.mark.parametrize("rows", ["N", "2"])
def test_a_sum_that_starts_as_a_scalar(rows):
    text = f"""(float[{rows},3] x, int64 trips) => (y, scaled) {ONE} {{
      y = Loop(trips, yes, zero) <
        body = outer (int64 i, bool go, float[] total) => (bool again, float[] next) {{
          again = Identity(go)
          next = Loop(i, yes, total) <
            body = inner (int64 j, bool on, float[] part) => (bool more, float[] sum) {{
              more = Identity(on)  sum = Add(part, x)
            }}>
        }}>
      scaled = Mul(y, x)
    }}"""
    build(onnx_model(text), *({"x": random(2, 3), **trips(t)} for t in (4, 2, 1, 0)))


def test_a_slice_starts_where_the_counter_cuts_a_list():
    text = f"""(float[2,4] images, int64[3] owner, int64 trips) => (crops) {ONE} {{
      crops = Loop(trips, yes) <body = trip (int64 i, bool go) => (bool again, float[] crop) {{
        again = Identity(go)  here = Reshape(i, one)  next = Add(here, one)  axes = Sub(one, one)
        start = Slice(owner, here, next)  end = Add(start, one)
        crop = Slice(images, start, end, axes)
      }}>
    }}"""
    build(onnx_model(text), {"images": random(2, 4), "owner": np.int64([1, 0, 1]), **trips(3)})


SETTLED = {
    "y = Pad(x, a)": [[0, 0, 1, 0, 0, 0, 0, 2]],
    "y = Tile(x, a)": [[2, 1, 1, 2]],
    "y, at = TopK(x, a)": [[2]],
    "left, y = Split<axis=3>(x, a)": [[1, 3]],
    "y = CenterCropPad<axes=[2,3]>(x, a)": [[2, 6]],
    "y = Slice(x, a, b)": [[0, 1, 1], [1, 2, -1]],
    "columns = Flatten<axis=2>(x)  first = Constant<value_ints=[0]>()"
    "  blocks = Unsqueeze(columns, first)  y = Col2Im<strides=[1,1]>(blocks, a, b)": [
        [4, 5],
        [1, 2],
    ],
}


@pytest.mark.parametrize("nodes", SETTLED)
def test_a_list_of_open_length(nodes):
    lists = dict(zip("ab", map(np.int64, SETTLED[nodes]), strict=False))
    declared = "".join(f", int64[{name.upper()}] {name}" for name in lists)
    feeds = {"x": random(1, 2, 4, 4), **lists}
    model = build(onnx_model(f"(float[1,2,4,4] x{declared}) => (y) {{ {nodes} }}"), feeds).model
    with pytest.raises(Error, match="length"):
        model.run({**feeds, "a": np.append(lists["a"], 1)})


def test_shapes_of_open_length():
    text = """(float[2,2,3] theta, int64[S] size, float[1,1,4,4] x, int64[T] shape) => (grid, y) {
      grid = AffineGrid(theta, size)
      pooled, at = MaxPool<kernel_shape=[2,2], strides=[2,2]>(x)
      y = MaxUnpool<kernel_shape=[2,2], strides=[2,2]>(pooled, at, shape)
    }"""
    feeds = {"size": np.int64([2, 1, 3, 4]), "shape": np.int64([1, 1, 4, 4])}
    build(onnx_model(text, opset=20), {"theta": random(2, 2, 3), "x": random(1, 1, 4, 4), **feeds})


def test_sizes_of_open_length():
    """ONNX Runtime refuses the model."""
    model = onnx_model('(float[2,4] x, int64[S] sizes) => (y) { y = Resize(x, "", "", sizes) }')
    x = random(2, 4)
    assert_outputs(compile_model(model).run({"x": x, "sizes": [2, 8]}), [x.repeat(2, 1)])


def test_scales_and_index_tuples_of_open_length():
    text = """(float[2,4] x, float[S] scales, int64[I,K] at, float[I,4] rows) => (y, z) {
      y = Resize(x, "", scales)  z = ScatterND(x, at, rows)
    }"""
    feeds = {"scales": np.float32([1, 2]), "at": np.int64([[1]]), "rows": random(1, 4)}
    build(onnx_model(text), {"x": random(2, 4), **feeds})


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
@pytest.mark.parametrize("kernel", [[3], [3, 2]])
def test_kernel_shape_states_the_open_sizes_of_a_filter(op, kernel):
    image, sizes = ",5" * len(kernel), ",H,W"[: 2 * len(kernel)]
    text = f"""(float[1,2{image}] x, float[A,B{sizes}] w) => (y) {{
      y = {op}<kernel_shape={kernel}>(x, w)
    }}"""
    x = random(1, 2, *[5] * len(kernel))
    build(onnx_model(text), {"x": x, "w": random(2, 2, *kernel)})
    with pytest.raises(Error, match="size 4"):
        compile_model(onnx_model(text)).run({"x": x, "w": random(2, 2, 4, *kernel[1:])})


def test_kernel_shape_of_quantised_and_deformable_convolutions():
    text = """(uint8[1,2,5,5] x, uint8[A,B,H,W] w, float[1,12,3,4] offsets) => (sums, levels, y)
    <float scale = {0.125}, uint8 zero = {3}> {
      sums = ConvInteger<kernel_shape=[3,2]>(x, w)
      levels = QLinearConv<kernel_shape=[3,2]>(x, scale, zero, w, scale, zero, scale, zero)
      image = Cast<to=1>(x)  filter = Cast<to=1>(w)
      y = DeformConv<kernel_shape=[3,2]>(image, filter, offsets)
    }"""
    rng = np.random.default_rng(0)
    x, w = (rng.integers(0, 9, shape, np.uint8) for shape in [(1, 2, 5, 5), (3, 2, 3, 2)])
    build(onnx_model(text, opset=19), {"x": x, "w": w, "offsets": random(1, 12, 3, 4)})
