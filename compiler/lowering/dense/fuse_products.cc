// Joins products with one another: siblings that read the same rows, such as those for queries,
// keys and values, and a 1x1 expansion with the depthwise convolution that follows it.
#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "compiler/lowering/dense/fused_ops.h"
#include "compiler/lowering/dense/matching.h"
#include "compiler/ops/core/window.h"

namespace ge {
namespace {

// Joined weights are in memory all at once while the file is written.
constexpr int64_t kMostJoinedWeights = int64_t{1} << 24;
// A panel of the expansion's weights has to share the L1 cache with the ring of rows.
constexpr int64_t kMostExpandedInputs = 256;

bool HasOperands(const Node& product) {
  return product.input(kAddend) != nullptr || product.input(kAfter) != nullptr;
}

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
    if (!IsPlainProjection(*product)) continue;
    const Value& x = *product->input(kX);
    Family& family = families[{x.producer().id(), x.port()}];
    family.weights += *Product(product->input(kWeights)->dims()).constant();
    if (family.weights <= kMostJoinedWeights) family.members.push_back(product);
  }
  for (const auto& [input, family] : families) {
    if (family.members.size() > 1) Join(builder, family.members);
  }
}

bool IsExpansion(const Node& conv) {
  const Value& filter = *conv.input(kWeights);
  if (!IsConstant(filter) || conv.attr<int64_t>("group") != 1 || HasOperands(conv)) return false;
  const int64_t inputs = *filter.dims()[1].constant();
  return inputs <= kMostExpandedInputs && inputs <= *filter.dims()[0].constant() &&
         std::ranges::all_of(WindowGeometry(conv), [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 &&
                  axis.pad_after == 0;
         });
}

void FuseExpansions(CoreBuilder& builder) {
  for (const Node* conv : FloatNodes(builder.graph(), "FusedConv")) {
    const Node* expansion = MadeBy(conv->input(kX), "FusedConv");
    if (!IsDepthwise(*conv) || expansion == nullptr || expansion->output()->uses().size() != 1 ||
        !IsExpansion(*expansion))
      continue;
    NodeSpec spec = CopyOf(*conv);
    spec.inputs = {
        expansion->input(kX),       conv->input(kWeights),  conv->input(kBias), nullptr, nullptr,
        expansion->input(kWeights), expansion->input(kBias)};
    SetActivation(spec.attrs, kExpansionActivation, ActivationOf(*expansion));
    Value* fused = AddFused(builder, std::move(spec), conv->output()->dims(), {expansion, conv});
    builder.graph().ReplaceUses(*conv->output(), *fused);
  }
}

const CoreRewrite kSiblings(50, JoinSiblings);
const CoreRewrite kExpansions(51, FuseExpansions);

}  // namespace
}  // namespace ge
