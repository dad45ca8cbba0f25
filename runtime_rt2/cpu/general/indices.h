// From the indices in a tensor to offsets in memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/contracts/operand.h"

namespace rt2 {

class IndexedAxis {
 public:
  IndexedAxis() = default;
  IndexedAxis(const Operand& data, size_t axis, DataType index_type);

  // Sets offsets[i] to the bytes from element 0 to the one that index i chooses, or adds those.
  // The indices lie `step` bytes apart. Throws if one is out of range.
  void FindOffsets(const std::byte* indices, int64_t step, int64_t count, bool adds,
                   int64_t* offsets) const;

 private:
  int64_t size_ = 0;
  int64_t step_ = 0;
  bool wide_ = false;
};

}  // namespace rt2
