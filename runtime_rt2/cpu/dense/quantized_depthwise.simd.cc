#include <algorithm>
#include <cstdint>

#include "runtime_rt2/cpu/dense/quantized_depthwise_kernels.h"
#include "runtime_rt2/cpu/gemm/kernels/int8-inl.h"
#include "runtime_rt2/cpu/gemm/requantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr int kWordBits = 32;
// Enough sums to hide their latency, and as many as leave registers for the weights.
constexpr int kTileSums = HWY_TARGET == HWY_AVX3 || !HWY_ARCH_X86 ? 16 : 8;

template <int kPixels>
void PackFilter(const WordLayout& layout, RowsOf<const int8_t> weights, const int8_t* zeros,
                int64_t channels, int32_t* filter) {
  constexpr int kBits = kWordBits / kPixels;
  const int64_t kernel = layout.width.kernel;
  ForEachVector(channels, [&](int64_t channel, int64_t count) RT2_INLINE_LAMBDA {
    const Ints zero = zeros != nullptr ? LoadSomeWidened(zeros + channel, count) : hn::Zero(kInts);
    int32_t* to = filter + channel;
    for (int64_t row = 0; row < layout.filter_rows; ++row) {
      for (int64_t first = 0; first < kernel; first += layout.taps, to += layout.strip) {
        Ints word = hn::Zero(kInts);
        int64_t place = layout.cover - 1;
        for (int64_t tap = first; tap < std::min(first + layout.taps, kernel); ++tap) {
          const Ints weight =
              LoadSomeWidened(weights.row(row * kernel + tap) + channel, count) - zero;
          word = word | hn::ShiftLeftSame(weight & hn::Set(kInts, (1 << kBits) - 1), place * kBits);
          place -= layout.width.dilation;
        }
        StoreInts(word, to);
      }
    }
  });
}

template <int kPixels, int kVectors>
HWY_INLINE void PackLineColumns(const WordLayout& layout, ConstAnyRows x, uint8_t padding,
                                int64_t channels, int32_t* line) {
  const int64_t inputs = layout.width.inputs;
  const int64_t strip = layout.strip;
  const int64_t step = layout.step;
  const int64_t fresh = std::min(step, layout.cover);
  const int64_t last_lanes = channels - (kVectors - 1) * kLanes;
  const Ints outside = hn::Set(kInts, padding);
  Ints words[kVectors];
  RT2_UNROLL
  for (Ints& word : words) word = outside;
  const auto push = [&](int64_t pixel) RT2_INLINE_LAMBDA {
    RT2_UNROLL
    for (Ints& word : words) word = hn::ShiftLeft<kWordBits / kPixels>(word);
    if (HWY_UNLIKELY(static_cast<uint64_t>(pixel) >= static_cast<uint64_t>(inputs))) {
      RT2_UNROLL
      for (Ints& word : words) word = word | outside;
      return;
    }
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      words[v] = words[v] | LoadSomeWidened(x.Row<uint8_t>(pixel) + v * kLanes,
                                            v + 1 < kVectors ? kLanes : last_lanes);
    }
  };
  int64_t end = layout.cover - layout.width.pad;
  for (int64_t pixel = -layout.width.pad; pixel < end - fresh; ++pixel) push(pixel);
  for (int64_t left = layout.words; left > 0; --left, end += step, line += strip) {
    for (int64_t pixel = end - fresh; pixel < end - 1; ++pixel) push(pixel);
    push(end - 1);
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) StoreInts(words[v], line + v * kLanes);
  }
}

template <int kPixels>
void PackLine(const WordLayout& layout, ConstAnyRows x, uint8_t padding, int64_t channels,
              int32_t* line) {
  ForEachTileWidth<4>(channels, [&](auto vectors, int64_t first, int64_t count) RT2_INLINE_LAMBDA {
    PackLineColumns<kPixels, decltype(vectors)::value>(layout, x.At(0, first), padding, count,
                                                       line + first);
  });
}

template <int kPixels>
HWY_INLINE void AddWordProducts(Ints& sum, Ints x, Ints weights) {
#if HWY_ARCH_X86 && RT2_INT8_DOTS
  if constexpr (kPixels == 4) return AddDots(sum, x, weights);
#endif
  sum += PairProducts(hn::BitCast(kShorts, x), hn::BitCast(kShorts, weights));
}

// The outputs `pixels` of each row, in tiles of kOutputs.
template <int kPixels, int kOutputs, int kVectors>
HWY_NOINLINE void ConvolveTiles(const WordLayout& layout, const DepthwiseWords& block, Range pixels,
                                int64_t channel, const TileWriter& writer) {
  const int64_t strip = layout.strip;
  const int64_t output_stride = layout.width.stride / layout.step * strip;
  const int64_t group_stride = layout.taps * layout.width.dilation / layout.step * strip;
  for (int64_t row = 0; row < block.rows; ++row) {
    const int32_t* const* lines = block.lines + row * layout.filter_rows;
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += kOutputs) {
      Ints sums[kOutputs][kVectors];
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Ints start = LoadInts(block.start + channel + v * kLanes);
        RT2_UNROLL
        for (int i = 0; i < kOutputs; ++i) sums[i][v] = start;
      }
      const int32_t* filter = block.filter + channel;
      for (int64_t line = 0; line < layout.filter_rows; ++line) {
        const int32_t* words = lines[line] + pixel * output_stride + channel;
        int64_t groups = layout.groups;
        do {
          RT2_UNROLL
          for (int v = 0; v < kVectors; ++v) {
            const Ints weights = LoadInts(filter + v * kLanes);
            RT2_UNROLL
            for (int i = 0; i < kOutputs; ++i)
              AddWordProducts<kPixels>(sums[i][v], LoadInts(words + i * output_stride + v * kLanes),
                                       weights);
          }
          filter += strip;
          words += group_stride;
        } while (--groups > 0);
      }
      writer.Write(sums, row * layout.width.outputs + pixel);
    }
  }
}

template <int kPixels>
void Convolve(const WordLayout& layout, const DepthwiseWords& block) {
  ForEachTileWidth<4>(
      block.channels, [&](auto vectors, int64_t channel, int64_t count) RT2_INLINE_LAMBDA {
        constexpr int kVectors = decltype(vectors)::value;
        const TileWriter writer(block.scaled, block.c, channel, count);
        ForEachTileHeight<kTileSums / (kVectors > 2 ? 4 : 2)>(
            layout.width.outputs, [&](auto outputs, Range pixels) RT2_INLINE_LAMBDA {
              ConvolveTiles<kPixels, decltype(outputs)::value, kVectors>(layout, block, pixels,
                                                                         channel, writer);
            });
      });
}

template <int kPixels>
constexpr DepthwiseWordKernels KernelsOf(CpuFeatures features) {
  return {features, kPixels, PackFilter<kPixels>, PackLine<kPixels>, Convolve<kPixels>};
}

}  // namespace

const QuantizedDepthwiseKernels kQuantizedDepthwiseKernels = {
#if HWY_TARGET == HWY_AVX3
    .best = KernelsOf<4>(CpuFeatures::kAvx512Vnni),
#elif HWY_TARGET == HWY_AVX2
    .best = KernelsOf<4>(CpuFeatures::kAvxVnni),
#else
    .best = KernelsOf<2>(CpuFeatures::kNone),
#endif
    .pairs = KernelsOf<2>(CpuFeatures::kNone)};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
