// Weights of 4 or 8 bits with a scale for each block, for layers that wait for memory. They need no
// calibration, since the activations stay floats or are rounded anew in each run.
#pragma once

#include <cstdint>

#include "compiler/budget/layers.h"

namespace ge {

// 0 for a format that has no such weights.
int64_t BlockBits(LayerFormat format);

bool SuitsBlockWeights(const Layer& layer);

// Puts a MatMulNBits in the place of `node`, which is the product's node or a copy of it.
void SetBlockWeights(Node& node, const ConstantProduct& product, int64_t bits);

}  // namespace ge
