// Where a step queues its work, and the scratch memory that it may use.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime_rt2/cuda/base/calls.h"

namespace rt2::cuda {

class Workspace {
 public:
  explicit Workspace(cudaStream_t stream) : stream_(stream) {}

  cudaStream_t stream() const { return stream_; }
  void set_stream(cudaStream_t stream) { stream_ = stream; }

  // Scratch memory holds its contents until the next step begins, and its address for good.
  void BeginStep() { scratch_used_ = 0; }
  std::byte* ScratchBytes(int64_t bytes);

 private:
  cudaStream_t stream_;
  // Only the last is in use, but recorded graphs point into the others.
  std::vector<GpuMemory> scratch_;
  int64_t scratch_size_ = 0;
  int64_t scratch_used_ = 0;
};

}  // namespace rt2::cuda
