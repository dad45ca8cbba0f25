// The parts of an inverted residual block: the expansion moves into the depthwise convolution,
// which also begins the mean for squeeze-and-excite, and that gate moves into the projection.
#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/ops/core/window.h"

namespace ge {
namespace {

// A panel of the expansion's weights has to share the L1 cache with the ring of rows.
constexpr int64_t kMostExpandedInputs = 256;

bool IsPointwise(const Node& conv) {
  return conv.attr<int64_t>("group") == 1 &&
         std::ranges::all_of(WindowGeometry(conv), [](const WindowAxis& axis) {
           return axis.kernel == 1 && axis.stride == 1 && axis.pad_before == 0 &&
                  axis.pad_after == 0;
         });
}

bool IsExpansion(const Node& conv) {
  const Value& filter = *conv.input(kWeights);
  if (!IsConstant(filter) || !IsPointwise(conv) || HasOperands(conv)) return false;
  return *filter.dims()[1].constant() <=
         std::min(kMostExpandedInputs, *filter.dims()[0].constant());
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

bool AveragesLastAxis(const Node& mean) {
  const Dims axes = mean.input(1)->elements().value_or(Dims());
  return std::ranges::count(axes, -1) +
             std::ranges::count(axes, std::ssize(mean.input(0)->dims()) - 1) >
         0;
}

void FuseMeans(CoreBuilder& builder) {
  for (const Node* mean : FloatNodes(builder.graph(), "ReduceMean")) {
    const Node* conv = MadeBy(mean->input(0), "FusedConv");
    if (conv == nullptr || !IsDepthwise(*conv) || !AveragesLastAxis(*mean) ||
        !Provably(Less(0, conv->output()->dims().back()))) {
      continue;
    }
    NodeSpec spec = {.type = "FusedConvWithMeans",
                     .inputs = {conv->inputs().begin(), conv->inputs().end()},
                     .attrs = conv->attrs(),
                     .name = conv->name()};
    const std::vector<Value*> results = builder.Add(std::move(spec));
    builder.graph().ReplaceUses(*conv->output(), *results[0]);
    builder.graph().ReplaceUses(
        *mean->output(), *builder.Op("ReduceMean", {results[1], mean->input(1)}, mean->attrs()));
  }
}

void FuseGates(CoreBuilder& builder) {
  for (const Node* conv : FloatNodes(builder.graph(), "FusedConv")) {
    const Node* gating = MadeBy(conv->input(kX), "Mul");
    if (gating == nullptr || gating->output()->uses().size() != 1 || !IsPointwise(*conv)) continue;
    const Dims& dims = gating->output()->dims();
    Value* x = gating->input(gating->input(0)->dims() == dims ? 0 : 1);
    Value* gate = OtherInput(*gating, x);
    Dims per_channel(dims.size(), 1);
    std::copy_n(dims.begin(), 2, per_channel.begin());
    if (x->dims() != dims || gate->dims() != per_channel || dims == per_channel) continue;
    NodeSpec spec = CopyOf(*conv);
    spec.inputs.assign(conv->inputs().begin(), conv->inputs().end());
    spec.inputs.resize(kInputGate + 1);
    spec.inputs[kX] = x;
    spec.inputs[kInputGate] = builder.Reshape(gate, {dims[0], dims[1]});
    builder.graph().ReplaceUses(*conv->output(), *AddFused(builder, std::move(spec),
                                                           conv->output()->dims(), {gating, conv}));
  }
}

const CoreRewrite kExpansions(60, FuseExpansions);
const CoreRewrite kMeans(61, FuseMeans);
const CoreRewrite kGates(62, FuseGates);

}  // namespace
}  // namespace ge
