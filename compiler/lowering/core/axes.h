#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// A permutation of a tensor's axes. As a layout it runs from the outermost axis in memory to the
// innermost, and empty stands for row-major.
using AxisOrder = std::vector<size_t>;

AxisOrder RowMajor(size_t rank);

// For axes that inference has accepted: a negative one counts from the end.
size_t AxisFromStart(int64_t axis, size_t rank);
AxisOrder AxesIn(const Value& axes, size_t rank);  // Its elements are constants.

}  // namespace ge
