// Element-wise ops that are short formulas over the core ones.
#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

Array Constant(Expansion& op) { return {op, op.builder().Const(op.attr<Tensor>("value"))}; }

Array Same(Expansion& /*op*/, Array x) { return x; }

Array ZerosLike(Expansion& /*op*/, Array x) { return x.Like(0).BroadcastTo(x.dims()); }

Array CastLike(Expansion& /*op*/, Array x, Array target) { return x.As(target.dtype()); }

Array Div(Expansion& /*op*/, Array a, Array b) { return a / b; }

Array Adds(Expansion& op, Array x) { return (x.AsFloats() + Float(op, "value")).As(x.dtype()); }

Array Muls(Expansion& op, Array x) { return (x.AsFloats() * Float(op, "value")).As(x.dtype()); }

Array BiasAdd(Expansion& op, Array x, Array bias) {
  op.RequireRank(1, 1);
  const bool last = Choice(op, "data_format", {"NHWC", "NDHWC", "NCHW", "NCDHW"}).ends_with('C');
  return x + bias.Along(last ? -1 : 1, x.rank());
}

Array Reciprocal(Expansion& /*op*/, Array x) { return 1 / x; }

Array Rsqrt(Expansion& /*op*/, Array x) { return 1 / Sqrt(x); }

Array MaskedFill(Expansion& /*op*/, Array x, Array mask, Array value) {
  return Where(mask.As(DataType::kBool), x.Like(value), x);
}

Array Xor(Expansion& /*op*/, Array a, Array b) { return ~Equals(a, b); }

Array IsInf(Expansion& op, Array x) {
  const Array above = Scalar(op, DataType::kBool, Flag(op, "detect_positive"));
  const Array below = Scalar(op, DataType::kBool, Flag(op, "detect_negative"));
  if (x.dtype() == DataType::kFloat16) {
    // It may be held in float32, and is infinite if it would round so.
    constexpr double kOverflow = 65520;
    return (above & (x.Widened() >= kOverflow)) | (below & (x.Widened() <= -kOverflow));
  }
  return (above & Equals(x, kInfinity)) | (below & Equals(x, -kInfinity));
}

Array WideSum(Expansion& op) {
  Array total;
  for (const Array& x : InputsBetween(op, 0, op.input_count())) {
    total = total ? total + x.Widened() : x.Widened();
  }
  return total;
}

Array Sum(Expansion& op) { return WideSum(op).As(op.dtype(0)); }

Array Mean(Expansion& op) { return (WideSum(op) / op.input_count()).As(op.dtype(0)); }

Arrays Dropout(Expansion& op, Array x, Array ratio, Array training_mode) {
  if (training_mode && training_mode.value()->elements() != Dims{0}) {
    const Array drops = ratio ? training_mode & (ratio > 0) : training_mode;
    op.Require(Equal(drops.ReadInt(), 0),
               "it drops nothing; for training_mode, use TrainingDropout");
  }
  return {x, Scalar(op, DataType::kBool, 1).BroadcastTo(x.dims())};
}

std::vector<OpDef> ArithmeticOps() {
  return {
      {.name = "Constant",
       .doc = "A constant.",
       .attrs = {{"value", AttrType::kTensor}},
       .expand = Formula(Constant)},
      {.name = "TensorMove", .doc = "y = x", .inputs = {"x"}, .expand = Formula(Same)},
      {.name = "ZerosLike",
       .doc = "Zeros of x's type and shape.",
       .inputs = {"x"},
       .expand = Formula(ZerosLike)},
      {.name = "CastLike",
       .doc = "x in the type of `target`. Unless it `rounds`, a 16-bit float may stay float32.",
       .inputs = {"x", "target"},
       .attrs = {{"rounds", true}},
       .expand = Formula(CastLike)},
      {.name = "Div",
       .doc = "The same as RealDiv.",
       .inputs = {"x1", "x2"},
       .expand = Formula(Div)},
      {.name = "Adds",
       .doc = "y = x + value",
       .inputs = {"x"},
       .attrs = {{"value", AttrType::kFloat}},
       .expand = Formula(Adds)},
      {.name = "Muls",
       .doc = "y = x * value",
       .inputs = {"x"},
       .attrs = {{"value", AttrType::kFloat}},
       .expand = Formula(Muls)},
      {.name = "BiasAdd",
       .doc = "Adds one number to each channel.",
       .inputs = {"x", "bias"},
       .attrs = {{"data_format", "NHWC"}},
       .expand = Formula(BiasAdd)},
      {.name = "Reciprocal", .doc = "y = 1 / x", .inputs = {"x"}, .expand = Formula(Reciprocal)},
      {.name = "Rsqrt", .doc = "y = 1 / sqrt(x)", .inputs = {"x"}, .expand = Wide(Rsqrt)},
      {.name = "MaskedFill",
       .doc = "x, with `value` where the mask holds.",
       .inputs = {"x", "mask", "value"},
       .expand = Formula(MaskedFill)},
      {.name = "Xor",
       .doc = "Whether exactly one of x1 and x2 holds.",
       .inputs = {"x1", "x2"},
       .commutative = true,
       .expand = Formula(Xor)},
      {.name = "IsInf",
       .doc = "Whether x is infinite.",
       .inputs = {"x"},
       .attrs = {{"detect_negative", 1}, {"detect_positive", 1}},
       .expand = Formula(IsInf)},
      {.name = "Sum", .doc = "The sum of the inputs.", .inputs = {"x*"}, .expand = Formula(Sum)},
      {.name = "Mean", .doc = "The mean of the inputs.", .inputs = {"x*"}, .expand = Formula(Mean)},
      {.name = "Dropout",
       .doc = "y = x, as in inference.",
       .inputs = {"x", "ratio?", "training_mode?"},
       .outputs = {"y", "mask"},
       .expand = Formula(Dropout)},
  };
}

const BuiltinOps kOps(ArithmeticOps);

}  // namespace
}  // namespace ge::composite
