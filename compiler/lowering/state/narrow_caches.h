#pragma once

#include <span>

#include "compiler/lowering/core/core_builder.h"

namespace ge {

// Keeps a float32 state in the 16-bit format of the attention that alone reads it, and has
// attention read any 16-bit state as it lies. The first block decides for all.
void NarrowCaches(std::span<Graph* const> blocks, CoreContext& context);

}  // namespace ge
