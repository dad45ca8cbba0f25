#pragma once

#include <cstddef>

#include "compiler/lowering/emit/op_lowering.h"

namespace ge {

// y = the slices of x along `axis` at `indices`.
void GatherAlong(OpLowering& op, const View& x, size_t axis, const View& indices, const View& y);

}  // namespace ge
