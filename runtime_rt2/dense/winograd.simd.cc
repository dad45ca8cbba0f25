// The transforms of Winograd's F(4x4, 3x3), at the points 0, +-a, +-b and infinity.
//
// a = sqrt(1/2) and b = sqrt(2) round several times less than the usual 1 and 2. Filters are
// transformed on every run, so the interpolation's divisors are kept in the output's transform.
#include <cstdint>
#include <numbers>

#include "runtime_rt2/dense/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr float kB = std::numbers::sqrt2_v<float>;
constexpr float kA = kB / 2;
constexpr float kASquared = 0.5F;
constexpr float kBSquared = 2;
constexpr float kAWeight = 1 / (2 * kASquared * (kASquared - kBSquared));
constexpr float kBWeight = 1 / (2 * kBSquared * (kBSquared - kASquared));

using Six = Floats[kWinogradPatch];

HWY_INLINE Floats PlusTimes(Floats sum, float factor, Floats x) {
  return hn::MulAdd(Splat(factor), x, sum);
}
HWY_INLINE Floats MinusTimes(Floats sum, float factor, Floats x) {
  return hn::NegMulAdd(Splat(factor), x, sum);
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

void TransformInput(const float* const* patch, int64_t channels, Rows points) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Six across[kWinogradPatch];
    Six line;
    for (int i = 0; i < kWinogradPatch; ++i) {
      RT2_UNROLL
      for (int j = 0; j < kWinogradPatch; ++j)
        line[j] = LoadFloats(patch[i * kWinogradPatch + j] + channel);
      InputLine(line, across[i]);
    }
    for (int j = 0; j < kWinogradPatch; ++j) {
      Six down;
      RT2_UNROLL
      for (int i = 0; i < kWinogradPatch; ++i) line[i] = across[i][j];
      InputLine(line, down);
      RT2_UNROLL
      for (int i = 0; i < kWinogradPatch; ++i)
        StoreFloats(down[i], points.row(i * kWinogradPatch + j) + channel);
    }
  }
}

// The polynomial whose coefficients are three taps, at one of the points.
template <int kPoint>
HWY_INLINE Floats FilterAt(Floats first, Floats second, Floats third) {
  if constexpr (kPoint == 0) return first;
  if constexpr (kPoint == kWinogradPatch - 1) return third;
  const Floats even = PlusTimes(first, kPoint <= 2 ? kASquared : kBSquared, third);
  constexpr float kSize = kPoint <= 2 ? kA : kB;
  return kPoint % 2 == 1 ? PlusTimes(even, kSize, second) : MinusTimes(even, kSize, second);
}

template <int kPointRow>
void TransformFilterRow(ConstRows taps, int64_t size, Rows points) {
  for (int64_t i = 0; i < size; i += kLanes) {
    Floats line[3];
    RT2_UNROLL
    for (int j = 0; j < 3; ++j) {
      line[j] = FilterAt<kPointRow>(LoadFloats(taps.row(j) + i), LoadFloats(taps.row(3 + j) + i),
                                    LoadFloats(taps.row(6 + j) + i));
    }
    StoreFloats(FilterAt<0>(line[0], line[1], line[2]), points.row(0) + i);
    StoreFloats(FilterAt<1>(line[0], line[1], line[2]), points.row(1) + i);
    StoreFloats(FilterAt<2>(line[0], line[1], line[2]), points.row(2) + i);
    StoreFloats(FilterAt<3>(line[0], line[1], line[2]), points.row(3) + i);
    StoreFloats(FilterAt<4>(line[0], line[1], line[2]), points.row(4) + i);
    StoreFloats(FilterAt<5>(line[0], line[1], line[2]), points.row(5) + i);
  }
}

void TransformFilter(int point_row, ConstRows taps, int64_t size, Rows points) {
  static constexpr void (*kByRow[])(ConstRows, int64_t, Rows) = {
      TransformFilterRow<0>, TransformFilterRow<1>, TransformFilterRow<2>,
      TransformFilterRow<3>, TransformFilterRow<4>, TransformFilterRow<5>};
  kByRow[point_row](taps, size, points);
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

HWY_INLINE void FinishPixel(const WinogradOutput& tile, int64_t pixel, int64_t channel,
                            Floats sum) {
  const Finish& finish = tile.finish;
  if (finish.bias != nullptr) sum += LoadFloats(finish.bias + channel);
  if (finish.addend) sum += LoadFloats(finish.addend.row(pixel) + channel);
  if (finish.clamp != nullptr)
    sum = Clamped(sum, Splat(finish.clamp->alpha), Splat(finish.clamp->beta));
  StoreFloats(sum, tile.y.row(pixel) + channel);
}

bool TransformOutput(const WinogradOutput& arguments) {
  const WinogradOutput tile = arguments;  // A copy, which the stores below cannot alias.
  Floats total = Splat(0);
  for (int64_t channel = 0; channel < tile.channels; channel += kLanes) {
    Floats down[kWinogradPatch][kWinogradTile];
    Six line;
    for (int j = 0; j < kWinogradPatch; ++j) {
      RT2_UNROLL
      for (int i = 0; i < kWinogradPatch; ++i)
        line[i] = LoadFloats(tile.sums.row(i * kWinogradPatch + j) + channel);
      OutputLine(line, down[j]);
    }
    for (int64_t i = 0; i < tile.height; ++i) {
      Floats y[kWinogradTile];
      RT2_UNROLL
      for (int j = 0; j < kWinogradPatch; ++j) line[j] = down[j][i];
      OutputLine(line, y);
      total += (y[0] + y[1]) + (y[2] + y[3]);
      RT2_UNROLL
      for (int j = 0; j < kWinogradTile; ++j) {
        if (j < tile.width) FinishPixel(tile, i * tile.image_width + j, channel, y[j]);
      }
    }
  }
  return hn::AllTrue(kFloats, hn::IsFinite(total));
}

}  // namespace

const WinogradKernels kWinogradKernels = {TransformInput, TransformFilter, TransformOutput};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
