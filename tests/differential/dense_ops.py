"""Products, convolutions and norms, with the neighbours that fuse into them and near misses."""

from differential.draft import RUNS, fixed, product, require
from differential.plain_ops import binary, permute, regroup


def activation(g, x):
    kind = g.pick("Relu", "Relu", "Clip", "HardSwish", "Sigmoid", "silu", "gelu")
    if kind == "Clip":
        return g.op("Clip", x, g.scalar(g.pick(0, -1)), g.scalar(g.pick(6, 0.5)))
    if kind == "silu":
        return g.op("Mul", x, g.op("Sigmoid", x))
    if kind == "gelu":
        erf = g.op("Erf", g.op("Div", x, g.scalar(g.pick(2**0.5, 2**0.5, 1.5))))
        return g.op("Mul", g.op("Mul", x, g.op("Add", erf, g.scalar(1))), g.scalar(0.5))
    return g.op(kind, x)


def with_tail(g, x):
    for _ in range(g.pick(0, 1, 2, 3)):
        x = g.attempt(g.pick(activation, binary), x) or x
    return x


def project(g, x, width):
    depth = x.width(-1)
    require(x.filled and depth <= 256)
    bound = (3 / depth) ** 0.5
    if g.chance(0.2):
        weight = permute(g, g.weight(width, depth, low=-bound, high=bound), [1, 0])
    else:
        weight = g.weight(depth, width, low=-bound, high=bound)
    y = g.op("MatMul", x, weight, dims=x.resized(-1, fixed(width)))
    return g.op("Add", y, g.weight(width)) if g.chance(0.6) else y


def linear(g, x):
    return with_tail(g, project(g, x, g.pick(x.width(-1), 1, 6, 16, 35, 72)))


def gated(g, x):
    width = g.pick(8, 20, 64)
    return g.op("Mul", activation(g, project(g, x, width)), g.op("Tanh", project(g, x, width)))


def gram(g, x):
    require(x.rank > 1 and x.filled and max(x.dims[-1]) <= 32)
    turned = permute(g, g.op("Tanh", x), [*range(x.rank - 2), x.rank - 1, x.rank - 2])
    square = g.op("MatMul", x, turned, dims=x.resized(-1, x.dims[-2]))
    return with_tail(g, g.op("Mul", square, g.scalar(0.25)))


def softmax(g, x):
    require(x.filled)
    return g.op("Softmax", x, axis=g.pick(-1, g.axis(x)))


def rotary(g, x):
    half = x.width(-1) // 2
    require(x.width(-1) == 2 * half)

    def part(start):
        bounds = g.ints(start), g.ints(start + half), g.ints(-1)
        return g.op("Slice", x, *bounds, dims=x.resized(-1, fixed(half)))

    halves = [g.op("Neg", part(half)), part(0)]
    rotated = g.op("Concat", *halves[:: g.pick(1, 1, 1, -1)], axis=-1, dims=x.dims)
    angles = g.input(x.dims[-2:])
    return g.op(
        "Add", g.op("Mul", x, g.op("Cos", angles)), g.op("Mul", rotated, g.op("Sin", angles))
    )


def to_heads(g, x, heads, depth):
    flat = project(g, x, heads * depth)
    split = regroup(g, flat, 2, 3, g.ints(heads, depth), [fixed(heads), fixed(depth)])
    return permute(g, split, [0, 2, 1, 3])


def repeat_heads(g, x, count):
    wider = g.op("Unsqueeze", x, g.ints(2), dims=[*x.dims[:2], fixed(1), *x.dims[2:]])
    repeated = g.op("Expand", wider, g.ints(count, 1, 1), dims=wider.resized(2, fixed(count)))
    return regroup(g, repeated, 1, 3, g.ints(-1), [fixed(x.width(1) * count)])


def masked(g, scores):
    dims = [sizes if g.chance(0.6) else fixed(1) for sizes in scores.dims]
    keep = g.node("Greater", g.input(dims), g.scalar(-0.5))
    sides = [scores, g.scalar(g.pick(-30, 0))]
    return g.op("Where", keep, *sides[:: g.pick(1, -1)])


def attention(g, x):
    require(x.rank == 3)
    groups, shared, depth = g.pick(1, 2, 3), g.pick(1, 1, 2), g.pick(4, 8, 20)
    q, k, v = (to_heads(g, x, heads, depth) for heads in (groups * shared, groups, groups))
    if g.chance(0.3):
        q, k = rotary(g, q), rotary(g, k)
    if g.chance(0.3):
        past = g.input(k.resized(2, (g.pick(0, 3), 1, 5)))
        dims = k.resized(2, map(sum, zip(k.dims[2], past.dims[2], strict=True)))
        k, v = (g.op("Concat", past, new, axis=2, dims=dims) for new in (k, v))
    if shared > 1:
        k, v = repeat_heads(g, k, shared), repeat_heads(g, v, shared)
    dims = q.resized(-1, k.dims[2])
    scores = g.op("MatMul", q, permute(g, k, [0, 1, 3, 2]), dims=dims)
    scores = g.op(g.pick("Mul", "Mul", "Div"), scores, g.scalar(g.pick(0.5, 0.9)))
    for _ in range(g.pick(0, 1, 1, 2)):
        scores = g.attempt(g.pick(binary, masked), scores) or scores
    require(scores.dims == dims)
    mixed = permute(g, g.op("MatMul", g.op("Softmax", scores), v, dims=q.dims), [0, 2, 1, 3])
    return regroup(g, mixed, 2, 4, g.ints(-1), [fixed(groups * shared * depth)])


def flattened_gemm(g, x):
    require(x.rank > 2 and x.filled and x.width(-1) <= 256)
    depth, width = x.width(-1), g.pick(5, 32)
    rows = regroup(g, x, 0, x.rank - 1, g.ints(-1), [product(x.dims[:-1])])
    weights = g.weight(width, depth, low=-(depth**-0.5), high=depth**-0.5), g.weight(width)
    options = {"transB": 1, "alpha": g.pick(1.0, 0.5), "beta": g.pick(1.0, 2.0)}
    y = g.op("Gemm", rows, *weights, dims=rows.resized(1, fixed(width)), **options)
    return with_tail(g, regroup(g, y, 0, 1, g.node("Shape", x, end=-1), x.dims[:-1]))


def norm(g, x):
    width = x.width(-1)
    require(x.filled)
    if g.chance(0.3):
        return g.op("LayerNormalization", x, g.weight(width), g.weight(width), epsilon=0.1)
    axis = g.pick(-1, -1, g.axis(x))

    def mean(value):
        return g.op("ReduceMean", value, g.ints(axis), dims=x.resized(axis, fixed(1)))

    centred = g.op("Sub", x, mean(x)) if g.chance(0.5) else x
    deviation = g.op("Sqrt", g.op("Add", mean(g.op("Pow", centred, g.scalar(2))), g.scalar(0.1)))
    if g.chance(0.5):
        normed = g.op("Div", centred, deviation)
    else:
        normed = g.op("Mul", centred, g.op("Reciprocal", deviation))
    return with_tail(g, g.op("Mul", normed, g.weight(width)))


def sliding(g, x, channels, kernels, dilation=1):
    """The attributes of a window that fits x in every run, and the dims of its result."""
    require(x.rank in (3, 4) and x.filled)
    spatial = x.dims[2:]
    kernel = [g.pick(*kernels)] * len(spatial)
    if g.chance(0.2):
        kernel[0] = g.pick(*kernels)
    strides = [g.pick(1, 1, 2)] * len(spatial)
    pads = [k // 2 if g.chance(0.85) else 0 for k in kernel * 2]
    dims = [x.dims[0], channels]
    for axis, sizes in enumerate(spatial):
        room = pads[axis] + pads[axis + len(spatial)] - (kernel[axis] - 1) * dilation - 1
        require(min(sizes) + room >= 0)
        dims.append(tuple((size + room) // strides[axis] + 1 for size in sizes))
    return {"kernel_shape": kernel, "strides": strides, "pads": pads, "dims": dims}


def convolve(g, x, channels, groups, kernels):
    dilation = g.pick(1, 1, 1, 2)
    geometry = sliding(g, x, fixed(channels), kernels, dilation)
    shape = (x.width(1) // groups, *geometry["kernel_shape"])
    bound = (3 / product([fixed(size) for size in shape])[0]) ** 0.5
    weights = [g.weight(channels, *shape, low=-bound, high=bound)] + [g.weight(channels)] * g.pick(
        0, 1
    )
    y = g.op("Conv", x, *weights, group=groups, dilations=[dilation] * (x.rank - 2), **geometry)
    if g.chance(0.3):
        statistics = [g.weight(channels) for _ in range(3)] + [g.weight(channels, low=0.5, high=2)]
        y = g.op("BatchNormalization", y, *statistics, dims=y.dims)
    return y


def conv(g, x):
    require(x.rank > 2 and x.width(1) <= 96)
    inputs = x.width(1)
    groups = g.pick(1, 1, 1, inputs, 2 if inputs % 2 == 0 else 1)
    channels = g.pick(inputs, inputs, groups * (g.pick(1, 5, 16, 32, 40) if groups <= 2 else 2))
    return with_tail(g, convolve(g, x, channels, groups, (1, 1, 3, 3, 3, 2, 5)))


def inverted_residual(g, x):
    require(x.rank == 4 and x.width(1) <= 96)
    wide = g.pick(16, 24, 48)
    y = activation(g, convolve(g, x, wide, 1, (1,)))
    y = activation(g, convolve(g, y, wide, wide, (3, 5)))
    if g.chance(0.3):
        y = g.op("Mul", y, g.op("Sigmoid", convolve(g, global_pool(g, y), wide, 1, (1,))))
    y = convolve(g, y, x.width(1), 1, (1,))
    return g.op("Add", x, y) if y.dims == x.dims else y


def pool(g, x):
    require(x.rank > 2)
    geometry = sliding(g, x, x.dims[1], (2, 3))
    if g.chance(0.5):
        return g.op("MaxPool", x, exact=True, **geometry)
    return g.op("AveragePool", x, count_include_pad=g.pick(0, 1), **geometry)


def global_pool(g, x):
    require(x.rank > 2 and x.filled)
    return g.op("GlobalAveragePool", x, dims=[*x.dims[:2], *[fixed(1)] * (x.rank - 2)])


def upsample(g, x):
    require(x.rank == 4 and x.filled)
    dims = [*x.dims[:2], *(tuple(2 * sizes[run] for run in range(RUNS)) for sizes in x.dims[2:])]
    scales = g.node("Cast", g.ints(1, 1, 2, 2), to=1)
    return g.op("Resize", x, "", scales, mode=g.pick("nearest", "linear"), dims=dims)


PRODUCTS = [*[linear, attention, norm] * 3, gated, gram, softmax, rotary, flattened_gemm]
IMAGES = [*[conv, conv, inverted_residual] * 3, pool, pool, global_pool, upsample]
