#pragma once

#include "compiler/lowering/core/core_builder.h"

namespace ge {

// A float16 model with float32 inputs and outputs converts its state on both sides of a merged
// decoder's If. This moves those Casts into the branches, so that each shows what it does to it.
void MoveStateCastsIntoBranches(Graph& model, CoreContext& context);

}  // namespace ge
