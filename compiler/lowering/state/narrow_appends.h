#pragma once

#include "compiler/lowering/core/core_builder.h"

namespace ge {

// Attention on 16-bit floats widens its cache, appends to that, and narrows it all again. Where the
// cache is state, this has it append the narrowed new part instead, which can be done in place.
void NarrowAppends(Graph& model, CoreContext& context);

}  // namespace ge
