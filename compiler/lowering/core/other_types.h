#pragma once

#include <vector>

#include "compiler/lowering/core/core_builder.h"

namespace ge {

// For a dense op in a type that has no step of its own, such as int8 or a float64 softmax: adds
// nodes that do have steps, and returns their result. Otherwise it returns nothing.
std::vector<Value*> InSupportedType(CoreBuilder& builder, const Node& node);

}  // namespace ge
