// Finds layer and RMS norms that are spelled out, and moves a gain and a shift into any norm.
#include <optional>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"

namespace ge {
namespace {

bool IsMeanOfRows(const Node* mean) {
  if (mean == nullptr || !mean->attr<bool>("keep_dims") || mean->input(0)->rank() == 0)
    return false;
  const std::optional<Dims> axes = mean->input(1)->elements();
  return axes == Dims{-1} || axes == Dims{std::ssize(mean->input(0)->dims()) - 1};
}

// The node that divides x by the root of `variance`, in one of three spellings.
const Node* DivisionByRoot(const Value& x, const Value* variance) {
  const Value* inverse = nullptr;
  if (const Node* power = OnlyReader(variance, "Pow")) {
    if (ScalarOf(power->input(1)) == -0.5) inverse = power->output();
  } else if (const Node* root = OnlyReader(variance, "Sqrt")) {
    const Node* division = OnlyReader(root->output(), "RealDiv");
    if (division == nullptr || division->input(0) == &x) return division;
    if (ScalarOf(division->input(0)) == 1) inverse = division->output();
  }
  const Node* product = OnlyReader(inverse, "Mul");
  return product != nullptr && OtherInput(*product, inverse) == &x ? product : nullptr;
}

// The x of x - mean(x).
Value* Uncentered(const Value* centered) {
  const Node* difference = MadeBy(centered, "Sub");
  const Node* mean = difference != nullptr ? MadeBy(difference->input(1), "ReduceMean") : nullptr;
  return IsMeanOfRows(mean) && mean->input(0) == difference->input(0) ? mean->input(0) : nullptr;
}

void FuseNorms(CoreBuilder& builder) {
  for (const Node* mean : FloatNodes(builder.graph(), "ReduceMean")) {
    const Node* square = MadeBy(mean->input(0), "Mul");
    const Node* padded = OnlyReader(mean->output(), "Add");
    if (!IsMeanOfRows(mean) || square == nullptr || square->input(0) != square->input(1) ||
        padded == nullptr)
      continue;
    Value* x = square->input(0);
    const std::optional<double> epsilon = ScalarOf(OtherInput(*padded, mean->output()));
    const Node* division = DivisionByRoot(*x, padded->output());
    if (!epsilon || division == nullptr || division->output()->dims() != x->dims()) continue;
    Value* uncentered = Uncentered(x);
    NodeSpec spec = {.type = "Normalize",
                     .inputs = {uncentered != nullptr ? uncentered : x},
                     .attrs = {{"epsilon", *epsilon}, {"center", uncentered != nullptr}},
                     .name = division->name()};
    builder.graph().ReplaceUses(*division->output(), *builder.Add(std::move(spec))[0]);
  }
}

// If all that reads `result` is a `type` with a vector along its rows, moves `result` past it.
Value* TakeVector(Builder& builder, Value*& result, std::string_view type) {
  const Node* node = OnlyReader(result, type);
  if (node == nullptr) return nullptr;
  Value* operand = OtherInput(*node, result);
  const Dims& dims = result->dims();
  if (!RunsAlong(*operand, dims, dims.size() - 1) || Product(operand->dims()) != dims.back())
    return nullptr;
  result = node->output();
  return builder.Reshape(operand, {dims.back()});
}

void FuseGains(CoreBuilder& builder) {
  for (const Node* norm : FloatNodes(builder.graph(), "Normalize")) {
    if (norm->input(2) != nullptr) continue;
    Value* result = norm->output();
    Value* scale = norm->input(1) != nullptr ? norm->input(1) : TakeVector(builder, result, "Mul");
    Value* shift = TakeVector(builder, result, "Add");
    if (result == norm->output()) continue;
    NodeSpec spec = CopyOf(*norm);
    spec.inputs = {norm->input(0), scale, shift};
    builder.graph().ReplaceUses(*result, *builder.Add(std::move(spec))[0]);
  }
}

const CoreRewrite kNorms(30, FuseNorms);
const CoreRewrite kGains(31, FuseGains);

}  // namespace
}  // namespace ge
