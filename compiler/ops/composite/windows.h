// The sliding window of the node being expanded (see WindowGeometry), as views of its input.
#pragma once

#include "compiler/ops/composite/array.h"

namespace ge::composite {

// x padded until it is exactly what the windows cover.
Array Covered(Array x, const Operand& fill);

// For each element of the window, in row-major order, what it sees at every position.
Arrays WindowTaps(Array x, const Operand& fill);

}  // namespace ge::composite
