// From the indices in a tensor to offsets in memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/contracts/operand.h"
#include "runtime_rt2/simd/dispatch.h"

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

struct IndexKernels {
  // offsets = indices * step. Returns for how many leading indices, all in [0, size), that is done.
  int64_t (*scale_within)(const int64_t* indices, int64_t count, int64_t size, int64_t step,
                          int64_t* offsets);
  // indices[i] = i, from `begin` up to `end`.
  void (*count_up)(int64_t begin, int64_t end, int64_t* indices);
};
RT2_DECLARE_PER_TARGET(IndexKernels, kIndexKernels)

}  // namespace rt2
