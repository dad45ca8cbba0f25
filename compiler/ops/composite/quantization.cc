// Quantised arithmetic. Lowering finds the products with constant weights in these formulas, and
// runs them on bytes (lowering/rewrites). Other matrix products run on 16-bit integers.
#include <cmath>
#include <limits>

#include "compiler/ops/composite/block_quantization.h"
#include "compiler/ops/composite/windows.h"
#include "compiler/ops/core/window.h"
#include "compiler/ops/formula.h"
#include "compiler/ops/inference.h"

namespace ge::composite {
namespace {

// One number, or one for each index of an axis.
Array PerChannel(Array parameter, int64_t axis, int64_t rank) {
  if (!parameter) return parameter;
  if (parameter.count() == 1) return parameter.Scalar();
  return parameter.rank() == 1 ? parameter.Along(axis, rank) : parameter;
}

// A scale or a zero point, in a shape that broadcasts against x.
Array Spread(Array parameter, Array x) {
  const int64_t axis = Int(x.op(), "axis");
  const int64_t block = Int(x.op(), "block_size");
  if (!parameter || block <= 0 || parameter.count() == 1)
    return PerChannel(parameter, axis, x.rank());
  return parameter.Gather(axis, Iota(x.op(), x.dim(axis)) / block);
}

Array Centred(Array x, Array zero_point) {
  const Array wide = x.As(DataType::kFloat);
  return zero_point ? wide - wide.Like(zero_point) : wide;
}

// `steps` counts units of the scale.
Array Quantized(Array steps, Array zero_point, DataType dtype, int64_t bits = 0) {
  const Array whole = Round(steps).Widened();
  return (zero_point ? whole + whole.Like(zero_point) : whole).Saturated(dtype, bits);
}

Array QuantizeLinear(Expansion& op, Array x, Array scale, Array zero_point) {
  const DataType dtype =
      DataTypeOr(op, "output_dtype", zero_point ? zero_point.dtype() : DataType::kUint8);
  // Unless the node asks for it, x is not narrowed to a 16-bit scale's type, which it may overflow.
  const DataType own = IsFloat(scale.dtype()) ? scale.dtype() : DataType::kFloat;
  const bool narrows = SizeOf(own) == 2 && x.dtype() != own;
  const DataType precision = DataTypeOr(op, "precision", narrows ? DataType::kFloat : own);
  return Quantized(x.As(precision) / Spread(scale, x).As(precision), Spread(zero_point, x), dtype,
                   Int(op, "bits"));
}

// The nearest number of `mantissa_bits`, whose exponent is at least `least_exponent`.
Array QuantizeToFloats(Expansion& op, Array input, Array scale, Array zero_point) {
  constexpr int64_t kExponentMask = 0x7F800000;
  Array x = input.As(DataType::kFloat);
  if (scale) x = x / x.Like(Spread(scale, x));
  if (zero_point) x = x + x.Like(Spread(zero_point, x));
  const double largest = Float(op, "largest");
  const std::string_view overflow = Choice(op, "overflow", {"saturate", "infinity", "nan"});
  const double limit = overflow == "saturate" ? largest : 2 * largest;
  x = Clamp(x, -limit, limit);
  const Array bits = Apply("BitCast", {x}, {{"to", DataType::kInt32}});
  const Array power =
      Apply("BitCast", {Apply("BitwiseAnd", {bits, kExponentMask})}, {{"to", DataType::kFloat}});
  const Array step =
      Maximum(power, std::exp2(Int(op, "least_exponent"))) * std::exp2(-Int(op, "mantissa_bits"));
  const Array y = Round(x / step) * step;
  if (overflow == "saturate") return y.As(DataType::kFloat16);
  const double factor = overflow == "nan" ? std::numeric_limits<double>::quiet_NaN() : kInfinity;
  return Where(Abs(y) > largest, y * factor, y).As(DataType::kFloat16);
}

Array DequantizeLinear(Expansion& op, Array x, Array scale, Array zero_point) {
  const DataType dtype = DataTypeOr(op, "output_dtype", scale.dtype());
  const int64_t block = Int(op, "block_size");
  const auto is_blocked = [&](Array array) { return !array || array.dims() == scale.dims(); };
  if (block > 0 && IsFixed(*x.value()) && IsInteger(x.dtype()) && SizeOf(x.dtype()) == 1 &&
      x.rank() >= 2 && x.count() != 0 && scale.rank() == x.rank() && scale.count() != 1 &&
      IsFloat(scale.dtype()) && is_blocked(zero_point) &&
      (!zero_point || zero_point.dtype() == x.dtype()))
    return DequantizedInBlocks(x, scale, zero_point, Int(op, "axis"), block, dtype);
  const Array y = Centred(x, Spread(zero_point, x)) * Spread(scale, x).As(DataType::kFloat);
  return y.As(dtype);
}

Arrays DynamicQuantizeLinear(Expansion& /*op*/, Array x) {
  Arrays results = ApplyAll("DynamicQuantize", {x.As(DataType::kFloat)});
  results[1] = results[1].As(x.dtype());
  return results;
}

void InferDynamicQuantize(Inference& op) {
  op.SetOutput(0, DataType::kUint8, op.dims(0));
  op.SetOutput(1, DataType::kFloat, Dims());
  op.SetOutput(2, DataType::kUint8, Dims());
}

// The operands are floats that hold small integers.
Array ExactProduct(Array a, Array b) {
  if (a.rank() < 2 || b.rank() < 2) return MatMul(a.As(DataType::kInt32), b.As(DataType::kInt32));
  a.op().Require(Equal(b.dim(-2), a.dim(-1)), "a has {} columns but b has {} rows",
                 {a.dim(-1), b.dim(-2)});
  const Expr odd = FloorMod(b.dim(-2), 2);
  const auto with_even_depth = [odd](Array x, int64_t axis) {
    return (odd == 0 ? x : x.Pad(axis, 0, odd, 0)).As(DataType::kInt16);
  };
  return Apply("MatMulInt16", {with_even_depth(a, -1), with_even_depth(b, -2)});
}

Array MatMulInteger(Expansion& /*op*/, Array a, Array b, Array a_zero, Array b_zero) {
  return ExactProduct(Centred(a, PerChannel(a_zero, 0, 2)), Centred(b, PerChannel(b_zero, 1, 2)));
}

Array QLinearMatMul(Expansion& op, Array a, Array a_scale, Array a_zero, Array b, Array b_scale,
                    Array b_zero, Array y_scale, Array y_zero) {
  const Array factor =
      PerChannel(a_scale, 0, 2) * PerChannel(b_scale, 1, 2) / PerChannel(y_scale, 0, 2);
  return Quantized(MatMulInteger(op, a, b, a_zero, b_zero).As(DataType::kFloat) * factor,
                   PerChannel(y_zero, 0, 2), y_zero.dtype());
}

// The float convolution may use Winograd's method, which rounds; a matrix product does not.
Array ConvInteger(Expansion& op, Array x, Array filter, Array x_zero, Array filter_zero) {
  op.RequireRank(1, x.rank());
  const auto fixed = [](Array array) { return !array || array.value()->constant() != nullptr; };
  if (fixed(filter) && fixed(filter_zero) && (!x_zero || x_zero.count() == 1)) {
    const auto whole = [](Array array, Array zero) {
      return Centred(array, PerChannel(zero, 0, array.rank())).As(DataType::kInt32);
    };
    return Apply("Conv", {whole(x, x_zero), whole(filter, filter_zero)}, AttrsFor(op, "Conv"));
  }
  const Expr groups = PositiveInt(op, "group");
  const Array columns = Stack(WindowTaps(Centred(x, PerChannel(x_zero, 1, x.rank())), 0), 2);
  const Dims positions = columns.dims(3, columns.rank());
  const Array rows = Centred(filter, PerChannel(filter_zero, 0, x.rank())).MergeAxes(1, x.rank());
  return ExactProduct(rows.SplitAxis(0, {groups, ExactQuotient(op, filter.dim(0), groups)}),
                      columns.Reshape({x.dim(0), groups, rows.dim(1), Product(positions)}))
      .Reshape(Joined({x.dim(0), filter.dim(0)}, positions));
}

Array QLinearConv(Expansion& op, Array x, Array x_scale, Array x_zero, Array filter,
                  Array filter_scale, Array filter_zero, Array y_scale, Array y_zero, Array bias) {
  const Array sum =
      Apply("Conv",
            {Centred(x, x_zero.Scalar()), Centred(filter, PerChannel(filter_zero, 0, x.rank())),
             bias ? bias.As(DataType::kFloat) : bias},
            AttrsFor(op, "Conv"));
  return Quantized(
      sum * (x_scale.Scalar() * PerChannel(filter_scale, 1, x.rank()) / y_scale.Scalar()),
      y_zero.Scalar(), y_zero.dtype());
}

std::vector<OpDef> QuantizationOps() {
  const AttrDef output_dtype = AttrDef::Optional("output_dtype", AttrType::kDataType);
  return {
      {.name = "QuantizeLinear",
       .doc = "y = round(x / scale) + zero_point, limited to its type or to fewer `bits`.",
       .inputs = {"x", "scale", "zero_point?"},
       .attrs = {{"axis", 1},
                 {"block_size", 0},
                 output_dtype,
                 AttrDef::Optional("precision", AttrType::kDataType),
                 {"bits", 0}},
       .expand = Formula(QuantizeLinear)},
      {.name = "QuantizeToFloats",
       .doc = "x / scale + zero_point, rounded to a float of 8 bits or fewer, and held in float16.",
       .inputs = {"x", "scale?", "zero_point?"},
       .attrs = {{"axis", 1},
                 {"block_size", 0},
                 {"mantissa_bits", AttrType::kInt},
                 {"least_exponent", AttrType::kInt},
                 {"largest", AttrType::kFloat},
                 {"overflow", "saturate"}},
       .expand = Formula(QuantizeToFloats)},
      {.name = "DequantizeLinear",
       .doc = "y = (x - zero_point) * scale",
       .inputs = {"x", "scale", "zero_point?"},
       .attrs = {{"axis", 1}, {"block_size", 0}, output_dtype},
       .expand = Formula(DequantizeLinear)},
      {.name = "DynamicQuantizeLinear",
       .doc = "Quantises to uint8 over the range of x.",
       .inputs = {"x"},
       .outputs = {"y", "scale", "zero_point"},
       .expand = Formula(DynamicQuantizeLinear)},
      {.name = "DynamicQuantize",
       .doc = "DynamicQuantizeLinear of float32.",
       .inputs = {"x"},
       .outputs = {"y", "scale", "zero_point"},
       .internal = true,
       .infer = InferDynamicQuantize},
      {.name = "MatMulInteger",
       .doc = "y = (a - a_zero_point) @ (b - b_zero_point), as int32.",
       .inputs = {"a", "b", "a_zero_point?", "b_zero_point?"},
       .expand = Formula(MatMulInteger)},
      {.name = "ConvInteger",
       .doc = "Conv of 8-bit integers less their zero points, as int32.",
       .inputs = {"x", "filter", "x_zero_point?", "filter_zero_point?"},
       .attrs = WindowAttrs({{"group", 1}}),
       .expand = Formula(ConvInteger)},
      {.name = "QLinearMatMul",
       .doc = "A matrix product with quantised operands and result.",
       .inputs = {"a", "a_scale", "a_zero_point", "b", "b_scale", "b_zero_point", "y_scale",
                  "y_zero_point"},
       .expand = Wide(QLinearMatMul)},
      {.name = "QLinearConv",
       .doc = "Conv with quantised operands and result.",
       .inputs = {"x", "x_scale", "x_zero_point", "filter", "filter_scale", "filter_zero_point",
                  "y_scale", "y_zero_point", "bias?"},
       .attrs = WindowAttrs({{"group", 1}}),
       .expand = Wide(QLinearConv)},
  };
}

const BuiltinOps kOps(QuantizationOps);

}  // namespace
}  // namespace ge::composite
