#include "runtime_rt2/cpu/dense/group_norm.h"

#include <cstdint>

#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// The sum of term(row), in several chains.
template <class Term>
HWY_INLINE Floats SumOverRows(int64_t rows, const Term& term) {
  constexpr int kChains = 4;
  Floats sums[kChains] = {Splat(0), Splat(0), Splat(0), Splat(0)};
  int64_t row = 0;
  for (; row + kChains <= rows; row += kChains) {
    RT2_UNROLL
    for (int i = 0; i < kChains; ++i) sums[i] += term(row + i);
  }
  for (; row < rows; ++row) sums[0] += term(row);
  return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

void Measure(ConstRows x, int64_t rows, int64_t columns, float* means, float* squares) {
  ForEachVector(columns, [&](int64_t column, int64_t count) RT2_INLINE_LAMBDA {
    PrefetchToWrite(means + column);
    PrefetchToWrite(squares + column);
    const auto load = [&](int64_t row)
                          RT2_INLINE_LAMBDA { return LoadSome(x.row(row) + column, count); };
    // A flat image must have an exact mean, since only epsilon is left to divide the error by.
    const Floats origin = load(0);
    const auto offset = [&](int64_t row) RT2_INLINE_LAMBDA { return load(row) - origin; };
    const Floats mean = origin + SumOverRows(rows, offset) / Splat(static_cast<float>(rows));
    const auto square = [&](int64_t row) RT2_INLINE_LAMBDA {
      const Floats distance = load(row) - mean;
      return distance * distance;
    };
    StoreSome(mean, means + column, count);
    StoreSome(SumOverRows(rows, square), squares + column, count);
  });
}

void Normalize(const ColumnNormalization& given, ConstRows x, int64_t rows, int64_t columns,
               Rows y) {
  const ColumnNormalization how = given;  // A copy, which the stores cannot alias.
  for (int64_t row = 0; row < rows; ++row) {
    ForEachVector(columns, [&](int64_t column, int64_t count) RT2_INLINE_LAMBDA {
      const Floats distance =
          LoadSome(x.row(row) + column, count) - LoadSome(how.means + column, count);
      const Floats shift = how.shifts != nullptr ? LoadSome(how.shifts + column, count) : Splat(0);
      StoreSome(hn::MulAdd(distance, LoadSome(how.factors + column, count), shift),
                y.row(row) + column, count);
    });
  }
}

}  // namespace

const GroupNormKernels kGroupNormKernels = {.measure = Measure, .normalize = Normalize};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
