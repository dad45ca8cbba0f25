#pragma once

#include "compiler/lowering/precision/lazy_builder.h"
#include "compiler/lowering/precision/packed_matrices.h"

namespace ge {

// Whether a convolution is such that a CPU may choose Winograd's algorithm for it.
bool MayTakeWinograd(const Node& conv);

// Gives the constant weights of each product and convolution an encoding, from the node's number
// format and from the type in which the model stores them. Those that no encoding holds in that
// type are left as they are.
void EncodeProductWeights(LazyBuilder& builder, PackedMatrices& packed);

}  // namespace ge
