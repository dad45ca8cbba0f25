"""Element-wise ops, views and indexing: what chains, strides and shared memory must get right."""

import numpy as np
from differential.draft import RUNS, Value, fixed, product, require
from onnx import TensorProto


def unary(g, x):
    op = g.pick(
        "Neg", "Abs", "Relu", "Identity", "Tanh", "Sigmoid", "Erf", "Sin", "LeakyRelu", "Elu"
    )
    return g.op(op, x, exact=op in ("Neg", "Abs", "Relu", "Identity"))


def partner(g, x):
    """Something that broadcasts with x: an earlier value, a weight or a new input."""
    kind = g.pick("same", "same", "earlier", "weight", "scalar", "input")
    if kind == "same":
        return g.pick(x, *(value for value in g.values if value.dims == x.dims))
    if kind == "earlier":
        return g.pick(*g.values)
    if kind == "scalar":
        return g.scalar(g.pick(0, 1, -1, 0.5, 2))
    dims = x.dims[g.rng.randint(0, x.rank) :]
    if kind == "weight":
        return g.weight(*(s[0] if len(set(s)) == 1 and g.chance(0.6) else 1 for s in dims))
    sometimes_one = [tuple(1 if g.chance(0.15) else size for size in sizes) for sizes in dims]
    return g.input(sometimes_one, named_as=dims)


def binary(g, x):
    op = g.pick("Add", "Add", "Sub", "Mul", "Max", "Min", "Div")
    other = partner(g, x)
    if op == "Div":
        return g.op(op, x, g.op("Add", g.op("Abs", other), g.scalar(1)))
    if op == "Mul" and not other.exact:
        other = g.op("Tanh", other)  # Keeps long products from growing.
    return g.op(op, *g.rng.sample([x, other], 2), exact=op in ("Max", "Min"))


def where(g, x):
    require(x.exact)
    mask = Value(g.node(g.pick("Greater", "LessOrEqual"), x, g.scalar(0.25)), x.dims, exact=True)
    return g.op("Where", mask, partner(g, x), partner(g, x), exact=True)


def cast_round_trip(g, x):
    require(x.exact)
    narrow = g.node("Cast", x, to=g.pick(TensorProto.INT32, TensorProto.BOOL, TensorProto.DOUBLE))
    # ONNX Runtime drops an idle pair of Casts even if a subgraph reads it, and then fails.
    back = g.node("Cast", narrow, to=TensorProto.FLOAT)
    return g.op("Identity", back, dims=x.dims, exact=True)


def add_size(g, x):
    size = g.node("Gather", g.node("Shape", x), g.constant(np.int64(g.axis(x))))
    number = g.op(
        "Cast", g.node("Mod", size, g.constant(np.int64(3))), to=TensorProto.FLOAT, dims=()
    )
    return g.op("Add", x, number)


def permute(g, x, perm):
    return g.op("Transpose", x, perm=perm, dims=[x.dims[axis] for axis in perm], exact=True)


def transpose(g, x):
    require(x.rank > 1)
    return permute(g, x, g.rng.sample(range(x.rank), x.rank))


def regroup(g, x, start, end, middle, dims):
    """Reshapes the axes from start to end into the sizes in `middle`."""
    sides = g.node("Shape", x, end=start), middle, g.node("Shape", x, start=end)
    shape = g.node("Concat", *sides, axis=0)
    return g.op("Reshape", x, shape, dims=[*x.dims[:start], *dims, *x.dims[end:]], exact=True)


def merge_axes(g, x):
    require(x.rank > 1 and x.filled)
    start = g.rng.randrange(x.rank - 1)
    end = g.rng.randint(start + 2, x.rank)
    computed = g.node("ReduceProd", g.node("Shape", x, start=start, end=end))
    return regroup(g, x, start, end, g.pick(g.ints(-1), computed), [product(x.dims[start:end])])


def split_axis(g, x):
    axis = g.axis(x)
    factor = g.pick(2, 3, 4)
    require(x.filled and all(size % factor == 0 for size in x.dims[axis]))
    rest = tuple(size // factor for size in x.dims[axis])
    if g.chance(0.5):
        return regroup(g, x, axis, axis + 1, g.ints(factor, -1), [fixed(factor), rest])
    return regroup(g, x, axis, axis + 1, g.ints(-1, factor), [rest, fixed(factor)])


def expand(g, x):
    axis = g.rng.randint(0, x.rank)
    count = g.pick(1, 2, 3)
    dims = [*x.dims[:axis], fixed(1), *x.dims[axis:]]
    wider = g.op("Unsqueeze", x, g.ints(axis), dims=dims, exact=True)
    shape = g.ints(*(count if i == axis else 1 for i in range(wider.rank)))
    return g.op("Expand", wider, shape, dims=wider.resized(axis, fixed(count)), exact=True)


def window(g, x):
    axis = g.axis(x)
    start, end, step = g.pick(
        (1, 99, 1), (0, -1, 1), (0, 99, 2), (-2, 99, 1), (-1, -9999, -1), (0, 2, 1)
    )
    sizes = [len(range(size)[start:end:step]) for size in x.dims[axis]]
    bounds = (g.ints(number) for number in (start, end, axis, step))
    return g.op("Slice", x, *bounds, dims=x.resized(axis, sizes), exact=True)


def split(g, x):
    axis = g.axis(x)
    require(all(size % 2 == 0 and size > 0 for size in x.dims[axis]))
    dims = x.resized(axis, [size // 2 for size in x.dims[axis]])
    halves = g.node("Split", x, axis=axis, num_outputs=2, outputs=2)
    return g.pick(*[g.keep(name, dims, x.exact) for name in halves])


def concat(g, x):
    axis = g.axis(x)
    outline = x.resized(axis, ())
    fitting = [v for v in g.values if v.rank == x.rank and v.resized(axis, ()) == outline]
    parts = [x] + [
        g.pick(x, *fitting) if g.chance(0.6) else unary(g, x) for _ in range(g.pick(1, 2))
    ]
    g.rng.shuffle(parts)
    sizes = [sum(part.dims[axis][run] for part in parts) for run in range(RUNS)]
    return g.op("Concat", *parts, axis=axis, dims=x.resized(axis, sizes), exact=True)


def stack(g, x):
    axis = g.rng.randint(0, x.rank)
    dims = [*x.dims[:axis], fixed(1), *x.dims[axis:]]
    parts = [g.op("Unsqueeze", v, g.ints(axis), dims=dims, exact=True) for v in (x, unary(g, x))]
    return g.op("Concat", *parts, axis=axis, dims=parts[0].resized(axis, fixed(2)), exact=True)


def pad(g, x):
    axis = g.axis(x)
    require(x.filled)
    before, after = g.pick(0, 1, 2), g.pick(0, 1)
    dims = x.resized(axis, [size + before + after for size in x.dims[axis]])
    mode = g.pick("constant", "edge")
    return g.op("Pad", x, g.ints(before, after), "", g.ints(axis), mode=mode, dims=dims, exact=True)


def some_indices(g, x, axis, count):
    size = min(x.dims[axis])
    require(size > 0)
    return [g.rng.randrange(-size, size) for _ in range(count)]


def gather(g, x):
    axis = g.axis(x)
    shape = g.pick((), (1,), (3,), (2, 2))
    indices = np.array(some_indices(g, x, axis, int(np.prod(shape))), np.int64).reshape(shape)
    source = g.constant(indices) if g.chance(0.6) else g.feed([indices] * RUNS, list(shape))
    dims = [*x.dims[:axis], *map(fixed, shape), *x.dims[axis + 1 :]]
    return g.op("Gather", x, source, axis=axis, dims=dims, exact=True)


def scatter(g, x):
    require(x.rank > 0 and x.filled)
    row = g.op("ReduceMax", x, g.ints(0), dims=x.resized(0, fixed(1)))
    indices = g.constant(np.array([some_indices(g, x, 0, 1)], np.int64))
    return g.op("ScatterND", x, indices, row, reduction=g.pick("none", "add"), dims=x.dims)


def reduce(g, x):
    require(x.rank > 0 and x.filled)
    axes = g.rng.sample(range(x.rank), g.rng.randint(1, min(x.rank, 2)))
    keep = g.pick(0, 1)
    dims = [fixed(1) if a in axes else s for a, s in enumerate(x.dims) if keep or a not in axes]
    few = max(product([x.dims[axis] for axis in axes])) <= 16
    op = g.pick("ReduceSum" if few else "ReduceMin", "ReduceMean", "ReduceMax")
    return g.op(op, x, g.ints(*axes), keepdims=keep, dims=dims, exact=op == "ReduceMax")


def running_sum(g, x):
    axis = g.axis(x)
    require(x.filled and max(x.dims[axis]) <= 16)
    options = {"exclusive": g.pick(0, 1), "reverse": g.pick(0, 1)}
    return g.op("CumSum", x, g.constant(np.int64(axis)), dims=x.dims, **options)


def top_k(g, x):
    axis = g.axis(x)
    require(x.filled)
    k = g.rng.randint(1, min(x.dims[axis]))
    values, _ = g.node("TopK", x, g.ints(k), axis=axis, largest=g.pick(0, 1), outputs=2)
    return g.keep(values, x.resized(axis, fixed(k)), x.exact)


def greatest_selected(g, x):
    """Goes through a size that depends on the data."""
    require(x.exact and x.rank > 0 and x.filled)
    positions = g.node("Transpose", g.node("NonZero", g.node("Greater", x, g.scalar(0.5))))
    selected = g.node("Sin", g.node("GatherND", x, positions))
    never_empty = g.node("Concat", selected, g.weight(1), axis=0)
    return g.op("Add", x, g.op("ReduceMax", never_empty, keepdims=0, dims=()))


ELEMENTWISE = [unary, binary, binary, binary, where, cast_round_trip, add_size]
VIEWS = [*[transpose, concat] * 2, merge_axes, split_axis, expand, window, split, stack, pad]
INDEXING = [gather, scatter, reduce, reduce, running_sum, top_k, greatest_selected]
