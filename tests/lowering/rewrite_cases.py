"""For each rewrite of lowering: what it makes of a graph, and why it leaves look-alikes alone."""

from typing import NamedTuple


class Fires(NamedTuple):
    rewrite: str
    inputs: str
    before: str
    after: str  # A core graph. Names, and the order of lines, do not count.
    earlier: tuple[str, ...] = ()  # The rewrites that prepare the graph.


class Declines(NamedTuple):
    rewrite: str
    inputs: str
    body: str
    reason: str | None  # None if nothing must be said.
    earlier: tuple[str, ...] = ()


def number(value):
    return f"float32[]{{{value}}}"


def ints(*values):
    return f"int64[{len(values)}]{{{', '.join(map(str, values))}}}"


def near_misses(fires, *edits):
    """Each edit of a graph that fires is (old text, new text, ..., reason)."""
    for *pairs, reason in edits:
        text = f"{fires.inputs}|{fires.before}"
        for old, new in zip(pairs[::2], pairs[1::2], strict=True):
            assert old in text, old
            text = text.replace(old, new)
        yield Declines(fires.rewrite, *text.split("|"), reason, fires.earlier)


CASES = []


def case(*fields, earlier=(), but=()):
    fires = Fires(*fields, earlier)
    CASES.extend([fires, *near_misses(fires, *but)])


W = "float32[2,2]{0.3, -1.7, 0.9, 0.11}"
BIAS = "float32[2]{0.5, -1}"
ROWS = "x: float32[3,2]"
IMAGE = "x: float32[1,2,4,4]"
POINTWISE = "float32[2,2,1,1]{0.3, -1.7, 0.9, 0.11}"
DEPTHWISE = "float32[2,1,1,2]{0.7, 0.2, -0.6, 1.3}"
BYTES = "x: uint8[3,2]"
HALF = f"{number(0.5)}, uint8[]{{3}}"  # A scale and a zero point.
QUARTER = f"{number(0.25)}, uint8[]{{9}}"


case(
    "SimplifyQuantizers",
    BYTES,
    f"f = DequantizeLinear(x, {HALF})  y = QuantizeLinear(f, {HALF})  return y",
    "return x",
)
case(
    "SimplifyQuantizers",
    "x: uint8[3,2], z: uint8[3,2]",
    f"""f = DequantizeLinear(x, {HALF})  g = DequantizeLinear(z, {HALF})
        c = ConcatD(f, g, concat_dim=0, N=2)  y = QuantizeLinear(c, {HALF})  return y""",
    "y = ConcatD(x, z, concat_dim=0, N=2)  return y",
)
SPELLED_OUT_QUANTIZER = f"""d = RealDiv(f, {number(0.25)})  r = Round(d)
    low = Maximum(r, {number(0)})  high = Minimum(low, {number(255)})
    y = Cast(high, dst_type=uint8)  return y"""
CASES += [
    Declines(
        "SimplifyQuantizers",
        BYTES,
        f"f = DequantizeLinear(x, {HALF})  {SPELLED_OUT_QUANTIZER}",
        "node 'd' (RealDiv): it does not undo node 'f' (Mul in DequantizeLinear)",
    ),
    Declines(
        "SimplifyQuantizers",
        "x: uint8[3,2], z: float32[3,2]",
        f"""e = DequantizeLinear(x, {HALF})  g = Neg(z)  f = ConcatD(e, g, concat_dim=0, N=2)
            {SPELLED_OUT_QUANTIZER}""",
        "node 'f' (ConcatD): its part from node 'g' (Neg) is not dequantised",
    ),
    Declines(
        "SimplifyQuantizers",
        ROWS,
        "y = QuantizeLinear(x, float32[2]{0.5, 0.25})  return y",
        "its scale is not one positive constant for the whole tensor",
    ),
    Declines("SimplifyQuantizers", ROWS, f"y = RealDiv(x, {number(3)})  return y", None),
]

QUANTIZED_PRODUCT = f"""f = DequantizeLinear(x, {HALF})
    w = DequantizeLinear(int8[2,2]{{1, 2, 3, 4}}, float32[2]{{0.5, 2}}, axis=1)
    p = BatchMatMulV2(f, w)"""
# The weights are [n, k], and the scales of both factors have become one for each column.
BYTE_OPERANDS = "x, int8[2,2]{1, 3, 2, 4}, _, ADDEND, _, uint8[]{3}, _, _, _"
case(
    "FuseQuantizedProducts",
    BYTES,
    f"{QUANTIZED_PRODUCT}  return p",
    f"""p = QuantizedMatMul({BYTE_OPERANDS.replace("ADDEND", "_")}, float32[2]{{0.25, 1}},
                            dims=[3, 2])  return p""",
    but=[
        ("(f, w)", "(g, w)", "p =", "g = Tanh(f)  p =", "from 8 bits, but its input is not"),
        ("(f, w)", f"(f, {W})", "from 8 bits, but its weights are not"),
        ("axis=1", "axis=0", "of its weights [2,2] vary within an output channel"),
        (HALF, "float32[2]{0.5, 2}", "its input has more than one scale or zero point"),
        ("(f, w)", f"(g, {W})", "p =", "g = Tanh(f)  p =", None),
    ],
)
case(
    "FuseRequantization",
    BYTES,
    f"{QUANTIZED_PRODUCT}  a = Relu(p)  y = QuantizeLinear(a, {QUARTER})  return y",
    f"""y = QuantizedMatMul({BYTE_OPERANDS.replace("ADDEND", "_")}, float32[2]{{1, 4}},
                            dims=[3, 2], dtype=uint8, rounding=[9, 9, 255])  return y""",
    earlier=("FuseQuantizedProducts", "FuseEpilogues"),
    but=[
        ("return y", "return y, a", "its result is also an output of the graph"),
        (QUARTER, f"{number(0.25)}, int16[]{{9}}", "it quantises to int16"),
        ("return y", "return a", None),
    ],
)
case(
    "FuseQuantizedResiduals",
    "x: uint8[3,2], z: uint8[3,2]",
    f"""{QUANTIZED_PRODUCT}  q = QuantizeLinear(p, {QUARTER})  a = DequantizeLinear(q, {QUARTER})
        b = DequantizeLinear(z, {HALF})  s = Add(b, a)  y = QuantizeLinear(s, {HALF})  return y""",
    f"""y = QuantizedMatMul({BYTE_OPERANDS.replace("ADDEND", "z")}, float32[2]{{1, 4}},
            dims=[3, 2], dtype=uint8, rounding=[9, 0, 255],
            residual=[0.5, 1.0, 3.0, 9.0], residual_rounding=[3, 0, 255])  return y""",
    earlier=("FuseQuantizedProducts", "FuseRequantization"),
    but=[
        ("return y", "return s", "node 's' (Add): its result is not quantised again"),
        ("return y", "return y, q", "or also read without it"),
        ("z: uint8[3,2]", "z: uint8[1,2]", "its terms [1,2] and [3,2] differ in shape"),
        ("Add(b, a)", "Add(b, p)", None),
    ],
)
case(
    "FuseRequantization",
    BYTES,
    f"{QUANTIZED_PRODUCT}  a = Tanh(p)  y = QuantizeLinear(a, {QUARTER})  return y",
    f"""y = QuantizedMatMul({BYTE_OPERANDS.replace("ADDEND", "_")}, float32[2]{{0.25, 1}},
            dims=[3, 2], dtype=uint8, activation=[4.0, 0.0, 0.0], divisor=0.25,
            rounding=[9, 0, 255])  return y""",
    earlier=("FuseQuantizedProducts", "FuseEpilogues"),
)


def table(function):
    return f"table={[min(max(round(function(byte)), 0), 255) for byte in range(256)]}"


case(
    "FuseByteFunctions",
    "x: uint8[3,2], z: uint8[3,2]",
    f"""f = DequantizeLinear(x, {HALF})  g = Mul(f, f)  h = Sub(g, {number(2)})
        y = QuantizeLinear(h, {QUARTER})  return y""",
    f"y = MapBytes(x, dims=[3, 2], {table(lambda byte: (byte - 3) ** 2 + 1)})  return y",
    but=[
        (number(2), BIAS, "node 'h' (Sub): its constant [2] is more than one number"),
        ("g = Mul(f, f)", f"e = DequantizeLinear(z, {HALF})  g = Mul(f, e)", None),
        ("Mul(f, f)", "SoftmaxV2(f)", None),
        ("return y", "return h", None),
    ],
)
case(
    "FuseTables",
    BYTES,
    f"""{QUANTIZED_PRODUCT}  q = QuantizeLinear(p, {QUARTER})  a = DequantizeLinear(q, {QUARTER})
        b = Abs(a)  y = QuantizeLinear(b, {QUARTER})  return y""",
    f"""y = QuantizedMatMul({BYTE_OPERANDS.replace("ADDEND", "_")}, float32[2]{{1, 4}},
            dims=[3, 2], dtype=uint8, rounding=[9, 0, 255],
            {table(lambda byte: abs(byte - 9) + 9)})  return y""",
    earlier=("FuseQuantizedProducts", "FuseRequantization", "FuseByteFunctions"),
    but=[
        ("return y", "return y, q", "its result is also an output of the graph"),
        ("DequantizeLinear(q", "DequantizeLinear(x", None),
    ],
)
case(
    "FuseByteArithmetic",
    "x: uint8[3,2], z: uint8[2]",
    f"""a = DequantizeLinear(x, {HALF})  b = DequantizeLinear(z, {QUARTER})  s = Sub(a, b)
        r = Relu(s)  y = QuantizeLinear(r, {HALF})  return y""",
    """y = CombineBytes(x, z, dims=[3, 2], residual=[1.0, -0.5, 9.0, 3.0],
                        residual_rounding=[3, 3, 255])  return y""",
    but=[
        ("Relu", "Tanh", "node 's' (Sub): an activation other than Relu or Clip follows it"),
        ("return y", "return s", "node 's' (Sub): its result is not quantised again"),
        ("return y", "return y, r", "its result is also an output of the graph"),
        (f"(r, {number(0.5)}", f"(r, {number(0.0001)}", "the scale of its result is too far"),
        ("Sub(a, b)", f"Sub(a, {BIAS})", None),
    ],
)
case(
    "FuseQuantizers",
    ROWS,
    f"g = Mul(x, {BIAS})  s = Add({number(2)}, g)  y = QuantizeLinear(s, {HALF})  return y",
    f"""y = FusedQuantize(x, {BIAS}, {number(2)}, dims=[3, 2], divisor=0.5,
                          rounding=[3, 0, 255])  return y""",
    but=[
        ("uint8[]{3}", "int16[]{3}", "it quantises to int16"),
        ("return y", "return s", None),
    ],
)
case(
    "FuseQuantizedAverages",
    "x: uint8[1,2,4,4]",
    f"""f = DequantizeLinear(x, {HALF})
        y = AveragePool(f, kernel_shape=[1, 2], pads=[0, 1, 0, 0], count_include_pad=1)
        return y""",
    """y = QuantizedConv(x, int8[2,1,1,2]{1, 1, 1, 1}, _, _, _, uint8[]{3}, _, _, _,
            float32[2]{0.25, 0.25}, dims=[1, 2, 4, 4], group=2, pads=[0, 1, 0, 0])  return y""",
    but=[
        ("count_include_pad=1", "count_include_pad=0", "its windows at the edges count fewer"),
        ("pads=", "strides=[1, 2], ceil_mode=1, pads=", "its windows at the edges count fewer"),
        ("uint8[1,2,", "uint8[1,1,", "has no fixed number of channels above 1"),
        ("y = AveragePool(f", "g = Tanh(f)  y = AveragePool(g", None),
    ],
)
case(
    "FuseQuantizedAverages",
    "x: uint8[1,2,4,4]",
    f"f = DequantizeLinear(x, {HALF})  y = ReduceMean(f, {ints(2, 3)})  return y",
    "y = QuantizedMean(x, dims=[1, 2], scale=0.5, zero=3)  return y",
    but=[(ints(2, 3), ints(1, 3), "it does not average all axes but the batch and the channels")],
)

case(
    "FuseRotary",
    "x: float32[1,2,3,4], cos: float32[3,4], sin: float32[3,4]",
    """low, high = SplitD(x, split_dim=-1, num_split=2)  minus = Neg(high)
       turned = ConcatD(minus, low, concat_dim=-1, N=2)
       a = Mul(x, cos)  b = Mul(turned, sin)  y = Add(a, b)  return y""",
    "y = FusedRotary(x, cos, sin, dims=[1, 2, 3, 4])  return y",
    but=[
        ("(minus, low", "(low, minus", "node 'turned' (ConcatD): its parts are not -x[half:]"),
        ("[1,2,3,4]", "[2,3,4]", "its result [2,3,4] is not of the four axes"),
        ("Mul(x, cos)", "Mul(sin, cos)", "node 'y' (Add): its other term is not x * cos"),
        ("return y", "return y, b", "node 'b' (Mul): its result is also an output"),
        ("float32", "float16", "it computes in float16"),
        ("(minus, low", "(high, low", None),
    ],
)

HEADS = "q: float32[1,2,3,4], k: float32[1,2,5,4], v: float32[1,2,5,6], mask: float32[3,5]"
case(
    "FuseAttention",
    HEADS,
    f"""kt = Transpose(k, {ints(0, 1, 3, 2)})  s = BatchMatMulV2(q, kt)  t = Mul(s, {number(0.5)})
        u = Add(t, mask)  p = SoftmaxV2(u)  y = BatchMatMulV2(p, v)  return y""",
    """y = FusedAttention(q, k, v, mask, scale=0.5, fill=0.0, guard_nan=false, dims=[1, 2, 3, 6])
       return y""",
    but=[
        ("return y", "return y, p", "node 'p' (SoftmaxV2): its result is also an output"),
        ("return y", "spy = Neg(t)  return y, spy", "node 't' (Mul): its result is also read by "
         "node 'spy' (Neg)"),
        ("Add(t, mask)", "Tanh(t)", "node 'u' (Tanh): it stands between the product of queries"),
        (number(0.5), "mask", "node 't' (Mul): it does not scale the scores by one finite"),
        ("p = SoftmaxV2(u)", f"w = Mul(u, {number(2)})  p = SoftmaxV2(w)",
         "node 'w' (Mul): it comes after the mask in node 'u' (Add)"),
        ("p = SoftmaxV2(u)", "w = SoftmaxV2(u)  p = Mul(w, mask)",
         "node 'p' (Mul): it stands between the softmax and the product with the values"),
        ("u = Add(t, mask)", f"r = Reshape(t, {ints(2, 3, 5)})  u = Add(r, mask)",
         "node 'r' (Reshape): it reshapes the scores, and nothing undoes that"),
        ("SoftmaxV2(u)", "SoftmaxV2(u, axes=[2])", "does not run along the last axis"),
        ("[1,2,5,6]", "[2,1,2,5,6]", "its result [2,1,2,3,6] has more than the four axes"),
        ("p = SoftmaxV2(u)",
         "h = Cast(u, dst_type=float16)  w = Cast(h, dst_type=float32)  p = SoftmaxV2(w)",
         "it converts the scores to float16"),
        ("return y", "return p", None),
        ("SoftmaxV2(u)", "SoftmaxV2(mask)", None),
    ],
)  # fmt: skip
case(
    "FuseAttention",
    "q: float32[N,4], k: float32[4,5], v: float32[5,6], hide: bool[5]",
    f"""a = Mul(q, {number(4)})  s = BatchMatMulV2(a, k)  u = SelectV2(hide, {number(-9)}, s)
        p = SoftmaxV2(u)  y = BatchMatMulV2(p, v)  return y""",
    f"""qs = ShapeValue(values=[1, 1, q[0], 4], shape=[4])  q4 = Reshape(q, qs, allowzero=1)
        k4 = Reshape(k, {ints(1, 1, 4, 5)}, allowzero=1)  kt = Transpose(k4, {ints(0, 1, 3, 2)})
        v4 = Reshape(v, {ints(1, 1, 5, 6)}, allowzero=1)  keep = LogicalNot(hide)
        f = FusedAttention(q4, kt, v4, _, keep, scale=4.0, fill=-9.0, guard_nan=false,
                           dims=[1, 1, q[0], 6])
        ys = ShapeValue(values=[q[0], 6], shape=[2])  y = Reshape(f, ys, allowzero=1)  return y""",
    but=[
        ("(a, k)", f"(a, float32[4,5]{{{', '.join(['0.3'] * 20)}}})", "its keys are constants"),
    ],
)

case(
    "FuseNorms",
    "x: float32[3,2], z: float32[3,2]",
    f"""m = ReduceMean(x, {ints(-1)}, keep_dims=true)  c = Sub(x, m)  s = Mul(c, c)
        v = ReduceMean(s, {ints(1)}, keep_dims=true)  e = Add(v, {number(0.5)})
        r = Sqrt(e)  y = RealDiv(c, r)  return y""",
    "y = Normalize(x, epsilon=0.5, center=true)  return y",
    but=[
        (ints(1), ints(0), "node 'v' (ReduceMean): it must average along the last axis"),
        ("Sqrt(e)", "Sqrt(v)", "node 'r' (Sqrt): no epsilon is added"),
        (number(0.5), BIAS.replace("-", ""), "the epsilon that it adds is not one constant"),
        ("RealDiv(c, r)", "RealDiv(z, r)", "node 's' (Mul) squares is not divided by this root"),
        ("return y", "return y, r", "node 'r' (Sqrt): its result is also an output"),
        ("float32", "float64", "it computes in float64"),
        ("return y", "return v", None),
    ],
)
case(
    "FuseGroupNorms",
    IMAGE,
    f"""p = Conv(x, {POINTWISE})  r = Reshape(p, {ints(1, 1, 32)})
        n = Normalize(r, epsilon=0.5, center=true)  i = Reshape(n, {ints(1, 2, 4, 4)})
        g = Mul(i, float32[2,1,1]{{2, 3}})  s = Add(g, float32[2,1,1]{{4, 5}})
        y = Tanh(s)  return y""",
    f"""p = Conv(x, {POINTWISE})
        y = FusedGroupNorm(p, float32[2]{{2, 3}}, float32[2]{{4, 5}}, groups=1, epsilon=0.5,
                           activation=[4.0, 0.0, 0.0], dims=[1, 2, 4, 4])  return y""",
    but=[
        ("1, 1, 32", "1, 4, 8", "its rows [1,4,8] are no fixed groups of the channels"),
        ("Reshape(p,", "Reshape(x,", None),
    ],
)
case(
    "FuseGains",
    "x: float32[3,2], z: float32[3,2]",
    f"""n = Normalize(x, epsilon=0.5, center=false)  g = Mul(n, float32[1,2]{{2, 3}})
        y = Add({BIAS}, g)  return y""",
    f"y = Normalize(x, float32[2]{{2, 3}}, {BIAS}, epsilon=0.5, center=false)  return y",
    but=[
        ("[1,2]{2, 3}", "[3,1]{2, 3, 4}", "node 'g' (Mul): its operand [3,1] is not a vector"),
        ("return y", "return y, n", "node 'n' (Normalize): its result is also an output"),
        ("float32[1,2]{2, 3}", "z", None),
    ],
)

case(
    "FoldScales",
    "x: float32[3,2], z: float32[3,2]",
    f"""p = BatchMatMulV2(x, {W})  a = Add(p, {BIAS})  m = Mul(a, float32[2]{{2, -1}})
        y = Relu(m)  return y""",
    """p = FusedMatMul(x, float32[2,2]{0.6, 1.7, 1.8, -0.11}, float32[2]{1, 1}, dims=[3, 2])
       y = Relu(p)  return y""",
    but=[
        ("[2]{2, -1}", "[3,1]{2, 3, 4}", "node 'm' (Mul): its scale [3,1] is neither one number"),
        ("{2, -1}", "{2, 1e20}", "so the weights could overflow or vanish"),
        (W, "float32[2,2]{1, 1, 0, 1}", "{2, -1}", "{9, 9}", "are small integers"),
        ("float32[2]{2, -1}", "z", None),
    ],
)
case(
    "FuseEpilogues",
    "x: float32[3,2], skip: float32[3,2], gate: float32[3,2]",
    f"""p = BatchMatMulV2(x, {W})  a = Add(p, {BIAS})  b = Add(skip, a)
        s = Sigmoid(b)  c = Mul(b, s)  y = Mul(c, gate)  return y""",
    f"""y = FusedMatMul(x, {W}, {BIAS}, skip, gate, activation=[5.0, 1.0, 0.0], gate=true,
                        dims=[3, 2])  return y""",
)
# The first product cannot take the sum, and need not say so, since the second does.
case(
    "FuseEpilogues",
    ROWS,
    f"p = BatchMatMulV2(x, {W})  q = BatchMatMulV2(p, {W})  y = Add(p, q)  return y",
    f"p = BatchMatMulV2(x, {W})  y = FusedMatMul(p, {W}, _, p, dims=[3, 2])  return y",
)
case(
    "FuseEpilogues",
    "x: float32[1,2,4,4], z: float32[1,2,4,3], row: float32[3]",
    f"p = Conv(x, {DEPTHWISE}, group=2)  y = Tanh(p)  return y",
    f"""y = FusedConv(x, {DEPTHWISE}, activation=[4.0, 0.0, 0.0], dims=[1, 2, 4, 3], group=2,
                      strides=[], dilations=[], pads=[], auto_pad="NOTSET")  return y""",
    but=[
        ("return y", "spy = Abs(p)  return y, spy", "its result is also read by node 'spy' (Abs)"),
        ("Tanh", "Erf", "node 'y' (Erf): it is part of a formula that is no activation"),
        ("Tanh(p)", "Add(p, z)", "node 'p' (Conv) is depthwise, and so can add no residual"),
        ("Tanh(p)", "Add(p, row)", "node 'y' (Add): it adds [3] to [1,2,4,3], which is neither"),
        ("return y", "return p", None),
    ],
)


def columns(name, first, count):
    return f"{name} = Window(j, {ints(0, first)}, {ints(3, count)}, {ints(1, 1)})"


case(
    "JoinSiblings",
    "x: float32[3,2], z: float32[3,2]",
    f"""p = BatchMatMulV2(x, {W})  a = Add(p, {BIAS})
        b = BatchMatMulV2(x, float32[2,1]{{5, 6}})  return a, b""",
    f"""j = FusedMatMul(x, float32[2,3]{{0.3, -1.7, 5, 0.9, 0.11, 6}}, float32[3]{{0.5, -1, 0}},
                        dims=[3, 3])
        {columns("a", 0, 2)}  {columns("b", 2, 1)}  return a, b""",
    earlier=("FuseEpilogues",),
    but=[
        (f"Add(p, {BIAS})", "Relu(p)", "node 'p' (BatchMatMulV2): it reads the same rows as "
         "node 'b' (BatchMatMulV2), but has an activation"),
        ("b = BatchMatMulV2(x", "b = BatchMatMulV2(z", None),
    ],
)  # fmt: skip

WINDOW = 'strides=[], dilations=[], pads=[], auto_pad="NOTSET"'
VOLUME = "x: float32[1,16,2,4,4]"
TAPS = "{" + ", ".join(str(i % 7 / 10) for i in range(16 * 16 * 9)) + "}"
case(
    "FlattenVolumes",
    VOLUME,
    f"w = Const(value=float32[16,16,1,3,3]{TAPS})  y = Conv(x, w)  return y",
    f"""v = Transpose(x, {ints(0, 2, 3, 4, 1)})  p = Reshape(v, {ints(2, 4, 4, 16)}, allowzero=1)
        i = Transpose(p, {ints(0, 3, 1, 2)})  w = Const(value=float32[16,16,1,3,3]{TAPS})
        u = Transpose(w, {ints(0, 2, 1, 3, 4)})  f = Reshape(u, {ints(16, 16, 3, 3)}, allowzero=1)
        c = FusedConv(i, f, dims=[2, 16, 2, 2], group=1, strides=[], dilations=[],
                      pads=[0, 0, 0, 0], auto_pad="NOTSET")
        t = Transpose(c, {ints(0, 2, 3, 1)})  r = Reshape(t, {ints(1, 2, 2, 2, 16)}, allowzero=1)
        y = Transpose(r, {ints(0, 4, 1, 2, 3)})  return y""",
    but=[
        ("return y", "return y, w", "its filter is not a constant that it alone reads"),
        ("16,2,4,4", "16,D,4,4", "the depth of its input [1,16,x[2],4,4] or its padding is open"),
        ("16,2,4,4", "16,99,512,512", "planes of [1,16,99,512,512] would take over 1 GiB"),
        ("Conv(x, w)", "Conv(x, w, strides=[1, 2, 2])", None),
    ],
)
case(
    "FuseExpansions",
    IMAGE,
    f"e = Conv(x, {POINTWISE}, {BIAS})  a = Tanh(e)  y = Conv(a, {DEPTHWISE}, group=2)  return y",
    f"""y = FusedConv(x, {DEPTHWISE}, _, _, _, {POINTWISE}, {BIAS}, group=2, {WINDOW},
                      expansion_activation=[4.0, 0.0, 0.0], dims=[1, 2, 4, 3])  return y""",
    earlier=("FuseEpilogues",),
    but=[
        (f"{BIAS})", f"{BIAS}, strides=[2, 2])", "node 'e' (Conv): it is not a 1x1 convolution"),
        ("return y", "return y, a", "node 'e' (Conv): its result is also an output"),
        ("Tanh(e)", "Add(e, x)", "it has a residual or gate of its own"),
        ("[1,2,4,4]", "[1,3,4,4]", "[2,2,1,1]{", "[2,3,1,1]{1, 2, ", "it narrows 3 channels to 2"),
        (f"{DEPTHWISE}, group=2", POINTWISE, None),
    ],
)
case(
    "FuseMeans",
    IMAGE,
    f"y = Conv(x, {DEPTHWISE}, group=2)  m = ReduceMean(y, {ints(2, 3)})  return y, m",
    f"""y, rows = FusedConvWithMeans(x, {DEPTHWISE}, group=2, {WINDOW}, dims=[1, 2, 4, 3])
        m = ReduceMean(rows, {ints(2, 3)})  return y, m""",
    but=[
        (ints(2, 3), ints(2), "node 'm' (ReduceMean): it does not average along the last axis"),
        (f"{DEPTHWISE}, group=2", POINTWISE, None),
    ],
)
case(
    "FuseGates",
    "x: float32[1,2,4,4], gate: float32[1,2,1,1]",
    f"g = Mul(gate, x)  y = Conv(g, {POINTWISE})  return y",
    f"""flat = Reshape(gate, {ints(1, 2)}, allowzero=1)
        y = FusedConv(x, {POINTWISE}, _, _, _, _, _, flat, group=1, {WINDOW}, dims=[1, 2, 4, 4])
        return y""",
    but=[
        (POINTWISE, f"{DEPTHWISE}, group=2", "node 'y' (Conv): it is not a 1x1 convolution"),
        ("[1,2,4,4]", "[3,2,4,4]", "its gate [1,2,1,1] does not have one number for each image"),
        ("return y", "return y, g", "node 'g' (Mul): its result is also an output"),
        ("gate: float32[1,2,1,1]", "gate: float32[1,2,4,4]", None),
    ],
)

case(
    "FusePreactivations",
    IMAGE,
    f"""p = Conv(x, {DEPTHWISE}, group=2)  c = ConcatD(p, p, concat_dim=2)
        g = Mul(c, float32[2,1,1]{{2, 3}})  s = Add(g, float32[2,1,1]{{4, 5}})
        t = Tanh(s)  y = Conv(t, {POINTWISE})  return y""",
    f"""p = Conv(x, {DEPTHWISE}, group=2)  c = ConcatD(p, p, concat_dim=2)
        t = FusedConv(c, float32[2,1,1,1]{{2, 3}}, float32[2]{{4, 5}}, activation=[4.0, 0.0, 0.0],
                      dims=[1, 2, 8, 3], group=2, strides=[], dilations=[], pads=[],
                      auto_pad="NOTSET")
        y = Conv(t, {POINTWISE})  return y""",
    but=[
        (
            f"Conv(t, {POINTWISE})",
            "Abs(t)",
            "it reads the result of node 'g' (Mul), and is no conv",
        ),
        ("ConcatD(p, p,", "ConcatD(x, x,", None),
    ],
)
case(
    "FuseGelu",
    ROWS,
    f"""a = RealDiv(x, {number(2**0.5)})  e = Erf(a)  s = Add(e, {number(1)})
        h = Mul(x, {number(0.5)})  y = Mul(s, h)  return y""",
    "y = FusedGelu(x, dims=[3, 2])  return y",
    but=[
        ("{0.5}", "{0.51}", "node 'e' (Erf): it is part of a formula that is not GELU"),
        ("return y", "return y, h", "node 'h' (Mul)"),
        ("float32", "float64", None),
        ("Erf(a)", "Tanh(x)", None),
        ("Add(e", "Sub(e", None),
    ],
)
case(
    "FuseGelu",
    ROWS,
    f"""q = Mul(x, x)  c = Mul(q, x)  k = Mul({number(0.044715)}, c)  u = Add(k, x)
        a = Mul(u, {number(0.7978845608)})  t = Tanh(a)  s = Add({number(1)}, t)  p = Mul(x, s)
        g = Mul(p, {number(0.5)})  r = Relu(x)  y = Add(g, r)  return y""",
    "g = FusedGeluTanh(x, dims=[3, 2])  r = Relu(x)  y = Add(g, r)  return y",
    but=[("0.044715", "0.0447", "node 't' (Tanh): its argument is not sqrt(2 / pi)")],
)

case(
    "NestConcats",
    "a: float32[1], b: float32[2], c: float32[3], d: float32[4]",
    """first = ConcatD(a, b, c, concat_dim=0, N=3)  later = ConcatD(a, b, c, d, concat_dim=0, N=4)
       return first, later""",
    """first = ConcatD(a, b, c, concat_dim=0, N=3)  later = ConcatD(first, d, concat_dim=0, N=2)
       return first, later""",
    but=[
        ("a, b, c, d,", "a, b, d, c,", "only its first 2 parts are those of node 'first'"),
        ("a, b, c, d,", "d, a, b, c,", None),
    ],
)
case(
    "MarkDirectSums",
    IMAGE,
    f"p = Conv(x, {POINTWISE})  n = Neg(p)  y = Less(p, {number(0)})  return y, n",
    f"""p = Conv(x, {POINTWISE}, _direct_sums=true)  n = Neg(p)  y = Less(p, {number(0)})
        return y, n""",
    but=[
        ("return y, n", "z = SelectV2(y, n, p)  return z", "node 'y' (Less) compares its result, "
         "but only to look for infinity or to choose"),
        ("return y, n", "return n", None),
    ],
)  # fmt: skip
