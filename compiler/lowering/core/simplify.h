#pragma once

#include <optional>
#include <vector>

#include "compiler/lowering/core/core_builder.h"

namespace ge {

// What stands for an inferred core node that does nothing, has a cheaper spelling, or is not in the
// form that its lowering takes.
std::optional<std::vector<Value*>> Simplify(CoreBuilder& builder, const Node& node);

}  // namespace ge
