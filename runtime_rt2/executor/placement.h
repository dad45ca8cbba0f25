// Where a view lies in its buffer, once its registers have values.
#pragma once

#include <cstdint>
#include <span>

#include "runtime_rt2/device/kernel.h"

namespace rt2 {

// Throws unless the sizes are not negative and keep to the limit on elements.
int64_t CheckedElementCount(std::span<const int64_t> dims);

// In bytes from the start of the buffer.
struct Placement {
  int64_t origin = 0;  // Of element (0, 0, ...).
  int64_t end = 0;     // Just past the highest element; 0 if there are no elements.
};

// Rejects a view that is misaligned or reaches before the buffer. The caller checks the end.
Placement Place(const Operand& operand, int64_t base, int64_t offset);

}  // namespace rt2
