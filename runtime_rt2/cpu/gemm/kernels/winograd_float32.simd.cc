// Winograd's transforms and products in float32.
//
// Filters are transformed on every run, so the interpolation's divisors are kept out of their
// transform, and in that of the output.
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "runtime_rt2/cpu/gemm/kernels/tile-inl.h"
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
  for (int64_t i = 0; i < count; i += kLanes) bits = hn::Or(bits, LoadFloats(x + i));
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

// result = taps[0] + point * taps[1] + point^2 * taps[2]
struct FilterPolynomial {
  std::array<AnyPanels, 3> taps;
  float point = 0;
  AnyRows result;  // A row for each panel.
};

constexpr int64_t kStepBytes = Float32Weights::kStepBytes;

HWY_INLINE Floats FilterAt(const FilterPolynomial& filter, int64_t row, int vector) {
  const auto tap = [&](int index) RT2_INLINE_LAMBDA {
    return LoadPanelVector<Float32Weights>(filter.taps[index], row, vector);
  };
  const Floats value = PlusTimes(tap(0), filter.point, PlusTimes(tap(1), filter.point, tap(2)));
  StoreFloats(value, filter.result.Row<float>(vector / kPanelVectors) + row * kPanelWidth +
                         vector % kPanelVectors * kLanes);
  return value;
}

HWY_INLINE FilterPolynomial FromColumn(FilterPolynomial filter, int64_t column) {
  RT2_UNROLL
  for (AnyPanels& tap : filter.taps) tap = tap.At(0, column);
  filter.result = filter.result.At(column / kPanelWidth, 0);
  return filter;
}

void Evaluate(const FilterPolynomial& whole, int64_t depth, int64_t columns) {
  for (int64_t column = 0; column < columns; column += kPanelWidth) {
    const FilterPolynomial filter = FromColumn(whole, column);
    for (int64_t row = 0; row < depth; ++row) {
      RT2_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) FilterAt(filter, row, v);
    }
  }
}

constexpr int kFusedRows = kFewestWinogradTiles;

template <int kPanels>
void EvaluateAndMultiplyPanels(const FilterPolynomial& whole, const GemmBlock& block,
                               int64_t column) {
  constexpr int kVectors = kPanels * kPanelVectors;
  FilterPolynomial filter = FromColumn(whole, column);
  ConstAnyRows a = block.a;
  AnyPanels upcoming = block.upcoming.At(0, column);
  Floats sums[kFusedRows][kVectors];
  RT2_UNROLL
  for (int i = 0; i < kFusedRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = Splat(0);
  for (int64_t left = block.depth / kStepsPerPrefetch; left > 0; --left) {
    RT2_UNROLL
    for (int panel = 0; panel < kPanels; ++panel)
      __builtin_prefetch(upcoming.data + panel * upcoming.stride, 0, 2);
    RT2_UNROLL
    for (int k = 0; k < kStepsPerPrefetch; ++k) {
      Floats weights[kVectors];
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) weights[v] = FilterAt(filter, k, v);
      AddOuterProduct<Float32Weights>({a.data + k * kStepSize, a.stride}, weights, sums);
    }
    upcoming.data += kCacheLine;
    a.data += kStepsPerPrefetch * kStepSize;
    RT2_UNROLL
    for (AnyPanels& tap : filter.taps) tap.data += kStepsPerPrefetch * kStepBytes;
    filter.result.data += kStepsPerPrefetch * kStepBytes;
  }
  StoreTile<float>(block.fused, sums, block.c, 0, column);
}

void EvaluateAndMultiply(const FilterPolynomial& filter, const GemmBlock& block) {
  constexpr int kWidePanels = kLanes == kPanelWidth ? 4 : 1;
  int64_t column = 0;
  for (; column + kWidePanels * kPanelWidth <= block.columns; column += kWidePanels * kPanelWidth) {
    EvaluateAndMultiplyPanels<kWidePanels>(filter, block, column);
  }
  for (; column < block.columns; column += kPanelWidth)
    EvaluateAndMultiplyPanels<1>(filter, block, column);
}

// The filter is transformed down its three columns, into buffers 0 to 2, and then across them, into
// buffer 3. At 0 a polynomial is its first tap, and at infinity its last.
int64_t TransformFilter(const WinogradFilter& filter, int point, GemmBlock& product) {
  constexpr int kInfinity = kWinogradPatch - 1;
  constexpr float kPoints[] = {0, kA, -kA, kB, -kB};
  const int row = point / kWinogradPatch;
  const int column = point % kWinogradPatch;
  const bool outer_row = row == 0 || row == kInfinity;
  const bool outer_column = column == 0 || column == kInfinity;
  const auto tap = [&](int i, int j) {
    return filter.first_tap.At((3 * i + j) * filter.tap_stride, 0);
  };
  const auto buffer = [&](int index) {
    return AnyRows(filter.buffers.row(index), product.depth * kStepBytes);
  };
  const auto down = [&](int j) {
    return FilterPolynomial{{tap(0, j), tap(1, j), tap(2, j)}, kPoints[row], buffer(j)};
  };
  const auto line = [&](int j) {
    return outer_row ? tap(row == 0 ? 0 : 2, j) : AnyPanels(buffer(j).data, buffer(j).stride);
  };
  if (outer_row && outer_column) {
    product.b = line(column == 0 ? 0 : 2);
    return 0;
  }
  if (!outer_row && column == 1) Evaluate(down(1), product.depth, product.columns);
  const FilterPolynomial polynomial =
      outer_column ? down(column == 0 ? 0 : 2)
                   : FilterPolynomial{{line(0), line(1), line(2)}, kPoints[column], buffer(3)};
  EvaluateAndMultiply(polynomial, product);
  product.b = {polynomial.result.data, polynomial.result.stride};
  return kFusedRows;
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

}  // namespace

void MeasurePixels(ConstRows pixels, int64_t count, int64_t channels, float* energies) {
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

void TransformFloatInput(const std::byte* const* patch, int64_t channels, AnyRows points) {
  for (int64_t channel = 0; channel < channels; channel += kLanes) {
    Six across[kWinogradPatch];
    Six line;
    for (int i = 0; i < kWinogradPatch; ++i) {
      RT2_UNROLL
      for (int j = 0; j < kWinogradPatch; ++j)
        line[j] = LoadAs<float>(patch[i * kWinogradPatch + j] + channel * sizeof(float));
      InputLine(line, across[i]);
    }
    for (int j = 0; j < kWinogradPatch; ++j) {
      Six down;
      RT2_UNROLL
      for (int i = 0; i < kWinogradPatch; ++i) line[i] = across[i][j];
      InputLine(line, down);
      RT2_UNROLL
      for (int i = 0; i < kWinogradPatch; ++i)
        StoreFloats(down[i], points.Row<float>(i * kWinogradPatch + j) + channel);
    }
  }
}

bool TransformFloatOutput(const WinogradOutput& arguments) {
  const WinogradOutput tile = arguments;  // A copy, which the stores below cannot alias.
  Floats total = Splat(0);
  for (int64_t channel = 0; channel < tile.columns; channel += kLanes) {
    const Floats bias = LoadBias<float>(tile.fused, channel);
    Floats down[kWinogradPatch][kWinogradTile];
    Six line;
    for (int j = 0; j < kWinogradPatch; ++j) {
      RT2_UNROLL
      for (int i = 0; i < kWinogradPatch; ++i)
        line[i] = LoadFloats(tile.points.Row<float>(i * kWinogradPatch + j) + channel);
      OutputLine(line, down[j]);
    }
    for (int64_t i = 0; i < tile.height; ++i) {
      Floats y[kWinogradTile];
      RT2_UNROLL
      for (int j = 0; j < kWinogradPatch; ++j) line[j] = down[j][i];
      OutputLine(line, y);
      total += (y[0] + y[1]) + (y[2] + y[3]);
      const FusedEpilogue fused = tile.fused.At(i * tile.addend_line_pixels, 0);
      const AnyRows c = tile.c.At(i * tile.line_pixels, 0);
      RT2_UNROLL
      for (int j = 0; j < kWinogradTile; ++j) {
        if (j < tile.width) StoreVector<float>(fused, y[j] + bias, c, j, channel);
      }
    }
  }
  return hn::AllTrue(kFloats, hn::IsFinite(total));
}

// The costs were measured on Zen 3.
const WinogradKernels kFloat32Winograd = {
    .conv_name = "WinogradConv",
    .points = DataType::kFloat,
    .channels_per_element = 1,
    .input_unit = kPanelWidth,
    .output_unit = kPanelWidth,
    .block_tiles = 54,
    .filter_buffers = 4,
    .costs = {.product = 1, .filter = 100, .tile = 350, .im2col = 8},
    .suits = Suits,
    .measure = MeasurePixels,
    .transform_input = TransformFloatInput,
    .transform_filter = TransformFilter,
    .transform_output = TransformFloatOutput};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
