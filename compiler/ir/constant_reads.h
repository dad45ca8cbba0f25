#pragma once

#include "compiler/ir/tensor.h"

namespace ge {

// From now on `observer` hears of every constant whose values any thread looks at. This is how the
// cache learns which weights a pass depended on. It must not read the values itself.
void ObserveConstantReads(void (*observer)(const Tensor&));

}  // namespace ge
