#include "compiler/lowering/core/wide_floats.h"

#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "compiler/ir/op_def.h"

namespace ge {
namespace {

constexpr std::string_view kOwnCast = "_own_cast";

enum class Role : uint8_t {
  kNone,      // It takes its operands in the model's types.
  kDense,     // It has steps only for float32.
  kComputes,  // It makes new numbers.
  kSelects,   // It moves or compares the numbers that it is given, which is exact in any type.
  kUpdates,   // As kSelects, but it may write into its first operand where that lies.
};

Role RoleOf(const Node& node) {
  static const auto kRoles = [] {
    std::unordered_map<std::string_view, Role> roles;
    const auto add = [&](Role role, std::initializer_list<const char*> types) {
      for (const char* type : types) roles.emplace(type, role);
    };
    add(Role::kDense,
        {"BatchMatMulV2", "Conv", "MaxPool", "AveragePool", "SoftmaxV2", "Normalize"});
    add(Role::kComputes,
        {"Add",  "Sub",      "Mul",        "RealDiv",   "Pow",        "Mod",        "Sqrt",
         "Exp",  "Expm1",    "Log",        "Log1p",     "Softplus",   "Erf",        "Sigmoid",
         "Sin",  "Cos",      "Tan",        "Asin",      "Acos",       "Atan",       "Sinh",
         "Cosh", "Tanh",     "Asinh",      "Acosh",     "Atanh",      "CumSum",     "CumProd",
         "Div",  "MatMulV2", "Reciprocal", "ReduceSum", "ReduceMean", "ReduceProd", "Muls"});
    add(Role::kSelects, {"Identity",  "Reshape",
                         "Transpose", "BroadcastTo",
                         "Window",    "Diagonals",
                         "GatherV2",  "GatherElements",
                         "GatherND",  "OverlappingWindows",
                         "SelectV2",  "Neg",
                         "Abs",       "Sign",
                         "Relu",      "Floor",
                         "Ceil",      "Round",
                         "IsNan",     "Maximum",
                         "Minimum",   "Equal",
                         "Less",      "LessEqual",
                         "Greater",   "ReduceMax",
                         "ReduceMin", "GreaterEqual",
                         "ArgMaxV2",  "ArgMinV2",
                         "TopKV2",    "Contiguous"});
    add(Role::kUpdates, {"ConcatD", "ScatterElements", "ScatterND"});
    return roles;
  }();
  const auto found = kRoles.find(node.type());
  return found != kRoles.end() ? found->second : Role::kNone;
}

bool IsNarrow(const Value* value) {
  return value != nullptr && IsFloat(value->dtype()) && SizeOf(value->dtype()) == 2;
}

bool IsLarge(const Value& value) { return Product(value.dims()).bounds().max > kSmallConstant; }

bool StandsForWide(const Value* value) {
  return value != nullptr && IsOwnNarrowing(value->producer());
}

bool NeedsFloat32(const CoreBuilder& builder, const Node& node) {
  const auto inputs = node.inputs();
  const CoreContext& context = builder.context();
  switch (RoleOf(node)) {
    case Role::kNone:
      return false;
    case Role::kDense:
      return true;
    case Role::kComputes:
      // The evaluator is given nodes for which this has been decided, with their weights as inputs.
      return context.evaluator.fold != nullptr;
    case Role::kUpdates:
      // To widen a state or a loop's variable would copy it each time.
      if (!context.trips.empty() || !context.options.states.empty())
        return StandsForWide(inputs[0]);
      [[fallthrough]];
    case Role::kSelects:
      return std::ranges::any_of(inputs, StandsForWide);
  }
  return false;
}

Value* OwnCast(Builder& builder, Value* x, DataType dtype) {
  return builder.Op("Cast", {x}, {{"dst_type", dtype}, {std::string(kOwnCast), true}});
}

std::vector<Value*> CastInFloat32(CoreBuilder& builder, const Node& cast) {
  Value* x = cast.input(0);
  const DataType dtype = cast.output()->dtype();
  if (dtype == x->dtype() || !StandsForWide(x)) return {};
  return {builder.Cast(x->producer().input(0), dtype)};
}

// Whether rounding to the result's type is part of what the op means.
bool Rounds(const Node& composite) {
  if (composite.Is("CastLike")) return composite.attr<bool>("rounds");
  return composite.def().custom != nullptr || composite.Is("DequantizeLinear") ||
         composite.Is("DynamicQuantizeLinear");
}

}  // namespace

bool KeepsResultWide(const Node& node) {
  const Role role = RoleOf(node);
  return (role == Role::kComputes || role == Role::kDense) && IsNarrow(node.output());
}

std::vector<Value*> WithOwnCasts(CoreBuilder& builder, const Node& composite,
                                 std::vector<Value*> results) {
  for (Value*& result : results) {
    const Node& cast = result->producer();
    // An older Cast is the model's, whose result the composite has passed on.
    if (!cast.Is("Cast") || !IsNarrow(result) || cast.id() < composite.id() || Rounds(composite))
      continue;
    Value* wide = cast.input(0);
    if (wide->dtype() == DataType::kFloat && !(IsConstant(*wide) && IsLarge(*wide)))
      result = OwnCast(builder, wide, result->dtype());
  }
  return results;
}

bool IsOwnNarrowing(const Node& node) {
  return node.Is("Cast") && node.FindAttr(kOwnCast) != nullptr;
}

Value* Rounded(Builder& builder, Value* x) {
  return StandsForWide(x) ? builder.Cast(x->producer().input(0), x->dtype()) : x;
}

std::vector<Value*> InFloat32(CoreBuilder& builder, const Node& node) {
  if (node.Is("Cast")) return CastInFloat32(builder, node);
  if (std::ranges::none_of(node.inputs(), IsNarrow) || !NeedsFloat32(builder, node)) return {};
  NodeSpec spec = WithInputs(node);
  for (Value*& input : spec.inputs) {
    if (IsNarrow(input)) input = builder.Cast(input, DataType::kFloat);
  }
  std::vector<Value*> results = builder.Add(std::move(spec));
  for (const Value* output : node.outputs()) {
    Value*& result = results[output->port()];
    if (result->dtype() != output->dtype()) result = OwnCast(builder, result, output->dtype());
  }
  return results;
}

}  // namespace ge
