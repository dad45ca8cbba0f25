// Launching a kernel, and dividing its work.
#pragma once

#include <cuda_runtime.h>

#include <algorithm>
#include <bit>
#include <cstdint>

#include "runtime_rt2/base/integers.h"
#include "runtime_rt2/cuda/base/calls.h"

namespace rt2::cuda {

inline constexpr int kWarp = 32;
inline constexpr int kBlock = 256;
// The bytes of shared memory that a block can have on every GPU from compute capability 8.0 on.
inline constexpr int kMostShared = 96 << 10;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

// From Hopper on, a kernel may be started while the one before it still runs, which hides about a
// microsecond. Every kernel calls this before it touches memory.
__device__ inline void AwaitPredecessor() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
  cudaTriggerProgrammaticLaunchCompletion();
#endif
}

struct Blocks {
  int64_t count;
  int threads = kBlock;
  size_t shared_bytes = 0;
};

inline Blocks ThreadForEach(int64_t items) { return {DivideUp(items, kBlock)}; }
__device__ inline uint32_t ThreadNumber() { return blockIdx.x * blockDim.x + threadIdx.x; }

template <auto kKernel, class Parameters>
void Launch(Blocks blocks, const Parameters& parameters, cudaStream_t stream) {
  // Only code that was compiled for Hopper or later awaits its predecessor.
  static const bool may_start_early = [] {
    cudaFuncAttributes compiled{};
    Check(cudaFuncGetAttributes(&compiled, kKernel));
    return compiled.ptxVersion >= 90;
  }();
  if (blocks.count == 0) return;
  if (blocks.shared_bytes > 0) {
    Check(cudaFuncSetAttribute(kKernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kMostShared));
  }
  cudaLaunchAttribute early = {cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config = {dim3(static_cast<unsigned>(blocks.count)),
                                     dim3(blocks.threads),
                                     blocks.shared_bytes,
                                     stream,
                                     &early,
                                     may_start_early ? 1U : 0U};
  Check(cudaLaunchKernelEx(&config, kKernel, parameters));
}

// Divides numbers below 2^31 by a multiplication, since a GPU has no instruction for it.
class Divisor {
 public:
  Divisor() = default;
  explicit Divisor(int64_t value)
      : value_(static_cast<uint32_t>(value)), shift_(std::bit_width(value_ - 1)) {
    multiplier_ = static_cast<uint32_t>((((uint64_t{1} << shift_) - value_) << 32U) / value_ + 1);
  }

  __host__ __device__ uint32_t value() const { return value_; }
  __device__ uint32_t Divide(uint32_t number) const {
    return (__umulhi(number, multiplier_) + number) >> shift_;
  }
  // Returns the remainder, and leaves the quotient in `number`.
  __device__ uint32_t Take(uint32_t& number) const {
    const uint32_t quotient = Divide(number);
    const uint32_t remainder = number - quotient * value_;
    number = quotient;
    return remainder;
  }

 private:
  uint32_t value_ = 1;
  uint32_t shift_ = 0;
  uint32_t multiplier_ = 1;
};

}  // namespace rt2::cuda
