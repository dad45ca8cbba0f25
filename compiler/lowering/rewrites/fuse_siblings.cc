// Joins products that read the same rows, such as those for queries, keys and values.
#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"

namespace ge {
namespace {

// Joined weights are in memory all at once while the file is written.
constexpr int64_t kMostJoinedWeights = int64_t{1} << 24;

bool IsPlainProjection(const Node& product) {
  const Value& weights = *product.input(kWeights);
  return IsConstant(weights) && weights.rank() == 2 && !HasOperands(product) &&
         ActivationOf(product).kind == rt2::ActivationKind::kNone;
}

void Join(CoreBuilder& builder, const std::vector<const Node*>& siblings) {
  std::vector<Value*> weights;
  std::vector<Value*> biases;
  for (const Node* sibling : siblings) {
    weights.push_back(sibling->input(kWeights));
    Value* bias = sibling->input(kBias);
    biases.push_back(bias != nullptr ? bias
                                     : builder.BroadcastTo(builder.Scalar(DataType::kFloat, 0),
                                                           {weights.back()->dims()[1]}));
  }
  const bool biased =
      std::ranges::any_of(siblings, [](const Node* node) { return node->input(kBias) != nullptr; });
  Value* all_weights = builder.Concat(weights, 1);
  Dims dims = siblings[0]->output()->dims();
  dims.back() = all_weights->dims()[1];
  Value* joined = AddFused(
      builder,
      {"FusedMatMul",
       {siblings[0]->input(kX), all_weights, biased ? builder.Concat(biases, 0) : nullptr}},
      dims, siblings);
  Expr start = 0;
  for (const Node* sibling : siblings) {
    const Expr width = sibling->output()->dims().back();
    builder.graph().ReplaceUses(*sibling->output(),
                                *builder.Slice(joined, dims.size() - 1, start, width));
    start = start + width;
  }
}

void JoinSiblings(CoreBuilder& builder) {
  struct Family {
    std::vector<const Node*> members;
    int64_t weights = 0;
  };
  std::map<std::pair<NodeId, uint32_t>, Family> families;
  for (const Node* product : FloatNodes(builder.graph(), "FusedMatMul")) {
    const Value& x = *product->input(kX);
    if (x.uses().size() == 1 || !IsPlainProjection(*product)) continue;
    Family& family = families[{x.producer().id(), x.port()}];
    family.weights += *Product(product->input(kWeights)->dims()).constant();
    if (family.weights <= kMostJoinedWeights) family.members.push_back(product);
  }
  for (const auto& [input, family] : families) {
    if (family.members.size() > 1) Join(builder, family.members);
  }
}

const CoreRewrite kRewrite(50, JoinSiblings);

}  // namespace
}  // namespace ge
