// Winograd's transform of the filter in float32. The first tiles are multiplied by each point while
// it is made, which hides the wait for the filter. With 32 registers that is done for a row of
// points at once, and with fewer for one point.
#include <array>
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/tile-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/winograd_float32-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr int kFusedTiles = kFewestWinogradTiles;
constexpr int64_t kStepBytes = Float32Weights::kStepBytes;
// At 0 a polynomial is its first tap, and at infinity its last.
constexpr int kInfinity = kWinogradPatch - 1;
constexpr float kPoints[] = {0, kA, -kA, kB, -kB, 0};

#if HWY_TARGET == HWY_AVX3

// sum += weights * *activation, with no register for the activation.
HWY_INLINE void AddProductInPlace(Floats& sum, Floats weights, const float* activation) {
  asm volatile("vfmadd231ps %2%{1to16%}, %1, %0"
               : "+v"(sum.raw)
               : "v"(weights.raw), "m"(*activation));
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

// One row of points, for one panel. It prefetches the next filter, unless it stores the points for
// products that take far longer and do that.
template <bool kOuter, bool kStores>
void MakePointRow(const WinogradFilter& filter, int row, int64_t column, const GemmBlock& product) {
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
  Floats sums[kFusedTiles * kWinogradPatch];
  RT2_UNROLL
  for (int i = 0; i < kFusedTiles * kWinogradPatch; ++i) sums[i] = Splat(0);
  for (int64_t left = product.depth; left > 0; --left) {
    const auto down = [&](int j) RT2_INLINE_LAMBDA {
      const auto tap = [&](int i) RT2_INLINE_LAMBDA {
        return LoadAs<float>(taps + (3 * i + j) * tap_stride);
      };
      if (!kStores) __builtin_prefetch(upcoming + j * next.tap_stride, 0, 2);
      return kOuter ? tap(0) : hn::MulAdd(hn::MulAdd(tap(2), point, tap(1)), point, tap(0));
    };
    VisitFilterLine(down(0), down(1), down(2), [&](int j, Floats weights) RT2_INLINE_LAMBDA {
      if (kStores) StoreFloats(weights, to.Row<float>(j));
      RT2_UNROLL
      for (int tile = 0; tile < kFusedTiles; ++tile) {
        AddProductInPlace(sums[j * kFusedTiles + tile], weights,
                          reinterpret_cast<const float*>(a.row(tile) + j * point_stride));
      }
    });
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
    auto* output =
        reinterpret_cast<float*>(c.row(i % kFusedTiles) + i / kFusedTiles * output_stride);
    StoreFloats(adds ? sums[i] + LoadFloats(output) : sums[i], output);
  }
}

// A row of points is made when its first is asked for, each into its own buffer.
int64_t MakePoint(const WinogradFilter& filter, int point, GemmBlock& product) {
  product.b = {filter.buffers.row(point % kWinogradPatch), product.depth * kStepBytes};
  if (point % kWinogradPatch != 0) return kFusedTiles;
  const int row = point / kWinogradPatch;
  const bool outer = row == 0 || row == kInfinity;
  auto* make = outer ? MakePointRow<true, true> : MakePointRow<false, true>;
  if (product.rows == kFusedTiles)
    make = outer ? MakePointRow<true, false> : MakePointRow<false, false>;
  for (int64_t column = 0; column < product.columns; column += kPanelWidth)
    make(filter, row, column, product);
  return kFusedTiles;
}

#else

// taps[0] + point * taps[1] + point^2 * taps[2]
struct Polynomial {
  std::array<AnyPanels, 3> taps;
  float point = 0;
  AnyRows result;  // A row for each panel.

  Polynomial FromColumn(int64_t column) const {
    return {{taps[0].At(0, column), taps[1].At(0, column), taps[2].At(0, column)},
            point,
            result.At(column / kPanelWidth, 0)};
  }

  // It also stores the value.
  HWY_INLINE Floats Evaluate(int64_t step, int vector) const {
    const auto tap = [&](int index) RT2_INLINE_LAMBDA {
      return LoadPanelVector<Float32Weights>(taps[index], step, vector);
    };
    const Floats value = PlusTimes(tap(0), point, PlusTimes(tap(1), point, tap(2)));
    StoreFloats(value, result.Row<float>(0) + step * kPanelWidth + vector * kLanes);
    return value;
  }
};

void EvaluatePanel(const Polynomial filter, int64_t depth) {
  for (int64_t step = 0; step < depth; ++step) {
    RT2_UNROLL
    for (int v = 0; v < kPanelVectors; ++v) filter.Evaluate(step, v);
  }
}

// The depth is a multiple of kSteps. With a second loop for the rest, GCC 12 spills the sums.
template <int kSteps>
void EvaluateAndMultiplyPanel(const Polynomial& whole, const GemmBlock& product, int64_t column) {
  Polynomial filter = whole.FromColumn(column);
  ConstAnyRows a = product.a;
  const std::byte* upcoming = product.upcoming.At(0, column).data;
  Floats sums[kFusedTiles][kPanelVectors];
  RT2_UNROLL
  for (int i = 0; i < kFusedTiles * kPanelVectors; ++i)
    sums[i / kPanelVectors][i % kPanelVectors] = Splat(0);
  for (int64_t left = product.depth / kSteps; left > 0; --left) {
    __builtin_prefetch(upcoming, 0, 2);
    RT2_UNROLL
    for (int step = 0; step < kSteps; ++step) {
      Floats weights[kPanelVectors];
      RT2_UNROLL
      for (int v = 0; v < kPanelVectors; ++v) weights[v] = filter.Evaluate(step, v);
      AddOuterProduct<Float32Weights>({a.data + step * kStepSize, a.stride}, weights, sums);
    }
    upcoming += kSteps * kStepBytes / 4;  // Four points share the fetching of a tap.
    a.data += kSteps * kStepSize;
    RT2_UNROLL
    for (AnyPanels& tap : filter.taps) tap.data += kSteps * kStepBytes;
    filter.result.data += kSteps * kStepBytes;
  }
  StoreTile<float>(product.fused.At(0, column), sums, product.c.At(0, column * kAccumulatorSize));
}

// The filter is transformed down its three columns, into buffers 0 to 2, and then across them, into
// buffer 3.
int64_t MakePoint(const WinogradFilter& filter, int point, GemmBlock& product) {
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
    return Polynomial{{tap(0, j), tap(1, j), tap(2, j)}, kPoints[row], buffer(j)};
  };
  const auto line = [&](int j) {
    return outer_row ? tap(row == 0 ? 0 : 2, j) : AnyPanels(buffer(j).data, buffer(j).stride);
  };
  if (outer_row && outer_column) {
    product.b = line(column == 0 ? 0 : 2);
    return 0;
  }
  const Polynomial polynomial =
      outer_column ? down(column == 0 ? 0 : 2)
                   : Polynomial{{line(0), line(1), line(2)}, kPoints[column], buffer(3)};
  auto* multiply =
      product.depth % 4 == 0 ? EvaluateAndMultiplyPanel<4> : EvaluateAndMultiplyPanel<2>;
  for (int64_t first = 0; first < product.columns; first += kPanelWidth) {
    if (!outer_row && column == 1) EvaluatePanel(down(1).FromColumn(first), product.depth);
    multiply(polynomial, product, first);
  }
  product.b = {polynomial.result.data, polynomial.result.stride};
  return kFusedTiles;
}

#endif

}  // namespace

int64_t TransformFloatFilter(const WinogradFilter& filter, int point, GemmBlock& product) {
  return MakePoint(filter, point, product);
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
