// Operands of which the op allows only one size, so that the model need not fix it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "compiler/ops/array.h"

namespace ge::composite {

// `x`, with a check at run time if that axis is open. One that is fixed is left to the caller.
Array WithSize(Array x, int64_t axis, int64_t size, std::string_view name);

// The contents of an integer input, which must be so many.
Dims ReadList(Expansion& op, size_t port, size_t length);

bool HasOpenLength(const Value* value);  // False if it is absent, or its rank is not known.

}  // namespace ge::composite
