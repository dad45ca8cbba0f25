#include <algorithm>
#include <cstdint>
#include <cstring>

#include "runtime_rt2/cpu/dense/quantized_depthwise_kernels.h"
#include "runtime_rt2/cpu/gemm/kernels/int16-inl.h"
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
  const int64_t inputs = x ? layout.width.inputs : 0;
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
  const auto store = [&]() RT2_INLINE_LAMBDA {
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) StoreInts(words[v], line + v * kLanes);
    line += strip;
  };
  int64_t pixel = -layout.width.pad;
  for (int64_t left = layout.cover - fresh; left > 0; --left) push(pixel++);
  for (int64_t left = layout.words; left > 0; --left, pixel += step) {
    push(pixel);
    for (int64_t more = 1; more < fresh; ++more) push(pixel + more);
    store();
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
  AddPairProducts(sum, x, weights);
}

// The outputs `pixels` of each row, in tiles of kOutputs.
template <int kPixels, int kOutputs, int kVectors>
HWY_NOINLINE void ConvolveTiles(const WordLayout& layout, const DepthwiseWords& block, Range pixels,
                                int64_t channel, const TileWriter& writer) {
  const int64_t strip = layout.strip;
  const int64_t output_stride = layout.width.stride / layout.step * strip;
  const int64_t entries = layout.filter_rows * layout.groups;
  for (int64_t row = 0; row < block.rows; ++row) {
    for (int64_t pixel = pixels.begin; pixel < pixels.end; pixel += kOutputs) {
      Ints sums[kOutputs][kVectors];
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Ints start = LoadInts(block.start + channel + v * kLanes);
        RT2_UNROLL
        for (int i = 0; i < kOutputs; ++i) sums[i][v] = start;
      }
      const int32_t* filter = block.filter + channel;
      const int64_t offset = pixel * output_stride + channel;
      const int32_t* const* entry = block.words + row * entries;
      const int32_t* const* end = entry + entries;
      do {
        Ints weights[kVectors];
        RT2_UNROLL
        for (int v = 0; v < kVectors; ++v) weights[v] = LoadInts(filter + v * kLanes);
        const int32_t* words = *entry + offset;
        RT2_UNROLL
        for (int i = 0; i < kOutputs; ++i, words += output_stride) {
          Obscure(words);
          RT2_UNROLL
          for (int v = 0; v < kVectors; ++v)
            AddWordProducts<kPixels>(sums[i][v], LoadInts(words + v * kLanes), weights[v]);
        }
        filter += strip;
      } while (++entry != end);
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

#if HWY_ARCH_X86
// A word for each channel of a vector of bytes, in the order that Rounder::InBlocks undoes.
struct Column {
  Ints words[4];

  HWY_INLINE Column(Bytes top, Bytes middle, Bytes bottom, Bytes last) {
    const Shorts upper[] = {hn::BitCast(kShorts, hn::InterleaveLower(kBytes, top, middle)),
                            hn::BitCast(kShorts, hn::InterleaveUpper(kBytes, top, middle))};
    const Shorts lower[] = {hn::BitCast(kShorts, hn::InterleaveLower(kBytes, bottom, last)),
                            hn::BitCast(kShorts, hn::InterleaveUpper(kBytes, bottom, last))};
    RT2_UNROLL
    for (int i = 0; i < 2; ++i) {
      words[2 * i] = hn::BitCast(kInts, hn::InterleaveLower(kShorts, upper[i], lower[i]));
      words[2 * i + 1] = hn::BitCast(kInts, hn::InterleaveUpper(kShorts, upper[i], lower[i]));
    }
  }
};

#if RT2_INT8_DOTS
// A column of the filter, and how it multiplies one of the input.
struct TapsByDots {
  Column weights;

  HWY_INLINE explicit TapsByDots(const Column& column) : weights(column) {}
  HWY_INLINE void AddTo(Ints (&sums)[4], const Column& x) const {
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) AddDots(sums[i], x.words[i], weights.words[i]);
  }
};
#endif

// Two products of uint8 and int8 could overflow int16. So each weight gives its magnitude, and x
// takes its sign, as x - 128 or 127 - x. The sums are then off by what they are for an x of 0.
struct TapsByMagnitudes {
  Shorts magnitudes[4];
  Shorts flips[4];

  HWY_INLINE explicit TapsByMagnitudes(const Column& column) {
    const hn::ScalableTag<int8_t> bytes;
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto weights = hn::BitCast(bytes, column.words[i]);
      magnitudes[i] = hn::BitCast(kShorts, hn::Abs(weights));
      flips[i] = hn::BitCast(kShorts, hn::BroadcastSignBit(weights) ^ hn::Set(bytes, INT8_MIN));
    }
  }
  HWY_INLINE void AddTo(Ints (&sums)[4], const Column& x) const {
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Shorts pairs =
          BytePairProducts(magnitudes[i], hn::BitCast(kShorts, x.words[i]) ^ flips[i]);
      AddPairProducts(sums[i], hn::BitCast(kInts, pairs), hn::BitCast(kInts, hn::Set(kShorts, 1)));
    }
  }
};

// In the order of a Column.
template <class T>
HWY_INLINE void Reorder(const T* from, T (&to)[kByteLanes]) {
  RT2_UNROLL
  for (int quad = 0; quad < kLanes; ++quad)
    std::memcpy(to + quad % 4 * kLanes + quad / 4 * 4, from + 4 * quad, 4 * sizeof(T));
}

template <class Taps, int kStride, bool kTable>
HWY_NOINLINE void ConvolveSmallColumns(const SmallDepthwise& block, int64_t channel) {
  const WindowAxis height = block.window.height();
  const WindowAxis width = block.window.width();
  const int64_t count = std::min(kByteLanes, block.channels - channel);
  struct alignas(kCacheLine) {
    int32_t start[kByteLanes];
    float scales[kByteLanes];
    float bias[kByteLanes];
  } reordered;
  alignas(kCacheLine) uint8_t padding[kByteLanes];
  Reorder(&block.output.scaling->start[channel], reordered.start);
  Reorder(&block.output.scaling->scales[channel], reordered.scales);
  Reorder(&block.output.scaling->bias[channel], reordered.bias);
  hn::Store(hn::Set(kBytes, block.padding), kBytes, padding);
  const auto taps = [&](int first) RT2_INLINE_LAMBDA {
    const auto tap = [&](int index) RT2_INLINE_LAMBDA {
      const auto* weights = reinterpret_cast<const uint8_t*>(block.weights.row(index));
      return LoadSomeBytes(kBytes, weights + channel, count);
    };
    return Taps(Column(tap(first), tap(first + 3), tap(first + 6), hn::Zero(kBytes)));
  };
  const Taps left_taps = taps(0);
  const Taps middle_taps = taps(1);
  const Taps right_taps = taps(2);
  const Bytes zeros = hn::Zero(kBytes);
  Ints errors[4] = {hn::Zero(kInts), hn::Zero(kInts), hn::Zero(kInts), hn::Zero(kInts)};
  const Column nothing(zeros, zeros, zeros, zeros);
  left_taps.AddTo(errors, nothing);
  middle_taps.AddTo(errors, nothing);
  right_taps.AddTo(errors, nothing);
  RT2_UNROLL
  for (int i = 0; i < 4; ++i)
    StoreInts(LoadInts(reordered.start + i * kLanes) - errors[i], reordered.start + i * kLanes);
  const auto* terms = &reordered;
  const Rounder rounder(block.output.requantization->rounding);
  const ByteTable table = block.output.requantization->table;
  const uint8_t outside = block.padding;
  AnyRows y = block.output.y.At(0, channel);

  for (int64_t row = block.rows.begin; row < block.rows.end; ++row) {
    RowsOf<const uint8_t> lines[3];
    RT2_UNROLL
    for (int tap = 0; tap < 3; ++tap) {
      const int64_t line = height.InputAt(row, tap);
      lines[tap] = {padding, 0};
      if (height.Holds(line))
        lines[tap] = {
            reinterpret_cast<const uint8_t*>(block.image) + line * height.input_stride + channel,
            width.input_stride};
    }
    int64_t pixel = -width.pad;
    const auto next_column = [&]() RT2_INLINE_LAMBDA {
      Bytes x[3];
      RT2_UNROLL
      for (Bytes& some : x) some = hn::Set(kBytes, outside);
      if (HWY_LIKELY(static_cast<uint64_t>(pixel) < static_cast<uint64_t>(width.inputs))) {
        RT2_UNROLL
        for (int tap = 0; tap < 3; ++tap)
          x[tap] = LoadSomeBytes(kBytes, lines[tap].row(pixel), count);
      }
      ++pixel;
      return Column(x[0], x[1], x[2], x[2]);
    };
    const auto begin = [&](Ints(&sums)[4], const Column& x) RT2_INLINE_LAMBDA {
      RT2_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] = LoadInts(terms->start + i * kLanes);
      left_taps.AddTo(sums, x);
    };
    // A column is used up as soon as it is made, so only these sums last from output to output.
    Ints sums[4];
    Ints next_sums[4];
    begin(sums, next_column());
    if constexpr (kStride == 1) {
      const Column x = next_column();
      middle_taps.AddTo(sums, x);
      begin(next_sums, x);
    }
    for (int64_t left = width.outputs; left > 0; --left, y.data += y.stride) {
      Obscure(terms);  // The registers are for the taps, and not for what can be loaded.
      if constexpr (kStride == 2) middle_taps.AddTo(sums, next_column());
      const Column x = next_column();
      right_taps.AddTo(sums, x);
      FourVectors v;
      RT2_UNROLL
      for (int i = 0; i < 4; ++i) v[i] = hn::ConvertTo(kFloats, sums[i]);
      if constexpr (kStride == 1) {
        RT2_UNROLL
        for (int i = 0; i < 4; ++i) sums[i] = next_sums[i];
        middle_taps.AddTo(sums, x);
      }
      begin(kStride == 1 ? next_sums : sums, x);
      RT2_UNROLL
      for (int i = 0; i < 4; ++i)
        v[i] = FusedMulAdd(v[i], LoadFloats(terms->scales + i * kLanes),
                           LoadFloats(terms->bias + i * kLanes));
      Bytes bytes = rounder.InBlocks(v);
      if constexpr (kTable) bytes = TableLookup(table)(bytes);
      StoreSomeBytes(bytes, kBytes, y.Row<uint8_t>(0), count);
    }
  }
}

template <class Taps>
void ConvolveSmall(const SmallDepthwise& block) {
  constexpr void (*kKernels[2][2])(const SmallDepthwise&, int64_t) = {
      {ConvolveSmallColumns<Taps, 1, false>, ConvolveSmallColumns<Taps, 1, true>},
      {ConvolveSmallColumns<Taps, 2, false>, ConvolveSmallColumns<Taps, 2, true>}};
  const bool has_table = static_cast<bool>(block.output.requantization->table);
  for (int64_t channel = 0; channel < block.channels; channel += kByteLanes)
    kKernels[block.window.width().stride - 1][has_table ? 1 : 0](block, channel);
}
#endif

template <int kPixels>
constexpr DepthwiseWordKernels KernelsOf(CpuFeatures features,
                                         void (*small)(const SmallDepthwise&)) {
  return {features, kPixels, PackFilter<kPixels>, PackLine<kPixels>, Convolve<kPixels>, small};
}

#if HWY_ARCH_X86
constexpr DepthwiseWordKernels kPairs =
    KernelsOf<2>(CpuFeatures::kNone, ConvolveSmall<TapsByMagnitudes>);
#else
constexpr DepthwiseWordKernels kPairs = KernelsOf<2>(CpuFeatures::kNone, nullptr);
#endif

#if HWY_ARCH_X86 && RT2_INT8_DOTS
constexpr DepthwiseWordKernels kBest =
    KernelsOf<4>(HWY_TARGET == HWY_AVX3 ? CpuFeatures::kAvx512Vnni : CpuFeatures::kAvxVnni,
                 ConvolveSmall<TapsByDots>);
#else
constexpr DepthwiseWordKernels kBest = kPairs;
#endif

}  // namespace

const QuantizedDepthwiseKernels kQuantizedDepthwiseKernels = {kBest, kPairs};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
