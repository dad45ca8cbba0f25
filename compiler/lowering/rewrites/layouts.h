#pragma once

#include "compiler/ir/graph.h"

namespace ge {

// Whether an image is likely to lie channels last once it is emitted. It may steer choices of
// speed, never of meaning.
bool LiesChannelsLast(const Value& image);

}  // namespace ge
