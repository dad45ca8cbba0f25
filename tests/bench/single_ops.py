"""Models of one op, or of the few that always come together, for every family of ops.

A family is a function that yields its cases. It is given `size`, which picks the small or the large
one of two values.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper

# ONNX Runtime lacks the newest versions of some ops, so only these get a later opset.
NEW_OPS = ("= Attention", "= RMSNormalization", "= RotaryEmbedding")


class Case:
    """Nodes in ONNX's text form, of which the last gives the outputs.

    Operands with capital names are constants, and the others are inputs.
    """

    def __init__(self, name, nodes, tolerance=1e-4, **operands):
        self.name = name
        self.nodes = nodes
        self.tolerance = tolerance  # Of the range of each output.
        arrays = {name: as_array(value) for name, value in operands.items()}
        self.inputs = {name: x for name, x in arrays.items() if name.islower()}
        self.constants = {name: x for name, x in arrays.items() if not name.islower()}

    def model(self):
        opset = 23 if any(op in self.nodes for op in NEW_OPS) else 21
        header = f'<ir_version: 11, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
        model = onnx.parser.parse_model(f"{header} single () => () {{ {self.nodes} }}")
        graph = model.graph
        for name, x in self.inputs.items():
            element = helper.np_dtype_to_tensor_dtype(x.dtype)
            graph.input.append(helper.make_tensor_value_info(name, element, x.shape))
        graph.initializer.extend(numpy_helper.from_array(x, n) for n, x in self.constants.items())
        graph.output.extend(onnx.ValueInfoProto(name=n) for n in graph.node[-1].output if n)
        return model


def as_array(value):
    """Python's floats become float32."""
    array = np.asarray(value)
    is_plain = isinstance(value, float | list | tuple)
    return array.astype(np.float32) if is_plain and array.dtype == np.float64 else array


def generator(*shape):
    return np.random.default_rng(shape)


def normal(*shape, scale=1.0):
    return generator(*shape).standard_normal(shape, np.float32) * np.float32(scale)


def uniform(*shape, low=0.0, high=1.0):
    return generator(*shape).random(shape, np.float32) * np.float32(high - low) + np.float32(low)


def integers(*shape, high, low=0, dtype=np.int64):
    return generator(*shape).integers(low, high, shape).astype(dtype)


def weights(*shape):
    return normal(*shape, scale=np.prod(shape[1:]) ** -0.5)


def other(x):
    return np.flip(x).copy()


def image(size):
    return normal(*size((1, 32, 28, 28), (1, 64, 128, 128)))


def tokens(size):
    return normal(*size((1, 32, 384), (4, 256, 1024)))


def arithmetic(size):
    x, t = image(size), tokens(size)
    yield Case("Add", "y = Add(x, z)", x=x, z=other(x))
    yield Case("Mul by channel", "y = Mul(x, z)", x=x, z=normal(x.shape[1], 1, 1))
    yield Case("Add of a bias", "y = Add(x, B)", x=t, B=normal(t.shape[2]))
    yield Case("Div by row", "y = Div(x, z)", x=t, z=uniform(*t.shape[:2], 1, low=1, high=2))
    yield Case("Sub of 3 colours", "y = Sub(x, M)", x=normal(x.size // 3, 3), M=normal(3))
    yield Case("Max of three", "y = Max(x, z, w)", x=x, z=other(x), w=-x)
    yield Case("Clip", "y = Clip(x, L, H)", x=x, L=0.0, H=6.0)
    yield Case("Fmod", "y = Mod<fmod=1>(x, D)", x=x, D=0.3)


def functions(size):
    x = image(size)
    for op in ("Exp", "Erf", "Sin", "Tan", "Atan", "Sinh", "Asinh", "Round"):
        yield Case(op, f"y = {op}(x)", x=x.clip(-1.5, 1.5))
    for op in ("Log", "Sqrt", "Reciprocal", "Acos", "Atanh"):
        yield Case(op, f"y = {op}(x)", x=uniform(*x.shape, low=0.01, high=0.99))
    for exponent in (2.0, 0.5, 2.2):
        yield Case(f"Pow {exponent}", "y = Pow(x, E)", x=np.abs(x), E=exponent)


def activations(size):
    x = image(size)
    for op in ("Relu", "LeakyRelu", "Sigmoid", "Tanh", "Gelu", "HardSwish", "Elu", "Softplus"):
        yield Case(op, f"y = {op}(x)", x=x)
    yield Case("Mish", "y = Mish(x)", x=x)
    yield Case("SiLU", "s = Sigmoid(x) y = Mul(x, s)", x=x)
    yield Case("PRelu", "y = PRelu(x, S)", x=x, S=normal(x.shape[1], 1, 1))


def logic(size):
    x = image(size)
    yield Case("Greater", "y = Greater(x, z)", x=x, z=other(x))
    yield Case("Equal, int64", "y = Equal(x, Z)", x=integers(*x.shape, high=9), Z=0)
    yield Case("And", "y = And(x, z)", x=x > 0, z=other(x) > 0)
    yield Case("Not", "y = Not(x)", x=x > 0)
    yield Case("Where", "y = Where(c, x, z)", c=x > 0, x=x, z=other(x))
    yield Case("IsNaN", "y = IsNaN(x)", x=x)
    bits = integers(*x.shape, high=256, dtype=np.uint8)
    yield Case("BitwiseXor, uint8", "y = BitwiseXor(x, z)", x=bits, z=other(bits))


def casts(size):
    x = np.abs(image(size)) * 20
    pairs = (
        "uint8 float32", "float32 uint8", "float32 float16", "float16 float32", "int64 float32",
        "float32 int64", "int64 int32", "int32 int64", "bool float32", "float32 bool",
        "int64 bool", "float32 float64", "int16 float32",
    )  # fmt: skip
    for source, target in map(str.split, pairs):
        to = helper.np_dtype_to_tensor_dtype(np.dtype(target))
        yield Case(f"{source} to {target}", f"y = Cast<to={to}>(x)", x=x.astype(source))


def other_types(size):
    x = image(size) * 20
    for op, dtype in (
        ("Add", "int64"), ("Mul", "int32"), ("Div", "int64"), ("Min", "int64"), ("Add", "uint8"),
        ("Mul", "float64"), ("Add", "float16"),
    ):  # fmt: skip
        a, b = np.abs(x).astype(dtype), (np.abs(other(x)) + 1).astype(dtype)
        yield Case(f"{op}, {dtype}", f"y = {op}(x, z)", 1e-3, x=a, z=b)
    yield Case("Exp, float64", "y = Exp(x)", x=x.astype(np.float64) / 20)
    yield Case("ReduceSum, int64", "y = ReduceSum(x, A)", x=x.astype(np.int64), A=[-1])
    yield Case("ReduceMax, int32", "y = ReduceMax(x, A)", x=x.astype(np.int32), A=[1])
    yield Case("ReduceSum, float64", "y = ReduceSum(x, A)", x=x.astype(np.float64), A=[-1])
    square = normal(*size((64, 64), (384, 384)), scale=9)
    for dtype in ("float64", "int32"):
        yield Case(
            f"MatMul, {dtype}", "y = MatMul(x, W)", x=square.astype(dtype), W=square.astype(dtype)
        )


def reductions(size):
    x, t = image(size), tokens(size)
    yield Case("ReduceSum, first axis", "y = ReduceSum(x, A)", x=t[0], A=[0])
    yield Case("ReduceMean, last axis", "y = ReduceMean(x, A)", x=t, A=[-1])
    yield Case("ReduceMax, channels", "y = ReduceMax(x, A)", x=x, A=[1])
    yield Case("ReduceSum of all", "y = ReduceSum(x)", x=np.abs(x))
    yield Case("ReduceSum of fours", "y = ReduceSum(x, A)", x=x.reshape(-1, 4), A=[1])
    yield Case("ReduceL2", "y = ReduceL2(x, A)", x=t, A=[-1])
    yield Case("ReduceProd", "y = ReduceProd(x, A)", x=1 + t / 100, A=[-1])
    yield Case("ReduceLogSumExp", "y = ReduceLogSumExp(x, A)", x=t, A=[-1])
    yield Case("ArgMax, channels", "y = ArgMax<axis=1>(x)", x=x)
    yield Case("ArgMax, last axis", "y = ArgMax<axis=-1>(x)", x=t)
    yield Case("CumSum, middle axis", "y = CumSum(x, A)", x=t, A=1)
    yield Case("CumSum, last axis", "y = CumSum(x, A)", x=t, A=-1)


def softmaxes(size):
    x, t = image(size), tokens(size)
    yield Case("Softmax", "y = Softmax(x)", x=t)
    yield Case("Softmax of 16", "y = Softmax(x)", x=t.reshape(-1, 16))
    yield Case("Softmax of 2", "y = Softmax(x)", x=t.reshape(-1, 2))
    yield Case("Softmax, channels", "y = Softmax<axis=1>(x)", x=x)
    yield Case("LogSoftmax", "y = LogSoftmax(x)", x=t)
    yield Case("Hardmax", "y = Hardmax(x)", x=t)
    labels = integers(t.shape[1], high=t.shape[2])
    yield Case("cross entropy", "y = SoftmaxCrossEntropyLoss(x, z)", x=t[0], z=labels)


def norms(size):
    x, t = image(size), tokens(size)
    row, channel = normal(t.shape[2]), uniform(x.shape[1], low=1, high=2)
    yield Case("LayerNormalization", "y = LayerNormalization(x, G, G)", x=t, G=row)
    yield Case("RMSNormalization", "y = RMSNormalization(x, G)", x=t, G=row)
    yield Case("BatchNormalization", "y = BatchNormalization(x, G, G, G, G)", x=x, G=channel)
    yield Case("InstanceNormalization", "y = InstanceNormalization(x, G, G)", x=x, G=channel)
    yield Case(
        "GroupNormalization", "y = GroupNormalization<num_groups=8>(x, G, G)", x=x, G=channel
    )
    yield Case("LpNormalization", "y = LpNormalization(x)", x=t)
    yield Case("LRN", "y = LRN<size=5>(x)", x=x)


def pooling(size):
    x = image(size)
    halving = "kernel_shape=[2,2], strides=[2,2]"
    yield Case("MaxPool", "y = MaxPool<kernel_shape=[3,3], strides=[2,2], pads=[1,1,1,1]>(x)", x=x)
    yield Case("MaxPool with indices", f"y, i = MaxPool<{halving}>(x)", x=x)
    yield Case("MaxPool, 1-D", "y = MaxPool<kernel_shape=[3], strides=[2]>(x)", x=x[0])
    yield Case("MaxPool, 3-D", "y = MaxPool<kernel_shape=[2,2,2], strides=[2,2,2]>(x)", x=x[None])
    yield Case("AveragePool", f"y = AveragePool<{halving}>(x)", x=x)
    yield Case("LpPool", f"y = LpPool<{halving}>(x)", x=x)
    yield Case("GlobalAveragePool", "y = GlobalAveragePool(x)", x=x)
    yield Case("GlobalMaxPool", "y = GlobalMaxPool(x)", x=x)
    places = np.arange(x.size).reshape(x.shape) * 4
    yield Case("MaxUnpool", f"y = MaxUnpool<{halving}>(x, i)", x=x, i=places)


def resizing(size):
    x = normal(*size((1, 32, 14, 14), (1, 64, 64, 64)))
    photo = uniform(1, 3, *size((120, 160), (720, 1280)), high=255)
    smaller = [1, 3, *size((56, 56), (384, 384))]
    for mode in ("nearest", "linear", "cubic"):
        node = f'y = Resize<mode="{mode}">(x, "", S)'
        yield Case(f"{mode}, doubled", node, x=x, S=[1.0, 1.0, 2.0, 2.0])
    node = 'y = Resize<mode="linear", antialias={}>(x, "", "", S)'
    yield Case("linear, a photo", node.format(0), x=photo, S=smaller)
    yield Case("antialiased", node.format(1), x=photo, S=smaller)
    pixels = photo.transpose(0, 2, 3, 1).astype(np.uint8, order="C")
    yield Case("linear, uint8 pixels", node.format(0), 1e-2, x=pixels, S=[1, *smaller[2:], 3])


def sampling(size):
    x = normal(*size((1, 16, 28, 28), (1, 64, 96, 96)))
    photo = normal(1, 3, *size((64, 64), (512, 512)))

    def flow(x):
        axes = np.meshgrid(*(np.linspace(-1, 1, n, dtype="f") for n in x.shape[2:]), indexing="ij")
        return np.stack(axes[::-1], -1)[None] + normal(1, *x.shape[2:], len(axes), scale=0.02)

    yield Case("GridSample", "y = GridSample(x, g)", x=x, g=flow(x))
    yield Case("GridSample, a photo", "y = GridSample(x, g)", x=photo, g=flow(photo))
    for mode, border in (("nearest", "border"), ("cubic", "reflection")):
        node = f'y = GridSample<mode="{mode}", padding_mode="{border}">(x, g)'
        yield Case(f"GridSample, {mode}", node, x=x, g=flow(x))
    heads = normal(8, 32, *size((20, 20), (80, 80)))
    points = uniform(8, size(50, 300), 4, 2, low=-1)
    yield Case("GridSample, few points", "y = GridSample(x, g)", x=heads, g=points)
    volume = normal(1, 4, *size((12, 12, 12), (40, 40, 40)))
    yield Case("GridSample, 3-D", "y = GridSample(x, g)", x=volume, g=flow(volume))
    yield Case("AffineGrid", "y = AffineGrid(x, S)", x=normal(1, 2, 3), S=photo.shape)
    channels = x.shape[1]
    yield Case(
        "DeformConv",
        "y = DeformConv<pads=[1,1,1,1]>(x, W, o)",
        x=x,
        W=weights(channels, channels, 3, 3),
        o=normal(1, 18, *x.shape[2:]),
    )


def boxes(count, extent):
    corners = uniform(count, 2, high=extent * 0.7)
    return np.concatenate([corners, corners + other(corners) * 0.4 + 1], 1)


def detection(size):
    node = "y = NonMaxSuppression(b, s, M, O, T)"
    count = size(1000, 8400)
    found = boxes(count, 640)[None]
    scores = uniform(1, size(10, 80), count) ** 400
    yield Case("NonMaxSuppression, classes", node, b=found, s=scores, M=[100], O=[0.45], T=[0.25])
    scores = uniform(1, 1, count)
    yield Case("NonMaxSuppression, crowded", node, b=found, s=scores, M=[count], O=[0.6], T=[0.05])
    x = normal(*size((1, 32, 28, 28), (1, 256, 50, 50)))
    regions = boxes(size(16, 200), x.shape[2])
    first = np.zeros(len(regions), np.int64)
    node = "y = RoiAlign<output_height=7, output_width=7, sampling_ratio=2>(x, r, i)"
    yield Case("RoiAlign", node, x=x, r=regions, i=first)
    regions = np.pad(regions, ((0, 0), (1, 0)))
    yield Case("MaxRoiPool", "y = MaxRoiPool<pooled_shape=[7,7]>(x, r)", x=x, r=regions)


def layout(size):
    x, t = image(size), tokens(size)
    yield Case("Transpose to NHWC", "y = Transpose<perm=[0,2,3,1]>(x)", x=x)
    yield Case("Transpose, matrix", "y = Transpose(x)", x=t.reshape(-1, t.shape[2]))
    heads = t.reshape(*t.shape[:2], -1, 64)
    yield Case("Transpose, heads", "y = Transpose<perm=[0,2,1,3]>(x)", x=heads)
    pixels = integers(*size((96, 96), (480, 640)), 3, high=256, dtype=np.uint8)
    yield Case("Transpose, uint8 pixels", "y = Transpose<perm=[2,0,1]>(x)", x=pixels)
    yield Case("Concat", "y = Concat<axis=1>(x, z)", x=x, z=other(x))
    yield Case("Concat of pairs", "y = Concat<axis=-1>(x, x)", x=x[..., None])
    yield Case("Split", "y, z = Split<axis=-1, num_outputs=2>(x)", x=t)
    yield Case(
        "Slice, strided",
        "y = Slice(x, B, E, A, A2)",
        x=x,
        B=[0, 0],
        E=[999, 999],
        A=[2, 3],
        A2=[2, 2],
    )
    yield Case("Tile", "y = Tile(x, R)", x=x[:, :8], R=[1, 1, 2, 2])
    yield Case("Expand", "y = Expand(x, S)", x=t[..., :1], S=t.shape)
    yield Case("DepthToSpace", 'y = DepthToSpace<blocksize=2, mode="CRD">(x)', x=x)
    yield Case("SpaceToDepth", "y = SpaceToDepth<blocksize=2>(x)", x=x)


def padding(size):
    x = image(size)
    for mode in ("constant", "reflect", "edge"):
        node = f'y = Pad<mode="{mode}">(x, P)'
        yield Case(f"Pad, {mode}", node, x=x, P=[0, 0, 2, 2, 0, 0, 2, 2])
    yield Case("CenterCropPad", "y = CenterCropPad<axes=[2,3]>(x, S)", x=x, S=[24, 140])
    yield Case("Trilu", "y = Trilu(x)", x=tokens(size))


def indexing(size):
    t = tokens(size)
    rows, width = t.shape[1:]
    table = normal(4000, width)
    yield Case("Gather, rows", "y = Gather(T, i)", T=table, i=integers(*t.shape[:2], high=4000))
    yield Case("Gather, columns", "y = Gather<axis=2>(x, i)", x=t, i=integers(width, high=width))
    places = integers(*t.shape, high=width)
    yield Case("GatherElements", "y = GatherElements<axis=2>(x, i)", x=t, i=places)
    yield Case("GatherND", "y = GatherND(x, i)", x=t[0], i=integers(t.size // 8, 2, high=rows))
    yield Case(
        "OneHot", "y = OneHot(i, D, V)", i=integers(t.size // 64, high=64), D=64, V=[0.0, 1.0]
    )
    yield Case("NonZero", "y = NonZero(x)", x=t > 1.5)
    yield Case("Compress", "y = Compress<axis=1>(x, c)", x=t, c=normal(rows) > 0)
    lengths = integers(t.shape[0], low=rows // 2, high=rows)
    node = "y = ReverseSequence<batch_axis=0, time_axis=1>(x, n)"
    yield Case("ReverseSequence", node, x=t, n=lengths)
    yield Case("Range", "y = Range(Z, n, O)", Z=0, n=t.size // 4, O=1)


def scatter(size):
    t = tokens(size)
    x = t.reshape(-1, t.shape[2])
    rows, width = x.shape
    chosen = generator(rows).permutation(rows)[: rows // 2, None]
    yield Case("ScatterND, rows", "y = ScatterND(x, i, u)", x=x, i=chosen, u=x[: rows // 2])
    cells = np.stack(np.divmod(generator(rows).permutation(x.size)[: x.size // 8], width), 1)
    yield Case("ScatterND, elements", "y = ScatterND(x, i, u)", x=x, i=cells, u=normal(len(cells)))
    node = 'y = ScatterElements<axis={}, reduction="add">(x, i, x)'
    yield Case("ScatterElements", node.format(1), x=x, i=integers(rows, width, high=width))
    edges = integers(rows, 1, high=rows).repeat(width, 1)
    yield Case("ScatterElements, rows", node.format(0), x=x, i=edges)
    side = size(16, 64)
    node = "y = Col2Im<pads=[1,1,1,1]>(x, I, B)"
    yield Case("Col2Im", node, x=normal(1, 16 * 9, side * side), I=[side, side], B=[3, 3])


def sorting(size):
    node = "y, i = TopK(x, K)"
    yield Case("TopK, 50 logits", node, x=normal(size(1, 8), 32000), K=[50])
    yield Case("TopK, 5 classes", node, x=normal(size(8, 256), 1000), K=[5])
    yield Case("TopK, 2 of 8", node, x=normal(size(128, 8192), 8), K=[2])
    yield Case("TopK, 300 boxes", node, x=normal(1, size(2100, 24000)), K=[300])
    count = size(1000, 50000)
    yield Case("TopK, a whole sort", node, x=normal(count), K=[count])
    yield Case("Unique", "y, i, j, n = Unique(x)", x=integers(count, high=count // 10))


def products(size):
    n = size(64, 512)
    yield Case("Gemm", "y = Gemm<transB=1>(x, W, B)", x=normal(n, n), W=weights(n, n), B=normal(n))
    yield Case("MatMul, one row", "y = MatMul(x, W)", x=normal(1, 4 * n), W=weights(4 * n, 4 * n))
    x = normal(8, n // 2, 64)
    yield Case("MatMul, batched", "y = MatMul(x, z)", x=x, z=normal(8, 64, n // 2))
    tiny = normal(n * 16, 3, 3)
    yield Case("MatMul, 3 by 3", "y = MatMul(x, z)", x=tiny, z=other(tiny))
    for equation in ("bid,bjd->bij", "bid,bid->bi", "bid,bie->de"):
        node = f'y = Einsum<equation="{equation}">(x, z)'
        yield Case(f"Einsum {equation}", node, x=x, z=other(x))
    yield Case("Det", "y = Det(x)", x=tiny)


def convolutions(size):
    c, side = size(16, 64), size(16, 56)
    x, line = normal(1, c, side, side), normal(1, 2 * c, side * side)
    volume = normal(1, c // 2, 8, side // 2, side // 2)
    for name, attributes, operand, filters in (
        ("1-D", "pads=[1,1]", line, (2 * c, 2 * c, 3)),
        ("1-D of a waveform", "strides=[5]", normal(1, 1, side * 500), (4 * c, 1, 10)),
        ("1-D, depthwise", f"group={2 * c}, pads=[15,15]", line, (2 * c, 1, 31)),
        ("3-D", "pads=[1,1,1,1,1,1]", volume, (c, c // 2, 3, 3, 3)),
        ("3-D, depthwise", f"group={c // 2}, pads=[1,1,1,1,1,1]", volume, (c // 2, 1, 3, 3, 3)),
        ("dilated", "dilations=[2,2], pads=[2,2,2,2]", x, (c, c, 3, 3)),
        ("grouped", f"group={c // 4}, pads=[1,1,1,1]", x, (c, 4, 3, 3)),
        ("to one channel", "pads=[1,1,1,1]", x, (1, c, 3, 3)),
    ):
        yield Case(name, f"y = Conv<{attributes}>(x, W)", x=operand, W=weights(*filters))


def transposed_convolutions(size):
    c, side = size(16, 64), size(16, 56)
    x, line = normal(1, c, side, side), normal(1, 2 * c, side * 8)
    volume = normal(1, c, 4, side // 2, side // 2)
    doubling = "strides=[2,2], pads=[1,1,1,1]"
    for name, attributes, operand, filters in (
        ("2 by 2", "strides=[2,2]", x, (c, c // 2, 2, 2)),
        ("3 by 3", f"{doubling}, output_padding=[1,1]", x, (c, c, 3, 3)),
        ("4 by 4", doubling, x, (c, c, 4, 4)),
        ("to colours", doubling, x, (c, 3, 4, 4)),
        ("depthwise", f"{doubling}, group={c}", x, (c, 1, 4, 4)),
        ("1-D", "strides=[8], pads=[4,4]", line, (2 * c, c, 16)),
        ("3-D", "strides=[2,2,2]", volume, (c, c // 2, 2, 2, 2)),
    ):
        yield Case(name, f"y = ConvTranspose<{attributes}>(x, W)", x=operand, W=weights(*filters))


def recurrent(size):
    steps, batch, width = size((32, 1, 64), (64, 8, 256))
    for name, gates, directions, attributes in (
        ("RNN", 1, 1, ""),
        ("GRU", 3, 1, ", linear_before_reset=1"),
        ("LSTM", 4, 1, ""),
        ("LSTM, both ways", 4, 2, ', direction="bidirectional"'),
    ):
        node = f"y = {name.split(',')[0]}<hidden_size={width}{attributes}>(x, W, R, B)"
        w = normal(directions, gates * width, width, scale=width**-0.5)
        bias = normal(directions, 2 * gates * width)
        yield Case(name, node, x=normal(steps, batch, width), W=w, R=other(w), B=bias)


def signal(size):
    yield Case("DFT", "y = DFT(x)", x=normal(size(1, 64), 1024, 2))
    yield Case("DFT, real", "y = DFT<onesided=1>(x)", x=normal(size(4, 256), 256, 1))
    yield Case("DFT, long", "y = DFT<inverse=1>(x)", x=normal(1, size(4096, 65536), 2))
    sound = normal(1, size(4000, 48000), 1)
    for length in (400, 512):
        window = np.hanning(length).astype(np.float32)
        yield Case(f"STFT of {length}", "y = STFT(x, S, W)", x=sound, S=160, W=window)


def attention(size):
    def operands(heads, queries, keys, width=64, shared=1):
        k = normal(1, heads // shared, keys, width)
        return {"q": normal(1, heads, queries, width), "k": k, "v": other(k)}

    plain, causal = "y = Attention(q, k, v)", "y = Attention<is_causal=1>(q, k, v)"
    n = size(128, 1500)
    yield Case("plain", plain, **operands(6, n, n))
    yield Case("heads of 32", plain, **operands(4, n, n, width=32))
    yield Case("one query", plain, **operands(16, 1, n, shared=4))
    n = size(256, 4096)
    yield Case("one long head", plain, **operands(1, n, n))
    yield Case("causal", causal, **operands(2, n, n))
    n = size(49, 512)
    yield Case("with a bias", "y = Attention(q, k, v, b)", **operands(8, n, n), b=normal(8, n, n))
    x = normal(1, n, 512)
    node = "y = com.microsoft.MultiHeadAttention<num_heads=8>(q, k, v)"
    yield Case("MultiHeadAttention", node, q=x, k=other(x), v=x)
    node = "y = RotaryEmbedding<num_heads=8>(x, C, C, p)"
    yield Case("RotaryEmbedding", node, x=x, C=normal(n, 32), p=np.arange(n)[None])


def quantisers(size):
    x, t = image(size), tokens(size)
    q = integers(*x.shape, high=256, dtype=np.uint8)
    whole = {"S": 0.03, "Z": np.uint8(128)}
    channels = {"S": uniform(x.shape[1], low=0.02, high=0.04), "Z": q[0, :, 0, 0]}
    step = 1e-2  # A value may round the other way.
    for name, how in (("", whole), (", by channel", channels)):
        yield Case(f"QuantizeLinear{name}", "y = QuantizeLinear(x, S, Z)", step, x=x, **how)
        yield Case(f"DequantizeLinear{name}", "y = DequantizeLinear(x, S, Z)", x=q, **how)
    yield Case("DynamicQuantizeLinear", "y, s, z = DynamicQuantizeLinear(x)", step, x=t)
    n = size(64, 512)
    a = integers(n, n, high=256, dtype=np.uint8)
    w = integers(n, n, low=-64, high=64, dtype=np.int8)
    yield Case("MatMulInteger", "y = MatMulInteger(x, W)", x=a, W=w)
    node = "y = com.microsoft.QLinearAdd(x, S, Z, z, S, Z, S, Z)"
    yield Case("QLinearAdd", node, step, x=q, z=other(q), **whole)


def control_flow(size):
    trips, width = size((16, 64), (512, 1024))
    x = normal(trips, width)
    body = "b (int64 i, bool c, float[N] s) => (bool d, float[N] t) { d = Identity(c) t = Tanh(s) }"
    yield Case("Loop", f'y = Loop<body={body}>(n, "", x)', n=trips, x=x[0])
    body = "b (float[N] s, float[N] r) => (float[N] t, float[N] u) { t = Add(s, r) u = Relu(t) }"
    yield Case("Scan", f"y, z = Scan<body={body}, num_scan_inputs=1>(h, x)", h=x[0], x=x)
    then, otherwise = (f"b () => (float[M,N] {op}d) {{ {op}d = {op}(x) }}" for op in ("Abs", "Neg"))
    yield Case("If", f"y = If<then_branch={then}, else_branch={otherwise}>(c)", c=True, x=x)


def random_numbers(size):
    x = uniform(*image(size).shape)
    for op in ("RandomUniformLike", "RandomNormalLike", "Bernoulli"):
        yield Case(op, f"y = {op}(x)", np.inf, x=x)  # Only the shapes can agree.


FAMILIES = {
    "arithmetic": arithmetic,
    "functions": functions,
    "activations": activations,
    "logic": logic,
    "casts": casts,
    "other types": other_types,
    "reductions": reductions,
    "softmax": softmaxes,
    "norms": norms,
    "pooling": pooling,
    "resizing": resizing,
    "sampling": sampling,
    "detection": detection,
    "layout": layout,
    "padding": padding,
    "indexing": indexing,
    "scatter": scatter,
    "sorting": sorting,
    "products": products,
    "convolutions": convolutions,
    "transposed convolutions": transposed_convolutions,
    "recurrent": recurrent,
    "signal": signal,
    "attention": attention,
    "quantisers": quantisers,
    "control flow": control_flow,
    "random numbers": random_numbers,
}
SIZES = {"small": lambda small, _: small, "large": lambda _, large: large}
