// Estimates of the bytes of weights that reach an entry in other forms than a pass's tensors.
#pragma once

#include <cstddef>
#include <string_view>

#include "compiler/passes/editing/journal.h"

namespace ge {

size_t WeightBytesInAttrs(const Journal& journal);
size_t WeightBytesInAnswer(std::string_view json);
size_t WeightBytesInText(std::string_view printed);

}  // namespace ge
