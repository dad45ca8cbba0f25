// Weights that something reads apart from a product: embeddings, operands of element-wise ops,
// outputs. Such a reader would need a float32 copy in the file. It gets nodes instead that decode
// what it reads in each run, from the narrow codes or from the copy that a product has packed.
#pragma once

#include <deque>

#include "compiler/lowering/precision/lazy_builder.h"
#include "compiler/lowering/precision/packed_matrices.h"

namespace ge {

// Whether all of a constant may be decoded in each run. In a loop that would be in each trip.
bool MayDecodeInEachRun(const Value& constant);

// There is a builder for each graph of the model, whose products have their encodings.
void DecodeForOtherReaders(std::deque<LazyBuilder>& builders, PackedMatrices& packed);

}  // namespace ge
