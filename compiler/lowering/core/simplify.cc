#include "compiler/lowering/core/simplify.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "compiler/lowering/core/axes.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/core/other_types.h"
#include "compiler/lowering/core/wide_floats.h"
#include "compiler/ops/core/control_flow.h"

namespace ge {
namespace {

// Each rule gives the values that stand for the node's outputs, or none to leave it as it is.
using Values = std::vector<Value*>;

bool KeepsType(const Node& node) {
  return node.input(0)->dtype() == node.output()->dtype() &&
         node.input(0)->dims() == node.output()->dims();
}

Values DropIdle(CoreBuilder& /*b*/, const Node& node) {
  return KeepsType(node) ? Values{node.input(0)} : Values();
}

Values SimplifyReshape(CoreBuilder& b, const Node& node) {
  Value* x = node.input(0);
  const Dims& dims = node.output()->dims();
  if (KeepsType(node)) return {x};
  if (const std::optional<Ints> shape = Constants(dims); shape && x->constant() != nullptr) {
    return {b.Const(x->constant()->Reshaped(*shape))};
  }
  if (const Node* inner = MadeBy(x, "Reshape")) return {b.Reshape(inner->input(0), dims)};
  return {};
}

Values SimplifyTranspose(CoreBuilder& b, const Node& node) {
  Value* x = node.input(0);
  const AxisOrder outer = AxesIn(*node.input(1), x->rank());
  if (outer == RowMajor(x->rank())) return {x};
  const Node* earlier = MadeBy(x, "Transpose");
  if (earlier == nullptr) return {};
  const AxisOrder inner = AxesIn(*earlier->input(1), x->rank());
  Ints both;
  for (const size_t axis : outer) both.push_back(static_cast<int64_t>(inner[axis]));
  return {b.Transpose(earlier->input(0), both)};
}

Values SimplifyWindow(CoreBuilder& b, const Node& node) {
  const size_t rank = node.input(0)->rank();
  const bool from_the_start =
      node.input(1)->elements() == Dims(rank, 0) && node.input(3)->elements() == Dims(rank, 1);
  return from_the_start ? DropIdle(b, node) : Values();
}

Values SimplifyConcat(CoreBuilder& b, const Node& node) {
  const size_t axis = AxisFromStart(node.attr<int64_t>("concat_dim"), node.output()->rank());
  Values parts(node.inputs().begin(), node.inputs().end());
  const size_t dropped = std::erase_if(parts, [&](Value* part) { return part->dims()[axis] == 0; });
  if (parts.empty() || (dropped == 0 && parts.size() > 1)) return {};
  return {b.Concat(parts, axis)};
}

// One known index takes a view.
Values SimplifyGather(CoreBuilder& b, const Node& node) {
  const std::optional<Expr> index = KnownScalar(node.input(1));
  if (!index) return {};
  Value* x = node.input(0);
  const size_t axis = AxesIn(*node.input(2), x->rank())[0];
  if (x->dims()[axis] == 0) return {};  // In a loop over that axis, this never runs.
  const Expr start = Select(Less(*index, 0), *index + x->dims()[axis], *index);
  return {b.Reshape(b.Slice(x, axis, start, 1), node.output()->dims())};
}

Values SimplifyReduce(CoreBuilder& /*b*/, const Node& node) {
  return Product(node.input(1)->dims()) == 0 ? Values{node.input(0)} : Values();
}

Values SimplifyPow(CoreBuilder& b, const Node& node) {
  Value* x = node.input(0);
  const Tensor* exponent = node.input(1)->constant();
  if (exponent == nullptr || exponent->count() != 1 || !KeepsType(node)) return {};
  const double power = exponent->ToFloats()[0];
  if (power == 1) return {x};
  if (power == 2) return {b.Op("Mul", {x, x})};
  if (power == 3) return {b.Op("Mul", {b.Op("Mul", {x, x}), x})};
  return {};
}

// The steps give indices as int64.
Values WithWideIndices(CoreBuilder& b, const Node& node) {
  const std::string key = node.type() == "TopKV2" ? "indices_dtype" : "dtype";
  const auto dtype = node.attr<DataType>(key);
  if (dtype == DataType::kInt64) return {};
  NodeSpec spec = WithInputs(node);
  spec.attrs[key] = DataType::kInt64;
  Values results = b.Add(std::move(spec));
  results.back() = b.Cast(results.back(), dtype);
  return results;
}

Values WithBoolInput(CoreBuilder& b, const Node& node) {
  if (node.input(0)->dtype() == DataType::kBool) return {};
  return {b.Op(node.type(), {b.Cast(node.input(0), DataType::kBool)})};
}

Values WithPlainNmsInputs(CoreBuilder& b, const Node& node) {
  NodeSpec spec = WithInputs(node);
  spec.inputs.resize(5);
  for (size_t port = 0; port < spec.inputs.size(); ++port) {
    Value*& input = spec.inputs[port];
    const DataType dtype = port == 2 ? DataType::kInt64 : DataType::kFloat;
    if (input == nullptr && port < 4) input = b.Scalar(dtype, 0);
    if (input != nullptr) input = b.Cast(port < 2 ? input : b.Reshape(input, {}), dtype);
  }
  return std::ranges::equal(spec.inputs, node.inputs()) ? Values() : b.Add(std::move(spec));
}

Values KnownTrips(CoreBuilder& b, const Node& /*node*/) {
  const Dims& trips = b.context().trips;
  return {b.Known(DataType::kInt64, {std::ssize(trips)}, trips)};
}

}  // namespace

std::optional<std::vector<Value*>> Simplify(CoreBuilder& builder, const Node& node) {
  static const std::unordered_map<std::string_view, Values (*)(CoreBuilder&, const Node&)> kRules =
      {
          {"Identity", DropIdle},
          {"BroadcastTo", DropIdle},
          {"Cast", DropIdle},
          {"Reshape", SimplifyReshape},
          {"Transpose", SimplifyTranspose},
          {"Window", SimplifyWindow},
          {"ConcatD", SimplifyConcat},
          {"GatherV2", SimplifyGather},
          {"ReduceSum", SimplifyReduce},
          {"ReduceMean", SimplifyReduce},
          {"ReduceProd", SimplifyReduce},
          {"ReduceMax", SimplifyReduce},
          {"ReduceMin", SimplifyReduce},
          {"Pow", SimplifyPow},
          {"BatchMatMulV2", InSupportedType},
          {"Conv", InSupportedType},
          {"MaxPool", InSupportedType},
          {"AveragePool", InSupportedType},
          {"SoftmaxV2", InSupportedType},
          {"Normalize", InSupportedType},
          {"ArgMaxV2", WithWideIndices},
          {"ArgMinV2", WithWideIndices},
          {"TopKV2", WithWideIndices},
          {"NonZero", WithBoolInput},
          {"NonMaxSuppression", WithPlainNmsInputs},
          {"LoopTrips", KnownTrips},
      };
  if (Values wide = InFloat32(builder, node); !wide.empty()) return wide;
  const auto rule = kRules.find(node.type());
  if (rule == kRules.end()) return std::nullopt;
  Values results = rule->second(builder, node);
  return results.empty() ? std::nullopt : std::optional(std::move(results));
}

}  // namespace ge
