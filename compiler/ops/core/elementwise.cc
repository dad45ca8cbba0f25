// Ops that compute each element alone, with NumPy's broadcasting.
#include <cmath>
#include <functional>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ops/builder.h"
#include "compiler/ops/core/elements.h"
#include "compiler/ops/inference.h"

namespace ge {
namespace {

using rt2::Code;

// The op's meaning on one element of each input, or nothing where expressions cannot say.
using Formula = std::function<std::optional<Expr>(const Inference&, const Dims&)>;

enum class Takes : uint8_t { kAnything, kNumbers, kFloats, kIntegers, kBools };

void RequireType(const Inference& op, size_t port, Takes takes) {
  const DataType dtype = op.dtype(port);
  const auto require = [&](bool holds, std::string_view wanted) {
    if (!holds)
      op.Fail(Code::kShapeMismatch, "it takes {}, not {}; add a Cast", wanted, Name(dtype));
  };
  if (takes == Takes::kNumbers) require(dtype != DataType::kBool, "numbers");
  if (takes == Takes::kFloats) require(IsFloat(dtype), "floats");
  if (takes == Takes::kIntegers) require(IsInteger(dtype), "integers");
  if (takes == Takes::kBools) require(dtype == DataType::kBool, "bools");
}

// Narrow integers wrap and expressions do not, so only what fits is followed. Sizes pass through
// int32 in many models; for those, fitting is checked at run time.
bool Fits(Inference& op, Expr element, DataType dtype) {
  if (dtype == DataType::kInt64 || dtype == DataType::kBool) return true;
  if (dtype == DataType::kInt32 && !element.is_constant()) {
    const Expr fits = And(LessEqual(INT32_MIN, element), LessEqual(element, INT32_MAX));
    if (fits != 0) op.Require(fits, "the size {} does not fit int32", {element});
    return fits != 0;
  }
  const int64_t most = INT64_MAX >> (64 - (8 * SizeOf(dtype)));
  const int64_t least = IsSignedInteger(dtype) ? -most - 1 : 0;
  return element.bounds().min >= least && element.bounds().max <= most;
}

std::optional<Dims> FollowElements(Inference& op, const Dims& dims, DataType dtype,
                                   const Formula& formula) {
  if (!formula || IsFloat(dtype) || !IsTracked(dims)) return std::nullopt;
  std::vector<Dims> arguments(*Product(dims).constant());
  for (size_t port = 0; port < op.input_count(); ++port) {
    const std::optional<Dims> elements = BroadcastElements(*op.input(port), dims);
    if (!elements) return std::nullopt;
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i].push_back((*elements)[i]);
  }
  Dims results;
  for (const Dims& argument : arguments) {
    std::optional<Expr> result;
    try {
      result = formula(op, argument);
    } catch (const rt2::Error&) {
      // It overflowed, so the op is left to its kernel, which wraps.
      return std::nullopt;
    }
    if (!result || !Fits(op, *result, dtype)) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

void SetResult(Inference& op, DataType dtype, const Formula& formula) {
  Dims dims = op.dims(0);
  for (size_t port = 1; port < op.input_count(); ++port) dims = op.Broadcast(dims, op.dims(port));
  std::optional<Dims> elements = FollowElements(op, dims, dtype, formula);
  op.SetOutput(0, dtype, std::move(dims), std::move(elements));
}

struct Spec {
  const char* name;
  const char* doc;
  Takes takes;
  Formula formula;
  bool gives_bool = false;
  bool commutative = false;
  std::vector<AttrDef> attrs;
};

OpDef Define(Spec spec, std::vector<PortDef> inputs) {
  return {.name = spec.name,
          .doc = spec.doc,
          .inputs = std::move(inputs),
          .attrs = std::move(spec.attrs),
          .commutative = spec.commutative,
          .infer = [takes = spec.takes, gives_bool = spec.gives_bool,
                    formula = std::move(spec.formula)](Inference& op) {
            const DataType dtype = op.SameType(0, op.node().def().inputs.size() - 1);
            RequireType(op, 0, takes);
            SetResult(op, gives_bool ? DataType::kBool : dtype, formula);
          }};
}

Formula Of(Expr (*function)(Expr)) {
  return [function](const Inference&, const Dims& x) { return function(x[0]); };
}

Formula Of(Expr (*function)(Expr, Expr)) {
  return [function](const Inference&, const Dims& x) { return function(x[0], x[1]); };
}

Expr Negate(Expr x) { return -x; }
Expr Magnitude(Expr x) { return Max(x, -x); }
Expr Signum(Expr x) { return Less(0, x) - Less(x, 0); }
Expr Rectify(Expr x) { return Max(x, 0); }
Expr Minus(Expr a, Expr b) { return a - b; }
Expr Greater(Expr a, Expr b) { return Less(b, a); }
Expr GreaterEqual(Expr a, Expr b) { return LessEqual(b, a); }

std::optional<Expr> Quotient(const Inference& /*op*/, const Dims& x) {
  return x[1] == 0 ? std::nullopt : std::optional(TruncDiv(x[0], x[1]));
}

std::optional<Expr> Remainder(const Inference& op, const Dims& x) {
  if (x[1] == 0) return std::nullopt;
  return op.attr<int64_t>("fmod") != 0 ? x[0] - (TruncDiv(x[0], x[1]) * x[1])
                                       : FloorMod(x[0], x[1]);
}

std::vector<Spec> UnarySpecs() {
  std::vector<Spec> specs = {
      {"Neg", "y = -x", Takes::kNumbers, Of(Negate)},
      {"Abs", "y = |x|", Takes::kNumbers, Of(Magnitude)},
      {"Sign", "-1, 0 or 1, as x is below, at or above 0.", Takes::kNumbers, Of(Signum)},
      {"Relu", "y = max(x, 0)", Takes::kNumbers, Of(Rectify)},
      {"LogicalNot", "y = not x", Takes::kBools, Of(Not)},
      {"BitwiseNot", "y = ~x", Takes::kIntegers},
      {"IsNan", "Whether x is NaN.", Takes::kFloats, nullptr, true},
  };
  for (const auto& [name, doc] : std::initializer_list<std::pair<const char*, const char*>>{
           {"Sqrt", "Square root."},
           {"Log", "Natural logarithm."},
           {"Log1p", "y = log(1 + x), accurate near 0."},
           {"Expm1", "y = exp(x) - 1, accurate near 0."},
           {"Softplus", "y = log(1 + exp(x))"},
           {"Erf", "Error function."},
           {"Sigmoid", "y = 1 / (1 + exp(-x))"},
           {"Sin", "Sine."},
           {"Cos", "Cosine."},
           {"Tan", "Tangent."},
           {"Asin", "Inverse sine."},
           {"Acos", "Inverse cosine."},
           {"Atan", "Inverse tangent."},
           {"Sinh", "Hyperbolic sine."},
           {"Cosh", "Hyperbolic cosine."},
           {"Tanh", "Hyperbolic tangent."},
           {"Asinh", "Inverse hyperbolic sine."},
           {"Acosh", "Inverse hyperbolic cosine."},
           {"Atanh", "Inverse hyperbolic tangent."},
           {"Floor", "Rounds down."},
           {"Ceil", "Rounds up."},
           {"Round", "Rounds to the nearest integer, halves to the even one."}}) {
    specs.push_back({name, doc, Takes::kFloats});
  }
  return specs;
}

Spec Commutative(Spec spec) {
  spec.commutative = true;
  return spec;
}

std::vector<Spec> BinarySpecs() {
  return {
      Commutative({"Add", "y = x1 + x2", Takes::kNumbers, Of(operator+)}),
      {"Sub", "y = x1 - x2", Takes::kNumbers, Of(Minus)},
      Commutative({"Mul", "y = x1 * x2", Takes::kNumbers, Of(operator*)}),
      {"RealDiv", "y = x1 / x2; integers round towards zero.", Takes::kNumbers, Quotient},
      Commutative({"Maximum", "The greater, or NaN if either is.", Takes::kNumbers, Of(Max)}),
      Commutative({"Minimum", "The lesser, or NaN if either is.", Takes::kNumbers, Of(Min)}),
      {.name = "Mod",
       .doc = "The remainder, with the sign of x2 or, with `fmod`, of x1.",
       .takes = Takes::kNumbers,
       .formula = Remainder,
       .attrs = {{"fmod", 0}}},
      Commutative({"Equal", "y = x1 == x2", Takes::kAnything, Of(Equal), true}),
      {"Less", "y = x1 < x2", Takes::kNumbers, Of(Less), true},
      {"LessEqual", "y = x1 <= x2", Takes::kNumbers, Of(LessEqual), true},
      {"Greater", "y = x1 > x2", Takes::kNumbers, Of(Greater), true},
      {"GreaterEqual", "y = x1 >= x2", Takes::kNumbers, Of(GreaterEqual), true},
      Commutative({"LogicalAnd", "y = x1 and x2", Takes::kBools, Of(And)}),
      Commutative({"LogicalOr", "y = x1 or x2", Takes::kBools, Of(Or)}),
      Commutative({"BitwiseAnd", "y = x1 & x2", Takes::kIntegers}),
      Commutative({"BitwiseOr", "y = x1 | x2", Takes::kIntegers}),
      Commutative({"BitwiseXor", "y = x1 ^ x2", Takes::kIntegers}),
      {.name = "BitShift",
       .doc = "Shifts x1 by x2 bits; `direction` is LEFT or RIGHT.",
       .takes = Takes::kIntegers,
       .attrs = {{"direction", AttrType::kString}}},
  };
}

bool IsScaledExp(const Node& node) {
  return node.attr<double>("base") != -1 || node.attr<double>("scale") != 1 ||
         node.attr<double>("shift") != 0;
}

std::vector<Value*> ExpandScaledExp(Expansion& op) {
  Builder& b = op.builder();
  const double base = op.attr<double>("base");
  const double log_base = base == -1 ? 1 : std::log(base);
  const auto times_log_base = [&](const char* key) {
    return b.Scalar(op.dtype(0), op.attr<double>(key) * log_base);
  };
  Value* scaled = b.Op("Mul", {op.input(0), times_log_base("scale")});
  return {b.Op("Exp", {b.Op("Add", {scaled, times_log_base("shift")})})};
}

OpDef ExpOp() {
  OpDef def = Define({.name = "Exp",
                      .doc = "y = base ^ (scale * x + shift), where a base of -1 means e.",
                      .takes = Takes::kFloats,
                      .attrs = {{"base", -1.0}, {"scale", 1.0}, {"shift", 0.0}}},
                     {"x"});
  def.expand = ExpandScaledExp;
  def.expand_if = IsScaledExp;
  return def;
}

void InferPow(Inference& op) {
  RequireType(op, 0, Takes::kNumbers);
  RequireType(op, 1, Takes::kNumbers);
  SetResult(op, op.dtype(0), nullptr);
}

void InferSelect(Inference& op) {
  RequireType(op, 0, Takes::kBools);
  SetResult(op, op.SameType(1, 2),
            [](const Inference&, const Dims& x) { return Select(x[0], x[1], x[2]); });
}

void InferCast(Inference& op) {
  const auto dtype = op.attr<DataType>("dst_type");
  if (SizeOf(dtype) == 0) op.Fail(Code::kShapeMismatch, "its dst_type is undefined");
  SetResult(op, dtype, [dtype](const Inference&, const Dims& x) {
    return dtype == DataType::kBool ? NotEqual(x[0], 0) : x[0];
  });
}

std::vector<OpDef> ElementwiseOps() {
  std::vector<OpDef> defs = {
      ExpOp(),
      {.name = "Pow",
       .doc = "y = x1 ^ x2, in the type of x1.",
       .inputs = {"x1", "x2"},
       .infer = InferPow},
      {.name = "SelectV2",
       .doc = "`then` where the condition holds, otherwise `else`.",
       .inputs = {"condition", "then", "else"},
       .outputs = {"result"},
       .infer = InferSelect},
      {.name = "Cast",
       .doc = "x as `dst_type`; floats become integers by truncation.",
       .inputs = {"x"},
       .attrs = {{"dst_type", AttrType::kDataType}},
       .infer = InferCast},
  };
  for (Spec& spec : UnarySpecs()) defs.push_back(Define(std::move(spec), {"x"}));
  for (Spec& spec : BinarySpecs()) defs.push_back(Define(std::move(spec), {"x1", "x2"}));
  return defs;
}

const BuiltinOps kOps(ElementwiseOps);

}  // namespace
}  // namespace ge
