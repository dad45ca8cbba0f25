#include "runtime_rt2/cuda/base/workspace.h"

#include <algorithm>

#include "runtime_rt2/base/integers.h"

namespace rt2::cuda {

std::byte* Workspace::ScratchBytes(int64_t bytes) {
  constexpr int64_t kAlignment = 256;  // What cuBLASLt asks of a workspace.
  constexpr int64_t kLeastSize = 1 << 20;
  if (bytes == 0) return nullptr;
  scratch_used_ += RoundUp(bytes, kAlignment);
  if (scratch_used_ > scratch_size_) {
    const int64_t size = std::max({scratch_used_, scratch_size_ * 3 / 2, kLeastSize});
    scratch_.push_back(AllocateGpuMemory(size));
    scratch_size_ = size;
  }
  return scratch_.back().get() + scratch_used_ - RoundUp(bytes, kAlignment);
}

}  // namespace rt2::cuda
