// Gives the readers of block-quantised weights steps that read the codes. A product becomes a
// BlockMatMul, with the ports of FusedMatMul, and a gather a BlockLookup. Each has a
// DequantizeBlocks for its weights, which is never computed. Any other reader decodes in each run.
#pragma once

#include "compiler/lowering/precision/lazy_builder.h"

namespace ge {

// The graph has its number formats.
void KeepBlockWeights(LazyBuilder& builder);

}  // namespace ge
