// The indices of a step that reads rows or columns of a packed weight.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/contracts/index_error.h"
#include "runtime_rt2/contracts/operand.h"

namespace rt2 {

class LookupIndices {
 public:
  LookupIndices() = default;
  // They choose among `size`. Absent ones count up from 0.
  LookupIndices(const Operand& indices, int64_t size) : indices_(indices), size_(size) {}

  // Checks all, so that the first bad index is the one reported, whichever thread is quicker.
  void Bind(const std::byte* data) {
    data_ = data;
    for (int64_t i = 0; indices_.present() && i < indices_.dims[0]; ++i) (*this)[i];
  }

  int64_t operator[](int64_t position) const {
    if (!indices_.present()) return position;
    const int64_t at = position * indices_.strides[0];
    const int64_t index = indices_.dtype == DataType::kInt64
                              ? reinterpret_cast<const int64_t*>(data_)[at]
                              : reinterpret_cast<const int32_t*>(data_)[at];
    if (index < -size_ || index >= size_) throw IndexError(index, size_);
    return index < 0 ? index + size_ : index;
  }

  // Those at the first positions, as long as they count up.
  Range FirstNeighbours(Range positions) const {
    const int64_t first = (*this)[positions.begin];
    int64_t count = 1;
    while (count < positions.size() && (*this)[positions.begin + count] == first + count) ++count;
    return {first, first + count};
  }

  bool present() const { return indices_.present(); }

 private:
  Operand indices_;
  int64_t size_ = 0;
  const std::byte* data_ = nullptr;
};

}  // namespace rt2
