#include <algorithm>
#include <cstdint>
#include <limits>

#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

template <bool kAverage>
HWY_INLINE Floats Pooled(Floats so_far, Floats x) {
  return kAverage ? so_far + x : Maximum(so_far, x);
}

template <bool kAverage, int kVectors>
HWY_INLINE void PoolChannels(const PoolBox<float>& box, int64_t channel, int64_t count, float* y) {
  Floats results[kVectors];
  RT2_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    results[v] = Splat(kAverage ? 0 : -std::numeric_limits<float>::infinity());
  }
  for (int64_t i = 0; i < box.counts[0]; ++i) {
    for (int64_t j = 0; j < box.counts[1]; ++j) {
      const float* x = box.first + i * box.steps[0] + j * box.steps[1] + channel;
      for (int64_t k = 0; k < box.counts[2]; ++k, x += box.steps[2]) {
        RT2_UNROLL
        for (int v = 0; v < kVectors; ++v) {
          results[v] = Pooled<kAverage>(results[v], LoadSome(x + v * kLanes, count));
        }
      }
    }
  }
  RT2_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    StoreSome(kAverage ? results[v] / Splat(box.divisor) : results[v], y + channel + v * kLanes,
              count);
  }
}

template <bool kAverage>
void Pool(const PoolBox<float>& first, const PoolRun& run, float* y) {
  constexpr int kVectors = 4;
  PoolBox<float> box = first;
  for (int64_t left = run.outputs; left > 0; --left, y += run.y_step) {
    int64_t channel = 0;
    for (; channel + kVectors * kLanes <= box.channels; channel += kVectors * kLanes)
      PoolChannels<kAverage, kVectors>(box, channel, kLanes, y);
    for (; channel + 2 * kLanes <= box.channels; channel += 2 * kLanes)
      PoolChannels<kAverage, 2>(box, channel, kLanes, y);
    for (; channel < box.channels; channel += kLanes)
      PoolChannels<kAverage, 1>(box, channel, std::min(kLanes, box.channels - channel), y);
    if (left > 1) box.first += run.x_step;
  }
}

// kStride is 0 for any other.
template <bool kAverage, int kStride>
void PoolAlongLinesBy(const PoolLines job) {
  const Ints offsets = hn::Iota(kInts, 0) * hn::Set(kInts, static_cast<int32_t>(job.stride));
  const auto load = [&](const float* x) RT2_INLINE_LAMBDA {
    if (kStride == 1) return LoadFloats(x);
    if (kStride == 2) return hn::ConcatEven(kFloats, LoadFloats(x + kLanes), LoadFloats(x));
    return hn::GatherIndex(kFloats, x, offsets);
  };
  for (int64_t line = 0; line < job.lines; ++line) {
    ForEachVector(job.outputs, [&](int64_t output, int64_t count) RT2_INLINE_LAMBDA {
      const float* x = job.x.row(line) + output * job.stride;
      Floats result = load(x);
      for (int64_t tap = 1; tap < job.kernel; ++tap)
        result = Pooled<kAverage>(result, load(x + tap * job.dilation));
      if constexpr (kAverage) result = result / LoadFloats(job.divisors + output);
      StoreSome(result, job.y.row(line) + output, count);
    });
  }
}

void PoolAlongLines(const PoolLines& job) {
  static constexpr void (*kByStride[][2])(PoolLines) = {
      {PoolAlongLinesBy<false, 0>, PoolAlongLinesBy<true, 0>},
      {PoolAlongLinesBy<false, 1>, PoolAlongLinesBy<true, 1>},
      {PoolAlongLinesBy<false, 2>, PoolAlongLinesBy<true, 2>}};
  kByStride[job.stride <= 2 ? job.stride : 0][job.divisors != nullptr](job);
}

}  // namespace

const PoolKernels kPoolKernels = {
    .max_pool = Pool<false>, .average_pool = Pool<true>, .pool_lines = PoolAlongLines};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
