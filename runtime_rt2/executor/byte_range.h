// Where a view lies in its buffer, once its registers have values.
#pragma once

#include <cstdint>
#include <span>

#include "runtime_rt2/contracts/operand.h"

namespace rt2 {

// In bytes from the start of the buffer.
struct ByteRange {
  int64_t origin = 0;  // Of element (0, 0, ...).
  int64_t end = 0;     // Just past the highest element; 0 if there are no elements.
};

// Rejects a view that is misaligned or reaches before the buffer. The caller checks the end.
ByteRange RangeOf(const Operand& operand, int64_t base, int64_t offset,
                  int64_t most_elements = kMaxElements);

// Of a dense tensor. Throws if its dims are beyond the limits.
int64_t ByteCount(DataType dtype, std::span<const int64_t> dims);

}  // namespace rt2
