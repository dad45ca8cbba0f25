// Sliding windows that keep channels apart: depthwise convolution and pooling.
#include <algorithm>
#include <cstdint>
#include <limits>

#include "runtime_rt2/dense/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// One vector of channels for kPixels neighbours, which share each weight that is loaded.
template <int kPixels>
HWY_INLINE void ConvolvePixels(const DepthwiseRow& row, int64_t first, int64_t channel) {
  const Floats bias = row.finish.bias == nullptr ? Splat(0) : LoadFloats(row.finish.bias + channel);
  Floats sums[kPixels];
  RT2_UNROLL
  for (int p = 0; p < kPixels; ++p) sums[p] = bias;
  const int64_t step = row.stride * kPanelWidth;
  const float* filter = row.filter + channel;
  for (int64_t i = 0; i < row.filter_height; ++i) {
    const float* x = row.input_rows[i] + first * step + channel;
    for (int64_t j = 0; j < row.filter_width; ++j) {
      const Floats weight = LoadFloats(filter);
      RT2_UNROLL
      for (int p = 0; p < kPixels; ++p)
        sums[p] = hn::MulAdd(LoadFloats(x + p * step), weight, sums[p]);
      x += row.dilation * kPanelWidth;
      filter += kPanelWidth;
    }
  }
  if (const Activation* clamp = row.finish.clamp) {
    RT2_UNROLL
    for (int p = 0; p < kPixels; ++p)
      sums[p] = Clamped(sums[p], Splat(clamp->alpha), Splat(clamp->beta));
  }
  const Rows y = row.y.At(first, channel);
  const int64_t count = row.width - first;
  RT2_UNROLL
  for (int p = 0; p < kPixels; ++p) {
    if (p < count) StoreFloats(sums[p], y.row(p));
  }
}

template <int kPixels>
void ConvolveRow(const DepthwiseRow& row) {
  static_assert(kPixels - 1 <= kDepthwiseOverrun);
  for (int64_t first = 0; first < row.width; first += kPixels) {
    for (int64_t channel = 0; channel < kPanelWidth; channel += kLanes) {
      ConvolvePixels<kPixels>(row, first, channel);
    }
  }
}

void Depthwise(const DepthwiseRow& row) {
  // Widths tend to be multiples of 7 or of 8.
  return row.width % 7 == 0 && row.width % 8 != 0 ? ConvolveRow<7>(row) : ConvolveRow<8>(row);
}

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
void Pool(const PoolBox<float>& box, float* y) {
  constexpr int kVectors = 4;
  int64_t channel = 0;
  for (; channel + kVectors * kLanes <= box.channels; channel += kVectors * kLanes) {
    PoolChannels<kAverage, kVectors>(box, channel, kLanes, y);
  }
  for (; channel < box.channels; channel += kLanes) {
    PoolChannels<kAverage, 1>(box, channel, std::min(kLanes, box.channels - channel), y);
  }
}

}  // namespace

const WindowKernels kWindowKernels = {
    .depthwise = Depthwise, .max_pool = Pool<false>, .average_pool = Pool<true>};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
