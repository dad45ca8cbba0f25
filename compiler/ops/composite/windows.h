// The sliding window of the node being expanded (see WindowGeometry), as views of its input.
#pragma once

#include "compiler/ops/array.h"

namespace ge::composite {

// x padded until it is exactly what the windows cover.
Array Covered(Array x, const ArrayLike& fill);

// For each element of the window, in row-major order, what it sees at every position.
Arrays WindowTaps(Array x, const ArrayLike& fill);

}  // namespace ge::composite
