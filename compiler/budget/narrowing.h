// Writes a choice into a graph. Its 8-bit layers become QDQ, which lowering runs on integers and
// which other tools can read.
#pragma once

#include <span>

#include "compiler/budget/byte_weights.h"
#include "compiler/budget/choice.h"
#include "compiler/lowering/core/options.h"

namespace ge {

// Throws Error(kIo) for a choice that was not made for this graph.
void ApplyChoice(const Choice& choice, WeightRounder& rounder, Graph& graph,
                 LoweringOptions& lowering);

// The two parts of that, which leave the graph to be inferred.
Value* AddQuantizerPair(Value& x, const QuantizerPair& pair);
// `node` is the product's node, or a copy of it. With an `input_scale`, the bias is stored in
// int32 if it fits.
void SetByteWeights(Node& node, const ConstantProduct& product, const ByteWeights& weights,
                    std::span<const float> bias, float input_scale = 0);

}  // namespace ge
