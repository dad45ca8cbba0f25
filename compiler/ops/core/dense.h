#pragma once

#include "compiler/ops/op_call.h"

namespace ge {

// The sizes of the matrix product of inputs 0 and 1, each of which may be transposed first.
Dims ProductDims(OpCall& op, bool turn_left, bool turn_right);

}  // namespace ge
