// The transforms of Winograd's F(4x4, 3x3), at the points 0, +-a, +-b and infinity.
//
// Filters are transformed on every run, so the interpolation's divisors are kept out of their
// transform, and in that of the output.
#include <cstdint>
#include <limits>

#include "runtime_rt2/cpu/dense/floats-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr float kB = kWinogradFar;
constexpr float kA = kWinogradNear;
constexpr float kASquared = 0.5F;
constexpr float kBSquared = 2;
constexpr float kAWeight = 1 / (2 * kASquared * (kASquared - kBSquared));
constexpr float kBWeight = 1 / (2 * kBSquared * (kBSquared - kASquared));

constexpr int kPanelVectors = kPanelWidth / kLanes;

using Six = Floats[kWinogradPatch];

bool AreZeros(const float* x, int64_t count) {
  Floats bits = Splat(0);
  for (int64_t i = 0; i < count; i += kLanes) bits = hn::Or(bits, LoadFloats(x + i));
  return hn::AllTrue(kFloats, hn::Eq(bits, Splat(0)));
}

void Measure(ConstRows pixels, int64_t count, int64_t channels, float* energies) {
  for (int64_t pixel = 0; pixel < count; ++pixel) {
    const float* x = pixels.row(pixel);
    Floats sums[kPanelVectors];
    RT2_UNROLL
    for (Floats& sum : sums) sum = Splat(0);
    for (int64_t channel = 0; channel < channels; channel += kPanelWidth) {
      RT2_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) {
        const Floats some = LoadFloats(x + channel + v * kLanes);
        sums[v] = hn::MulAdd(some, some, sums[v]);
      }
    }
    RT2_UNROLL
    for (int v = 1; v < kPanelVectors; ++v) sums[0] += sums[v];
    const float energy = SumOf(sums[0]);
    const bool underflowed = energy == 0 && !AreZeros(x, channels);
    energies[pixel] = underflowed ? std::numeric_limits<float>::min() : energy;
  }
}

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

HWY_INLINE Floats FilterAt(const FilterPolynomial& filter, int64_t row, int vector) {
  const Floats higher = PlusTimes(LoadWeights(filter.taps[1], row, vector), filter.point,
                                  LoadWeights(filter.taps[2], row, vector));
  const Floats value = PlusTimes(LoadWeights(filter.taps[0], row, vector), filter.point, higher);
  const int64_t column = vector * kLanes;
  StoreFloats(value,
              filter.result.row(column / kPanelWidth) + row * kPanelWidth + column % kPanelWidth);
  return value;
}

HWY_INLINE FilterPolynomial FromColumn(FilterPolynomial filter, int64_t column) {
  RT2_UNROLL
  for (Panels& tap : filter.taps) tap = tap.At(0, column);
  filter.result = filter.result.At(column / kPanelWidth, 0);
  return filter;
}

void TransformFilter(const FilterPolynomial& whole, int64_t depth, int64_t columns) {
  for (int64_t column = 0; column < columns; column += kPanelWidth) {
    const FilterPolynomial filter = FromColumn(whole, column);
    for (int64_t row = 0; row < depth; ++row) {
      RT2_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) FilterAt(filter, row, v);
    }
  }
}

template <int kPanels>
void TransformAndMultiplyPanels(const FilterPolynomial& whole, const ProductBlock& block,
                                int64_t column) {
  constexpr int kVectors = kPanels * kPanelVectors;
  FilterPolynomial filter = FromColumn(whole, column);
  ConstRows a = block.a;
  Panels upcoming = block.upcoming.At(0, column);
  Floats sums[kWinogradRows][kVectors];
  RT2_UNROLL
  for (int i = 0; i < kWinogradRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = Splat(0);
  constexpr int kStepsPerPrefetch = 4;  // As in a plain tile.
  for (int64_t left = block.depth / kStepsPerPrefetch; left > 0; --left) {
    RT2_UNROLL
    for (int panel = 0; panel < kPanels; ++panel)
      __builtin_prefetch(upcoming.data + panel * upcoming.stride, 0, 2);
    RT2_UNROLL
    for (int k = 0; k < kStepsPerPrefetch; ++k) {
      Floats weights[kVectors];
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) weights[v] = FilterAt(filter, k, v);
      AddOuterProduct<kWinogradRows, kVectors>({a.data + k, a.stride}, weights, sums);
    }
    upcoming.data += kPanelWidth;
    a.data += kStepsPerPrefetch;
    RT2_UNROLL
    for (Panels& tap : filter.taps) tap.data += kStepsPerPrefetch * kPanelWidth;
    filter.result.data += kStepsPerPrefetch * kPanelWidth;
  }
  FinishTile<kWinogradRows, kVectors>(block.finish.At(0, column), sums, block.y.At(0, column));
}

void TransformAndMultiply(const FilterPolynomial& filter, const ProductBlock& block) {
  constexpr int kWidePanels = kLanes == kPanelWidth ? 4 : 1;
  int64_t column = 0;
  for (; column + kWidePanels * kPanelWidth <= block.columns; column += kWidePanels * kPanelWidth) {
    TransformAndMultiplyPanels<kWidePanels>(filter, block, column);
  }
  for (; column < block.columns; column += kPanelWidth)
    TransformAndMultiplyPanels<1>(filter, block, column);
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

const WinogradKernels kWinogradKernels = {Measure, TransformInput, TransformFilter,
                                          TransformAndMultiply, TransformOutput};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
