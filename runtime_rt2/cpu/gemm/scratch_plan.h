// Hands out the parts of a step's scratch memory. Each worker has its own copy of every part.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/device/kernel.h"

namespace rt2 {

// The product of sizes, which is refused if no machine could hold as many elements.
int64_t ScratchSize(std::initializer_list<int64_t> factors);

// It begins at a cache line.
template <class T>
struct ScratchPart {
  int64_t offset = 0;  // In bytes.

  T* In(std::byte* scratch) const { return reinterpret_cast<T*>(scratch + offset); }
  T* For(const StepData& data, int worker) const { return In(data.ScratchOf(worker)); }
};

class ScratchPlan {
 public:
  template <class T>
  ScratchPart<T> Add(int64_t count) {
    const ScratchPart<T> part = {bytes_};
    bytes_ += RoundUp(ScratchSize({count}) * int64_t{sizeof(T)}, kCacheLine);
    return part;
  }
  size_t bytes() const { return bytes_; }

 private:
  int64_t bytes_ = 0;
};

}  // namespace rt2
