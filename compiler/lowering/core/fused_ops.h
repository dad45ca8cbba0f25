// The internal ops that the rewrites make. format/dense.fbs gives their mathematics.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/lowering/core/core_builder.h"
#include "runtime_rt2/contracts/activation.h"

namespace ge {

// The inputs of FusedMatMul and FusedConv. Conv has the first three, and BatchMatMulV2 two.
// Only a depthwise FusedConv has an expansion, and it has no addend, nothing
// after and no input gate.
enum ProductPort : size_t {
  kX,
  kWeights,
  kBias,
  kAddend,
  kAfter,
  kExpansion,
  kExpansionBias,
  kInputGate
};

// The keys under which a node holds an activation.
inline constexpr std::string_view kActivation = "activation";
inline constexpr std::string_view kExpansionActivation = "expansion_activation";

void SetActivation(Attrs& attrs, std::string_view key, const rt2::Activation& activation);
rt2::Activation ActivationOf(const Node& node, std::string_view key = kActivation);

// Whether only a rewrite makes its op. The quantised products are such ops too.
bool IsFused(const Node& node);
// Whether a product is a Conv, FusedConv or QuantizedConv.
bool IsConv(const Node& product);
// Whether any node is a convolution of float32, fused or not.
bool IsFloatConv(const Node& node);
// Whether the epilogue reads whole tensors.
bool HasOperands(const Node& product);
// Whether a Conv or FusedConv has one filter for each channel, and at most two spatial axes.
bool IsDepthwise(const Node& conv);

// Those that say how a convolution slides, and its groups.
Attrs WindowAttrsOf(const Node& conv);

// A copy of a product, with its inputs, as an op that has an epilogue.
NodeSpec AsFused(const Node& product);

// Adds a fused op whose result has these dims, and which stands for `sources`.
Value* AddFused(CoreBuilder& builder, NodeSpec spec, const Dims& dims,
                const std::vector<const Node*>& sources);

}  // namespace ge
