#pragma once

#include <cstddef>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"

namespace ge {

// How many of a node's first inputs are multiplied in its number format. It is 0 unless the node is
// a float32 product, convolution or attention.
size_t FactorCount(const Node& node);

// Whether its number format allows 16-bit products.
bool AllowsInt16(const Node& node);

// Gives each layer its number format. All that the stage does afterwards follows from these, so
// this is the one place that chooses a layer's precision.
void ChooseNumberFormats(Graph& graph, const LoweringOptions& options);

}  // namespace ge
