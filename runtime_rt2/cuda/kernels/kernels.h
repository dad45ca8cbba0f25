// Our own kernels. Their arrays are in the GPU's memory, and unless a kernel only moves elements or
// runs a program, they hold floats of 16 or 32 bits in any mixture and it computes in float32.
#pragma once

#include <cuda_runtime_api.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "runtime_rt2/contracts/activation.h"
#include "runtime_rt2/contracts/window.h"
#include "runtime_rt2/cuda/base/bound_view.h"

namespace rt2::fb {
struct Elementwise;
struct Step;
enum class ReduceOp : uint8_t;
}  // namespace rt2::fb

namespace rt2::cuda {

// A step beyond these limits runs on the CPU.
inline constexpr int64_t kMostPositions = (int64_t{1} << 31U) - 4096;
inline constexpr int kGridRank = 8;
inline constexpr size_t kMostIndices = 8;
inline constexpr size_t kMostOperands = 16;
inline constexpr size_t kMostValues = 96;

// An index out of range. The first kernel to take the claim writes it to the host's memory.
struct Fault {
  const fb::Step* step = nullptr;
  int64_t index = 0;
  int64_t size = 0;
};
struct FaultReport {
  int* claim = nullptr;
  Fault* fault = nullptr;
};

void LaunchCopy(const BoundView& from, const BoundView& to, cudaStream_t stream);
void LaunchIota(const BoundView& y, cudaStream_t stream);
void LaunchGather(const BoundView& data, std::span<const BoundView> indices, const BoundView& y,
                  const fb::Step& step, const FaultReport& report, cudaStream_t stream);
void LaunchWeightedGather(bool maximum, const BoundView& data, const BoundView& indices,
                          const BoundView& weights, const BoundView& y, const fb::Step& step,
                          const FaultReport& report, cudaStream_t stream);
void LaunchElementwise(const fb::Elementwise& source, const StepShapes& shapes,
                       std::span<const BoundView> inputs, std::span<const BoundView> outputs,
                       cudaStream_t stream);

struct Reduction {
  fb::ReduceOp op;
  uint32_t axes = 0;
  bool last_index = false;
};
inline constexpr int64_t kReduceScratchBytes = 64 << 10;
void LaunchReduce(const Reduction& reduction, const BoundView& x, const BoundView& y,
                  std::byte* scratch, cudaStream_t stream);
void LaunchCumulate(fb::ReduceOp op, size_t axis, const BoundView& x, const BoundView& y,
                    cudaStream_t stream);

// From here on, x and y are [rows, columns] unless they are images or heads, and a vector is one
// row. y may be x.

// As in format/dense.fbs.
struct BoundEpilogue {
  BoundView bias;
  BoundView addend;
  Activation activation;
  BoundView after;
  bool gate = false;
  int64_t rows_per_after = 1;  // So many neighbouring rows share one of `after`.

  bool empty() const {
    return !bias && !addend && activation.kind == ActivationKind::kNone && !after;
  }
};
void LaunchFinish(const BoundEpilogue& epilogue, const BoundView& x, const BoundView& y,
                  cudaStream_t stream);

struct Normalization {
  BoundView scale;
  BoundView shift;
  float epsilon = 0;
  bool center = false;
};
void LaunchNormalize(const Normalization& how, const BoundView& x, const BoundView& y,
                     cudaStream_t stream);

// What attention does to its scores. The masks are [batch, heads, queries, keys].
struct Masking {
  float scale = 1;
  float fill = 0;
  bool guard_nan = false;
  BoundView bias;
  BoundView keep;
  int64_t first_row = 0;  // Of the masks, for a softmax over only some of their rows.
};
void LaunchSoftmax(const Masking& masking, const BoundView& x, const BoundView& y,
                   cudaStream_t stream, bool log = false);

void LaunchRotary(const BoundView& x, const BoundView& cos, const BoundView& sin,
                  const BoundView& y, cudaStream_t stream);

// q, k, v and y have one 16-bit type, and aligned rows. The bias is float32.
bool FusesAttention(int64_t key_size, int64_t value_size);
void LaunchAttention(const Masking& masking, const BoundView& q, const BoundView& k,
                     const BoundView& v, const BoundView& y, cudaStream_t stream);

// Fills dense patches [pixels, groups, depth] from `first_pixel` on. Past taps * inputs they are 0.
void LaunchPatches(const Window& window, const BoundView& x, int64_t first_pixel,
                   const BoundView& patches, cudaStream_t stream);
// `counted` is the padding that an average counts: before the three axes, and then after them.
void LaunchPool(const Window& window, bool average, std::span<const int64_t> counted,
                const BoundView& x, const BoundView& y, cudaStream_t stream);
// The filter is the panels of [taps, channels]. The epilogue has no addend and no `after`.
void LaunchDepthwise(const Window& window, const BoundView& x, const BoundView& filter,
                     const BoundEpilogue& epilogue, const BoundView& y, cudaStream_t stream);

}  // namespace rt2::cuda
