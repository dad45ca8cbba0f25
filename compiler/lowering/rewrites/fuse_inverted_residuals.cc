// The parts of an inverted residual block: the expansion moves into the depthwise convolution,
// which also begins the mean for squeeze-and-excite, and that gate moves into the projection.
#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"
#include "compiler/ops/core/window.h"

namespace ge {
namespace {

// A panel of the expansion's weights has to share the L1 cache with the ring of rows.
constexpr int64_t kMaxExpandedInputs = 256;

struct Pair {
  std::vector<const Node*> nodes;  // A node, and the one that reads it.
};

const Node* FloatConvBefore(const Value* value) {
  const Node& node = value->producer();
  const bool is_conv = node.Is("Conv") || node.Is("FusedConv");
  return is_conv && value->dtype() == DataType::kFloat && !IsConstant(*value) ? &node : nullptr;
}

// Whether all axes after the first two have the size 1.
bool IsOnePixel(const Value& value) { return Product(std::span(value.dims()).subspan(2)) == 1; }

bool IsPointwise(const Node& conv) {
  return conv.attr<int64_t>("group") == 1 &&
         std::ranges::all_of(WindowGeometry(conv), [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 &&
                  axis.pad_after == 0;
         });
}

Decline NotPointwise(const Node& conv) {
  return {&conv, "it is not a 1x1 convolution with one group, a stride of 1 and no padding"};
}

Matched<Pair> MatchExpansion(const Node& conv) {
  const Node* expansion = IsDepthwise(conv) ? FloatConvBefore(conv.input(kX)) : nullptr;
  if (expansion == nullptr) return kNoCandidate;
  const Value& filter = *expansion->input(kWeights);
  if (!IsOnePixel(filter)) return kNoCandidate;
  if (!IsPointwise(*expansion)) return NotPointwise(*expansion);
  if (!IsConstant(filter)) return Decline{expansion, "its filter is not a constant"};
  if (HasOperands(*expansion)) return Decline{expansion, "it has a residual or gate of its own"};
  if (expansion->output()->uses().size() != 1) return AlsoRead(*expansion->output(), &conv);
  const int64_t outputs = *filter.dims()[0].constant();
  const int64_t inputs = *filter.dims()[1].constant();
  if (inputs > outputs)
    return Decline{
        expansion, "it narrows {} channels to {}, and expands nothing", {inputs, outputs}};
  if (inputs > kMaxExpandedInputs) {
    return Decline{expansion,
                   "it has {} input channels, and the weights of only {} fit the L1 cache",
                   {inputs, kMaxExpandedInputs}};
  }
  return Pair{{expansion, &conv}};
}

void ApplyExpansion(CoreBuilder& builder, const Pair& match) {
  const Node& expansion = *match.nodes[0];
  const Node& conv = *match.nodes[1];
  NodeSpec spec = AsFused(conv);
  spec.inputs.resize(kExpansionBias + 1);
  spec.inputs[kX] = expansion.input(kX);
  spec.inputs[kExpansion] = expansion.input(kWeights);
  spec.inputs[kExpansionBias] = expansion.input(kBias);
  SetActivation(spec.attrs, kExpansionActivation, ActivationOf(expansion));
  builder.graph().ReplaceUses(
      *conv.output(), *AddFused(builder, std::move(spec), conv.output()->dims(), match.nodes));
}

bool AveragesLastAxis(const Node& mean) {
  const Dims axes = mean.input(1)->elements().value_or(Dims());
  return std::ranges::count(axes, -1) +
             std::ranges::count(axes, std::ssize(mean.input(0)->dims()) - 1) >
         0;
}

Matched<Pair> MatchMean(const Node& mean) {
  const Node* conv = FloatConvBefore(mean.input(0));
  if (conv == nullptr || !IsDepthwise(*conv)) return kNoCandidate;
  if (!AveragesLastAxis(mean)) return Decline{&mean, "it does not average along the last axis"};
  if (!Provably(Less(0, conv->output()->dims().back())))
    return Decline{conv, "the rows of its result {} may be empty", {conv->output()}};
  return Pair{{conv, &mean}};
}

void ApplyMean(CoreBuilder& builder, const Pair& match) {
  const Node& conv = *match.nodes[0];
  const Node& mean = *match.nodes[1];
  NodeSpec spec = {.type = "FusedConvWithMeans",
                   .inputs = {conv.inputs().begin(), conv.inputs().end()},
                   .attrs = AsFused(conv).attrs,
                   .name = conv.name()};
  spec.attrs["dims"] = conv.output()->dims();
  const std::vector<Value*> results = builder.Add(std::move(spec));
  builder.graph().ReplaceUses(*conv.output(), *results[0]);
  builder.graph().ReplaceUses(*mean.output(),
                              *builder.Op("ReduceMean", {results[1], mean.input(1)}, mean.attrs()));
}

struct Gate {
  std::vector<const Node*> nodes;  // The Mul and the convolution.
  Value* x;
  Value* gate;
};

Matched<Gate> MatchGate(const Node& conv) {
  const Node* gating = MadeBy(conv.input(kX), "Mul");
  if (gating == nullptr || conv.output()->dtype() != DataType::kFloat) return kNoCandidate;
  const Value& gated = *gating->output();
  const auto is_gate = [&](const Value* factor) {
    return factor->rank() == gated.rank() && IsOnePixel(*factor);
  };
  Value* gate = gating->input(is_gate(gating->input(1)) ? 1 : 0);
  if (!is_gate(gate) || IsOnePixel(gated) || IsConstant(gated)) return kNoCandidate;
  Value* x = OtherInput(*gating, gate);
  if (x->dims() != gated.dims() ||
      !std::ranges::equal(std::span(gate->dims()).first(2), std::span(x->dims()).first(2))) {
    return Decline{
        gating, "its gate {} does not have one number for each image and channel of {}", {gate, x}};
  }
  if (!IsPointwise(conv)) return NotPointwise(conv);
  if (gated.uses().size() != 1) return AlsoRead(gated, &conv);
  return Gate{{gating, &conv}, x, gate};
}

void ApplyGate(CoreBuilder& builder, const Gate& match) {
  const Node& conv = *match.nodes.back();
  NodeSpec spec = AsFused(conv);
  spec.inputs.resize(kInputGate + 1);
  spec.inputs[kX] = match.x;
  spec.inputs[kInputGate] = builder.Reshape(match.gate, {match.x->dims()[0], match.x->dims()[1]});
  builder.graph().ReplaceUses(
      *conv.output(), *AddFused(builder, std::move(spec), conv.output()->dims(), match.nodes));
}

}  // namespace

void FuseExpansions(RewriteRun& run) {
  run.ForEach({"Conv", "FusedConv"}, MatchExpansion, ApplyExpansion);
}

void FuseMeans(RewriteRun& run) { run.ForEach({"ReduceMean"}, MatchMean, ApplyMean); }

void FuseGates(RewriteRun& run) { run.ForEach({"Conv", "FusedConv"}, MatchGate, ApplyGate); }

}  // namespace ge
