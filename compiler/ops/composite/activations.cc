// Activations. Comparisons are written so that NaN passes through.
#include <cmath>
#include <numbers>

#include "compiler/ops/formula.h"

namespace ge::composite {
namespace {

Array Relu6(Expansion& /*op*/, Array x) { return Clamp(x, 0, 6); }

Array ClipByValue(Expansion& /*op*/, Array x, Array low, Array high) {
  return Clamp(x, x.Like(low), x.Like(high));
}

Array LeakyRelu(Expansion& op, Array x) { return Where(x < 0, x * Float(op, "negative_slope"), x); }

Array PRelu(Expansion& /*op*/, Array x, Array weight) { return Where(x < 0, x * weight, x); }

Array ThresholdedRelu(Expansion& op, Array x) { return Where(x > Float(op, "alpha"), x, 0); }

Array Threshold(Expansion& op, Array x) { return (x > Float(op, "threshold")).As(x.dtype()); }

Array Elu(Expansion& op, Array x) { return Where(x < 0, (Exp(x) - 1) * Float(op, "alpha"), x); }

Array Selu(Expansion& op, Array x) { return Elu(op, x) * Float(op, "gamma"); }

Array Celu(Expansion& op, Array x) {
  const double alpha = Float(op, "alpha");
  return Maximum(x, 0) + Minimum((Exp(x / alpha) - 1) * alpha, 0);
}

Array Gelu(Expansion& /*op*/, Array x) {
  return x * (Apply("Erf", {x / std::numbers::sqrt2}) + 1) * 0.5;
}

Array GeluTanh(Expansion& /*op*/, Array x) {
  return x * (Tanh((x + x * x * x * 0.044715) * std::sqrt(2 / std::numbers::pi)) + 1) * 0.5;
}

Array SwishBy(Array x, double scale) { return x * Sigmoid(scale == 1 ? x : x * scale); }

Array Swish(Expansion& op, Array x) { return SwishBy(x, Float(op, "scale")); }

Array FastGelu(Expansion& /*op*/, Array x) { return SwishBy(x, 1.702); }

Array HardSigmoid(Expansion& op, Array x) {
  return Clamp(x * Float(op, "alpha") + Float(op, "beta"), 0, 1);
}

Array HardSwish(Expansion& /*op*/, Array x) { return x * Clamp(x * (1.0 / 6) + 0.5, 0, 1); }

Array Softsign(Expansion& /*op*/, Array x) { return x / (Abs(x) + 1); }

Array Affine(Expansion& op, Array x) { return x * Float(op, "alpha") + Float(op, "beta"); }

Array ScaledTanh(Expansion& op, Array x) {
  return Tanh(x * Float(op, "beta")) * Float(op, "alpha");
}

Array ParametricSoftplus(Expansion& op, Array x) {
  return Apply("Softplus", {x * Float(op, "beta")}) * Float(op, "alpha");
}

Array Mish(Expansion& /*op*/, Array x) { return x * Tanh(Apply("Softplus", {x})); }

Array Shrink(Expansion& op, Array input) {
  const Array x = input.AsFloats();
  const double limit = Float(op, "lambd");
  const double bias = Float(op, "bias");
  return Where(x < -limit, x + bias, Where(x > limit, x - bias, 0)).As(input.dtype());
}

Array SwiGlu(Expansion& op, Array gate, Array x) { return SwishBy(gate, Float(op, "alpha")) * x; }

Array GeGlu(Expansion& op, Array gate, Array x) {
  const bool exact = Choice(op, "approximate", {"none", "tanh"}) == "none";
  return (exact ? Gelu(op, gate) : GeluTanh(op, gate)) * x;
}

Array Hardmax(Expansion& op, Array x) {
  const int64_t axis = x.axis(Int(op, "axis"));
  const Array best = Apply("ArgMaxV2", {x, Sizes(op, {axis})}).Unsqueeze(axis);
  return Equals(Iota(op, x.dim(axis)).Along(axis, x.rank()), best).As(x.dtype());
}

OpDef Unary(const char* name, const char* doc, Array (*formula)(Expansion&, Array),
            std::vector<AttrDef> attrs = {}) {
  return {.name = name,
          .doc = doc,
          .inputs = {"x"},
          .attrs = std::move(attrs),
          .expand = Wide(formula)};
}

std::vector<OpDef> ActivationOps() {
  return {
      Unary("Relu6", "y = min(max(x, 0), 6)", Relu6),
      Unary("LeakyRelu", "x, times `negative_slope` below 0.", LeakyRelu,
            {{"negative_slope", 0.0}}),
      Unary("ThresholdedRelu", "x above `alpha`, else 0.", ThresholdedRelu, {{"alpha", 1.0}}),
      Unary("Threshold", "1 above `threshold`, else 0.", Threshold, {{"threshold", 0.0}}),
      Unary("Elu", "x, or alpha * (exp(x) - 1) below 0.", Elu, {{"alpha", 1.0}}),
      Unary("Selu", "y = gamma * Elu(x)", Selu,
            {{"alpha", double{1.67326319F}}, {"gamma", double{1.05070102F}}}),
      Unary("Celu", "x, or alpha * (exp(x / alpha) - 1) below 0.", Celu, {{"alpha", 1.0}}),
      Unary("Gelu", "x times the normal distribution function of x.", Gelu),
      Unary("GeluTanh", "Gelu, approximated with tanh.", GeluTanh),
      Unary("FastGelu", "y = x * sigmoid(1.702 * x)", FastGelu),
      Unary("Swish", "y = x * sigmoid(scale * x)", Swish, {{"scale", 1.0}}),
      Unary("HardSwish", "y = x * min(max(x / 6 + 0.5, 0), 1)", HardSwish),
      Unary("Softsign", "y = x / (1 + |x|)", Softsign),
      Unary("Affine", "y = alpha * x + beta", Affine, {{"alpha", 1.0}, {"beta", 0.0}}),
      Unary("ScaledTanh", "y = alpha * tanh(beta * x)", ScaledTanh,
            {{"alpha", 1.0}, {"beta", 1.0}}),
      Unary("ParametricSoftplus", "y = alpha * Softplus(beta * x)", ParametricSoftplus,
            {{"alpha", 1.0}, {"beta", 1.0}}),
      Unary("Mish", "y = x * tanh(Softplus(x))", Mish),
      Unary("Shrink", "0 within `lambd` of 0, else x moved towards 0 by `bias`.", Shrink,
            {{"bias", 0.0}, {"lambd", 0.5}}),
      Unary("Hardmax", "1 at the first greatest element along `axis`, else 0.", Hardmax,
            {{"axis", -1}}),
      {.name = "HardSigmoid",
       .doc = "y = min(max(alpha * x + beta, 0), 1)",
       .inputs = {"input_x"},
       .outputs = {"output_y"},
       .attrs = {{"alpha", 0.16666666}, {"beta", 0.5}},
       .expand = Wide(HardSigmoid)},
      {.name = "ClipByValue",
       .doc = "y = min(max(x, clip_value_min), clip_value_max)",
       .inputs = {"x", "clip_value_min", "clip_value_max"},
       .expand = Formula(ClipByValue)},
      {.name = "PRelu",
       .doc = "x, times `weight` below 0. The weight broadcasts as in NumPy.",
       .inputs = {"x", "weight"},
       .expand = Formula(PRelu)},
      {.name = "SwiGLU",
       .doc = "y = a * sigmoid(alpha * a) * b",
       .inputs = {"a", "b"},
       .attrs = {{"alpha", 1.0}},
       .expand = Wide(SwiGlu)},
      {.name = "GeGLU",
       .doc = "y = Gelu(a) * b",
       .inputs = {"a", "b"},
       .attrs = {{"approximate", "none"}},
       .expand = Wide(GeGlu)},
  };
}

const BuiltinOps kOps(ActivationOps);

}  // namespace
}  // namespace ge::composite
