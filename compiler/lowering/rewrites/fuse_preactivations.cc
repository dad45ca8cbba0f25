// A batch norm that comes before its convolution, as in densely connected networks, cannot move
// into any weights. With its activation it is a 1x1 depthwise convolution, which takes one pass.
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/emit/chain.h"
#include "compiler/lowering/rewrites/activations.h"
#include "compiler/lowering/rewrites/layouts.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

struct Preactivation {
  std::vector<const Node*> nodes;
  Value* x;
  Value* scale;
  Value* shift;
  ActivationMatch activation;
};

bool IsForEachChannel(const Value& operand, const Dims& image) {
  return IsConstant(operand) && RunsAlong(operand, image, 1) && Product(operand.dims()) == image[1];
}

Matched<Preactivation> MatchPreactivation(const Node& scaling) {
  const Value& scaled = *scaling.output();
  const Node* shifting = OnlyReader(&scaled, "Add");
  if (shifting == nullptr || scaled.rank() != 4 || scaled.dtype() != DataType::kFloat ||
      scaled.dims()[1].constant() <= 1)
    return kNoCandidate;
  Value* scale = scaling.input(IsConstant(*scaling.input(0)) ? 0 : 1);
  Value* x = OtherInput(scaling, scale);
  Value* shift = OtherInput(*shifting, &scaled);
  if (!IsForEachChannel(*scale, x->dims()) || !IsForEachChannel(*shift, x->dims()) ||
      x->dims() != scaled.dims() || !LiesChannelsLast(*x))
    return kNoCandidate;
  std::optional<ActivationMatch> activation = MatchActivation(*shifting->output());
  if (!activation) return kNoCandidate;
  // An element-wise step on either side would take these nodes along.
  if (IsElementwise(x->producer()) && x->uses().size() == 1) return kNoCandidate;
  for (const Use& use : activation->result->uses()) {
    if (!IsFloatConv(*use.node))
      return Decline{use.node, "it reads the result of {}, and is no convolution", {&scaling}};
  }
  std::vector<const Node*> nodes = {&scaling, shifting};
  nodes.insert(nodes.end(), activation->nodes.begin(), activation->nodes.end());
  return Preactivation{std::move(nodes), x, scale, shift, *std::move(activation)};
}

void ApplyPreactivation(CoreBuilder& builder, const Preactivation& match) {
  const Dims& dims = match.x->dims();
  NodeSpec spec = {.type = "FusedConv",
                   .inputs = {match.x, builder.Reshape(match.scale, {dims[1], 1, 1, 1}),
                              builder.Reshape(match.shift, {dims[1]})},
                   .attrs = {{"group", *dims[1].constant()},
                             {"strides", Ints()},
                             {"dilations", Ints()},
                             {"pads", Ints()},
                             {"auto_pad", std::string("NOTSET")}}};
  SetActivation(spec.attrs, kActivation, match.activation.activation);
  builder.graph().ReplaceUses(*match.activation.result,
                              *AddFused(builder, std::move(spec), dims, match.nodes));
}

}  // namespace

void FusePreactivations(RewriteRun& run) {
  run.ForEach({"Mul"}, MatchPreactivation, ApplyPreactivation);
}

}  // namespace ge
