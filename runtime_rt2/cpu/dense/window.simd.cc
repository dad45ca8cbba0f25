// Sliding windows that keep channels apart: depthwise convolution and pooling.
#include <algorithm>
#include <cstdint>
#include <limits>

#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// One row of the filter, for one vector of channels of kPixels neighbours. With a known width and
// stride each input is loaded once; kWidth is 0 for any other filter.
template <int kPixels, int kWidth, int kStride>
HWY_INLINE void AddFilterRow(const DepthwiseRow& row, const float* x, const float* filter,
                             Floats (&sums)[kPixels]) {
  if constexpr (kWidth == 0) {
    for (int64_t j = 0; j < row.filter_width; ++j, x += row.dilation * kPanelWidth) {
      const Floats weight = LoadFloats(filter + j * kPanelWidth);
      RT2_UNROLL
      for (int p = 0; p < kPixels; ++p)
        AddProduct(sums[p], LoadFloats(x + p * row.stride * kPanelWidth), weight);
    }
  } else {
    Floats weights[kWidth];
    RT2_UNROLL
    for (int j = 0; j < kWidth; ++j) weights[j] = LoadFloats(filter + j * kPanelWidth);
    RT2_UNROLL
    for (int column = 0; column < (kPixels - 1) * kStride + kWidth; ++column) {
      const Floats input = LoadFloats(x + column * kPanelWidth);
      RT2_UNROLL
      for (int p = 0; p < kPixels; ++p) {
        const int j = column - p * kStride;
        if (j >= 0 && j < kWidth) AddProduct(sums[p], input, weights[j]);
      }
    }
  }
}

template <int kPixels, int kWidth, int kStride>
HWY_INLINE void ConvolvePixels(const DepthwiseRow& row, int64_t first, int64_t channel) {
  const Floats bias = LoadBias<float>(row.fused, channel);
  Floats tile[1][kPixels];
  auto& sums = tile[0];
  RT2_UNROLL
  for (int p = 0; p < kPixels; ++p) sums[p] = bias;
  const float* filter = row.filter + channel;
  for (int64_t i = 0; i < row.filter_height; ++i, filter += row.filter_width * kPanelWidth) {
    AddFilterRow<kPixels, kWidth, kStride>(
        row, row.input_rows[i] + first * row.stride * kPanelWidth + channel, filter, sums);
  }
  ApplyFused<float>({.clamp = row.fused.clamp}, tile);
  const Rows y = {row.y.row(first) + channel, row.y.stride};
  const int64_t count = row.width - first;
  RT2_UNROLL
  for (int p = 0; p < kPixels; ++p) {
    if (p < count) StoreFloats(sums[p], y.row(p));
  }
}

template <int kPixels, int kWidth, int kStride>
HWY_NOINLINE void ConvolveRow(const DepthwiseRow& row) {
  static_assert(kPixels - 1 <= kDepthwiseOverrun);
  for (int64_t first = 0; first < row.width; first += kPixels) {
    for (int64_t channel = 0; channel < kPanelWidth; channel += kLanes) {
      ConvolvePixels<kPixels, kWidth, kStride>(row, first, channel);
    }
  }
}

template <int kPixels>
void ConvolveRowBy(const DepthwiseRow& row) {
  const auto is = [&](int width, int stride) {
    return row.filter_width == width && row.stride == stride && row.dilation == 1;
  };
  if (is(3, 1)) return ConvolveRow<kPixels, 3, 1>(row);
  if (is(3, 2)) return ConvolveRow<kPixels, 3, 2>(row);
  if (is(5, 1)) return ConvolveRow<kPixels, 5, 1>(row);
  if (is(5, 2)) return ConvolveRow<kPixels, 5, 2>(row);
  if (is(7, 1)) return ConvolveRow<kPixels, 7, 1>(row);
  ConvolveRow<kPixels, 0, 0>(row);
}

void Depthwise(const DepthwiseRow& row) {
  // Widths tend to be multiples of 7 or of 8.
  return row.width % 7 == 0 && row.width % 8 != 0 ? ConvolveRowBy<7>(row) : ConvolveRowBy<8>(row);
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
