// Winograd's transforms of the input and the output in float32.
//
// Filters are transformed on every run, so the interpolation's divisors are kept out of their
// transform, and in that of the output.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "runtime_rt2/cpu/gemm/epilogue-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/totals-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/winograd_float32-inl.h"
#include "runtime_rt2/cpu/gemm/small_integers.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr float kAWeight = 1 / (2 * kASquared * (kASquared - kBSquared));
constexpr float kBWeight = 1 / (2 * kBSquared * (kBSquared - kASquared));

bool Suits(std::span<const std::byte> filter, int64_t /*outputs*/, const Epilogue& /*epilogue*/) {
  return !AreSmallIntegers(
      {reinterpret_cast<const float*>(filter.data()), filter.size() / sizeof(float)});
}

bool AreZeros(const float* x, int64_t count) {
  Floats bits = Splat(0);
  ForEachVector(count, [&](int64_t i, int64_t lanes)
                           RT2_INLINE_LAMBDA { bits = hn::Or(bits, LoadSome(x + i, lanes)); });
  return hn::AllTrue(kFloats, hn::Eq(bits, Splat(0)));
}

HWY_INLINE void InputLine(const Six& x, Six& points) {
  const Floats even_a = MinusTimes(x[4], kBSquared, x[2]);
  const Floats odd_a = MinusTimes(x[3], kBSquared, x[1]);
  const Floats even_b = MinusTimes(x[4], kASquared, x[2]);
  const Floats odd_b = MinusTimes(x[3], kASquared, x[1]);
  points[0] = MinusTimes(x[0] + x[4], kASquared + kBSquared, x[2]);
  points[1] = PlusTimes(even_a, kA, odd_a);
  points[2] = MinusTimes(even_a, kA, odd_a);
  points[3] = PlusTimes(even_b, kB, odd_b);
  points[4] = MinusTimes(even_b, kB, odd_b);
  points[5] = MinusTimes(x[1] + x[5], kASquared + kBSquared, x[3]);
}

HWY_INLINE void OutputLine(const Six& sums, Floats (&y)[kWinogradTile]) {
  const Floats even_a = (sums[1] + sums[2]) * Splat(kAWeight);
  const Floats odd_a = (sums[1] - sums[2]) * Splat(kAWeight * kA);
  const Floats even_b = (sums[3] + sums[4]) * Splat(kBWeight);
  const Floats odd_b = (sums[3] - sums[4]) * Splat(kBWeight * kB);
  y[0] = sums[0] + even_a + even_b;
  y[1] = odd_a + odd_b;
  y[2] = PlusTimes(even_a * Splat(kASquared), kBSquared, even_b);
  y[3] = PlusTimes(PlusTimes(sums[5], kASquared, odd_a), kBSquared, odd_b);
}

// With kWhole, its lines and vectors are whole.
template <bool kWhole>
HWY_INLINE bool TransformOutput(const WinogradOutput& tile) {
  // Copies, which the stores below cannot alias.
  const ConstRows points = tile.points.As<float>();
  const Rows c = tile.c.As<float>();
  const ConstRows addend = tile.fused.addend.As<float>();
  const int64_t width = kWhole ? kWinogradTile : tile.width;
  const int64_t next = tile.next;
  constexpr float kNoBound = std::numeric_limits<float>::infinity();
  const Bounds bounds = tile.fused.clamp.value_or(Bounds{-kNoBound, kNoBound});
  Floats total = Splat(0);
  for (int64_t channel = 0; channel < tile.columns; channel += kLanes) {
    const int64_t lanes = kWhole ? kLanes : std::min(tile.columns - channel, kLanes);
    const Floats bias = LoadBias<float>(tile.fused, channel, lanes);
    Floats down[kWinogradPatch][kWinogradTile];
    Six line;
    for (int j = 0; j < kWinogradPatch; ++j) {
      RT2_UNROLL
      for (int i = 0; i < kWinogradPatch; ++i) {
        const float* sums = points.row(i * kWinogradPatch + j) + channel;
        line[i] = LoadFloats(sums);
        __builtin_prefetch(sums + 2 * kPanelWidth);
      }
      OutputLine(line, down[j]);
    }
    for (int64_t i = 0; i < tile.height; ++i) {
      Floats y[kWinogradTile];
      RT2_UNROLL
      for (int j = 0; j < kWinogradPatch; ++j) line[j] = down[j][i];
      OutputLine(line, y);
      total += (y[0] + y[1]) + (y[2] + y[3]);
      RT2_UNROLL
      for (Floats& pixel : y) pixel += bias;
      if (addend) {
        const float* terms = addend.row(i * tile.addend_line_pixels) + channel;
        RT2_UNROLL
        for (int j = 0; j < kWinogradTile; ++j, terms += addend.stride) {
          __builtin_prefetch(terms + next * addend.stride);
          if (j < width) y[j] += LoadSome(terms, lanes);
        }
      }
      float* to = c.row(i * tile.line_pixels) + channel;
      RT2_UNROLL
      for (int j = 0; j < kWinogradTile; ++j, to += c.stride) {
        PrefetchToWrite(to + next * c.stride);
        if (j < width) StoreSome(Clamped(y[j], Splat(bounds.low), Splat(bounds.high)), to, lanes);
      }
    }
  }
  return hn::AllTrue(kFloats, hn::IsFinite(total));
}

}  // namespace

void MeasurePixels(ConstRows pixels, int64_t count, int64_t channels, float* energies) {
  for (int64_t first = 0; first < count; first += kLanes) {
    const int64_t size = std::min(count - first, kLanes);
    const auto squares = [&](int pixel) RT2_INLINE_LAMBDA {
      Floats sum = Splat(0);
      const float* x = pixels.row(first + pixel);
      ForEachVector(pixel < size ? channels : 0, [&](int64_t i, int64_t lanes) RT2_INLINE_LAMBDA {
        const Floats some = LoadSome(x + i, lanes);
        sum = hn::MulAdd(some, some, sum);
      });
      return sum;
    };
    const Floats totals = Totals<kLanes>(squares, 0);
    StoreSome(totals, energies + first, size);
    if (hn::AllFalse(kFloats, hn::And(totals == Splat(0), hn::FirstN(kFloats, size)))) continue;
    for (int64_t pixel = first; pixel < first + size; ++pixel) {
      const bool underflowed = energies[pixel] == 0 && !AreZeros(pixels.row(pixel), channels);
      if (underflowed) energies[pixel] = std::numeric_limits<float>::min();
    }
  }
}

void TransformFloatInput(const WinogradPatch& patch, int64_t channels, AnyRows points) {
  ForEachVector(channels, [&](int64_t channel, int64_t lanes) RT2_INLINE_LAMBDA {
    Six across[kWinogradPatch];
    Six line;
    for (int i = 0; i < kWinogradPatch; ++i) {
      RT2_UNROLL
      for (int j = 0; j < kWinogradPatch; ++j) {
        const int point = i * kWinogradPatch + j;
        const std::byte* pixel = patch.pixels[point] + channel * sizeof(float);
        line[j] = LoadSome(reinterpret_cast<const float*>(pixel), lanes);
        if (j >= kWinogradPatch - kWinogradTile) __builtin_prefetch(pixel + patch.next);
      }
      InputLine(line, across[i]);
    }
    for (int j = 0; j < kWinogradPatch; ++j) {
      Six down;
      RT2_UNROLL
      for (int i = 0; i < kWinogradPatch; ++i) line[i] = across[i][j];
      InputLine(line, down);
      RT2_UNROLL
      for (int i = 0; i < kWinogradPatch; ++i)
        StoreSome(down[i], points.Row<float>(i * kWinogradPatch + j) + channel, lanes);
    }
  });
}

bool TransformFloatOutput(const WinogradOutput& tile) {
  if (tile.width < kWinogradTile || tile.columns % kLanes != 0) return TransformOutput<false>(tile);
  return TransformOutput<true>(tile);
}

// The costs were measured on Zen 5 for AVX-512, and on Zen 3 and Zen 5 for AVX2.
const WinogradKernels kFloat32Winograd = {
    .conv_name = "WinogradConv",
    .points = DataType::kFloat,
    .channels_per_element = 1,
    .input_unit = 2,
    .block_tiles = 54,
    .filter_buffers = kWide ? kWinogradPatch : 4,
    .costs = {.product = 1, .filter = kWide ? 200 : 100, .tile = kWide ? 500 : 350, .im2col = 8},
    .suits = Suits,
    .measure = MeasurePixels,
    .transform_input = TransformFloatInput,
    .transform_filter = TransformFloatFilter,
    .transform_output = TransformFloatOutput};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
