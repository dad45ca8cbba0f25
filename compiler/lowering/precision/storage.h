#pragma once

#include "compiler/ir/graph.h"

namespace ge {

// Chooses the float32 tensors that a device may keep in 16 bits: the factors and results of 16-bit
// products, if every node that touches them allows it. Masks, positions, scores and the inner
// values of a spelled-out norm may lie far outside float16's range, and stay float32.
void ChooseStorage(const Graph& graph);

}  // namespace ge
