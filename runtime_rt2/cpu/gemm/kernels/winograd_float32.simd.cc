// Winograd's transforms and products in float32.
//
// Filters are transformed on every run, so the interpolation's divisors are kept out of their
// transform, and in that of the output.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "runtime_rt2/cpu/gemm/kernels/tile-inl.h"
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

// So many tiles are multiplied by a row of points while it is made. That takes 32 registers.
constexpr int kFusedTiles = kWide ? kFewestWinogradTiles : 0;
constexpr int kInfinity = kWinogradPatch - 1;
constexpr int64_t kStepBytes = Float32Weights::kStepBytes;

// sum += weights * *activation, with no register for the activation.
HWY_INLINE void AddProductInPlace(Floats& sum, Floats weights, const float* activation) {
#if HWY_TARGET == HWY_AVX3
  asm volatile("vfmadd231ps %2%{1to16%}, %1, %0"
               : "+v"(sum.raw)
               : "v"(weights.raw), "m"(*activation));
#else
  AddProduct(sum, Splat(*activation), weights);
#endif
}

// Calls visit(j, a + b p + c p^2) for each point p. Sums are cheaper than products on some CPUs.
template <class Visit>
HWY_INLINE void VisitFilterLine(Floats a, Floats b, Floats c, const Visit& visit) {
  visit(0, a);
  visit(kInfinity, c);
  const Floats odd = b * Splat(kA);
  const Floats even_a = PlusTimes(a, kASquared, c);
  const Floats even_b = a + (c + c);
  visit(1, even_a + odd);
  visit(2, even_a - odd);
  visit(3, even_b + (odd + odd));
  visit(4, even_b - (odd + odd));
}

// One row of points, for one panel. At 0 a polynomial is its first tap, and at infinity
// its last. It prefetches the next filter, unless the products take far longer and do that.
template <bool kOuter, bool kStores>
void MakePointRow(const WinogradFilter& filter, int row, int64_t column, const GemmBlock& product) {
  constexpr float kPoints[] = {0, kA, -kA, kB, -kB, 0};
  const Floats point = Splat(kPoints[row]);
  const int64_t tap_stride = filter.tap_stride;
  const std::byte* taps = filter.first_tap.At(row == kInfinity ? 6 * tap_stride : 0, column).data;
  AnyRows to = filter.buffers.At(0, column / kPanelWidth * product.depth * kStepBytes);
  const WinogradPrefetch next = filter.next;
  const std::byte* upcoming =
      next.first_tap.At(row / 2 * 3 * next.tap_stride + row % 2 * product.depth * next.step, column)
          .data;
  ConstAnyRows a = product.a;
  const int64_t point_stride = filter.input_stride;
  Floats sums[std::max(kFusedTiles, 1) * kWinogradPatch];
  RT2_UNROLL
  for (int i = 0; i < kFusedTiles * kWinogradPatch; ++i) sums[i] = Splat(0);
  for (int64_t left = product.depth; left > 0; --left) {
    const auto down = [&](int j, int v) RT2_INLINE_LAMBDA {
      const auto tap = [&](int i) RT2_INLINE_LAMBDA {
        return LoadAs<float>(taps + (3 * i + j) * tap_stride + v * kByteLanes);
      };
      if (v == 0 && (!kStores || kFusedTiles == 0))
        __builtin_prefetch(upcoming + j * next.tap_stride, 0, 2);
      return kOuter ? tap(0) : hn::MulAdd(hn::MulAdd(tap(2), point, tap(1)), point, tap(0));
    };
    RT2_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) {
      VisitFilterLine(
          down(0, v), down(1, v), down(2, v), [&](int j, Floats weights) RT2_INLINE_LAMBDA {
            if (kStores) StoreFloats(weights, to.Row<float>(j) + v * kLanes);
            RT2_UNROLL
            for (int tile = 0; tile < kFusedTiles; ++tile) {
              AddProductInPlace(sums[j * kFusedTiles + tile], weights,
                                reinterpret_cast<const float*>(a.row(tile) + j * point_stride));
            }
          });
    }
    taps += kStepBytes;
    to.data += kStepBytes;
    a.data += kStepSize;
    upcoming += next.step;
  }
  const AnyRows c = product.c.At(0, column * kAccumulatorSize);
  const int64_t output_stride = filter.output_stride;
  const bool adds = static_cast<bool>(product.fused.addend);
  RT2_UNROLL
  for (int i = 0; i < kFusedTiles * kWinogradPatch; ++i) {
    constexpr int kTiles = std::max(kFusedTiles, 1);
    auto* output = reinterpret_cast<float*>(c.row(i % kTiles) + i / kTiles * output_stride);
    StoreFloats(adds ? sums[i] + LoadFloats(output) : sums[i], output);
  }
}

// A row of points is made when its first is asked for, each into its own buffer.
int64_t TransformFilter(const WinogradFilter& filter, int point, GemmBlock& product) {
  product.b = {filter.buffers.row(point % kWinogradPatch), product.depth * kStepBytes};
  if (point % kWinogradPatch != 0) return kFusedTiles;
  const int row = point / kWinogradPatch;
  const bool outer = row == 0 || row == kInfinity;
  auto* make = outer ? MakePointRow<true, true> : MakePointRow<false, true>;
  if (kFusedTiles > 0 && product.rows == kFusedTiles)
    make = outer ? MakePointRow<true, false> : MakePointRow<false, false>;
  for (int64_t column = 0; column < product.columns; column += kPanelWidth)
    make(filter, row, column, product);
  return kFusedTiles;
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
    .filter_buffers = kWinogradPatch,
    .costs = {.product = 1, .filter = kWide ? 200 : 150, .tile = kWide ? 500 : 350, .im2col = 8},
    .suits = Suits,
    .measure = MeasurePixels,
    .transform_input = TransformFloatInput,
    .transform_filter = TransformFilter,
    .transform_output = TransformFloatOutput};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
