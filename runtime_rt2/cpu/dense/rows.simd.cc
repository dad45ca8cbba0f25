// Work along rows: norms and the rotary embedding.
#include <algorithm>
#include <cmath>
#include <cstdint>

#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/simd/math-inl.h"
#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// The mean of x - origin, or of its square. Four sums hide the latency of an addition.
template <bool kSquare>
float MeanAbout(float origin, const float* x, int64_t size) {
  constexpr int kSums = 4;
  const auto add = [](Floats term, Floats sum) RT2_INLINE_LAMBDA {
    return kSquare ? hn::MulAdd(term, term, sum) : term + sum;
  };
  Floats sums[kSums] = {Splat(0), Splat(0), Splat(0), Splat(0)};
  int64_t i = 0;
  for (; i + kSums * kLanes <= size; i += kSums * kLanes) {
    RT2_UNROLL
    for (int s = 0; s < kSums; ++s)
      sums[s] = add(LoadFloats(x + i + s * kLanes) - Splat(origin), sums[s]);
  }
  for (; i < size; i += kLanes) {
    const int64_t count = std::min(kLanes, size - i);
    const Floats term = LoadSome(x + i, count) - Splat(origin);
    sums[0] = add(hn::IfThenElseZero(hn::FirstN(kFloats, count), term), sums[0]);
  }
  return SumOf((sums[0] + sums[1]) + (sums[2] + sums[3])) / static_cast<float>(size);
}

// Long rows are summed in halves, so that the error grows with the logarithm of their length.
template <bool kSquare>
float PairwiseMeanAbout(float origin, const float* x, int64_t size) {
  constexpr int64_t kLongestRun = 4096;
  if (size <= kLongestRun) return MeanAbout<kSquare>(origin, x, size);
  const int64_t half = size / 2;
  const double first = PairwiseMeanAbout<kSquare>(origin, x, half);
  const double second = PairwiseMeanAbout<kSquare>(origin, x + half, size - half);
  return static_cast<float>((first * half + second * (size - half)) / size);
}

// The same for short rows. Several side by side hide that latency, and that of their slow ends.
template <bool kSquare, int kRows>
HWY_INLINE void MeansAbout(const Floats (&origins)[kRows], ConstRows x, int64_t size,
                           Floats (&means)[kRows]) {
  Floats sums[kRows];
  RT2_UNROLL
  for (Floats& sum : sums) sum = Splat(0);
  ForEachVector(size, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      Floats term = LoadSome(x.row(r) + i, count);
      if constexpr (kSquare) {
        term -= origins[r];
        if (count < kLanes) term = hn::IfThenElseZero(hn::FirstN(kFloats, count), term);
      }
      sums[r] = kSquare ? hn::MulAdd(term, term, sums[r]) : term + sums[r];
    }
  });
  RT2_UNROLL
  for (int r = 0; r < kRows; ++r) means[r] = Splat(SumOf(sums[r]) / static_cast<float>(size));
}

constexpr int64_t kLongestShortRow = 64 * kLanes;

template <int kRows>
HWY_INLINE void NormalizeRows(const Normalization& how, ConstRows x, int64_t size, Rows y) {
  Floats means[kRows], factors[kRows];
  RT2_UNROLL
  for (Floats& mean : means) mean = Splat(0);
  if (kRows == 1 && size > kLongestShortRow) {
    if (how.center) means[0] = Splat(PairwiseMeanAbout<false>(0, x.data, size));
    factors[0] = Splat(PairwiseMeanAbout<true>(hn::GetLane(means[0]), x.data, size));
  } else {
    if (how.center) MeansAbout<false>(means, x, size, means);
    MeansAbout<true>(means, x, size, factors);
  }
  RT2_UNROLL
  for (Floats& factor : factors) factor = Splat(1 / std::sqrt(hn::GetLane(factor) + how.epsilon));
  const float* scale = how.scale;
  const float* shift = how.shift;
  ForEachVector(size, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
    const Floats gain = scale != nullptr ? LoadSome(scale + i, count) : Splat(1);
    const Floats offset = shift != nullptr ? LoadSome(shift + i, count) : Splat(-0.0F);
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats value = (LoadSome(x.row(r) + i, count) - means[r]) * factors[r];
      StoreSome(value * gain + offset, y.row(r) + i, count);
    }
  });
}

void Normalize(const Normalization& how, ConstRows x, int64_t rows, int64_t size, Rows y) {
  constexpr int kRowsAtOnce = 4;
  int64_t row = 0;
  for (; size <= kLongestShortRow && row + kRowsAtOnce <= rows; row += kRowsAtOnce)
    NormalizeRows<kRowsAtOnce>(how, x.At(row, 0), size, y.At(row, 0));
  for (; row < rows; ++row) NormalizeRows<1>(how, x.At(row, 0), size, y.At(row, 0));
}

void Rotate(const float* x, const float* cos, const float* sin, int64_t size, float* y) {
  const int64_t half = size / 2;
  ForEachVector(half, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
    const int64_t j = half + i;
    const Floats low = LoadSome(x + i, count);
    const Floats high = LoadSome(x + j, count);
    StoreSome(low * LoadSome(cos + i, count) - high * LoadSome(sin + i, count), y + i, count);
    StoreSome(high * LoadSome(cos + j, count) + low * LoadSome(sin + j, count), y + j, count);
  });
}

}  // namespace

const RowKernels kRowKernels = {.normalize = Normalize, .rotate = Rotate};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
