// Work along rows: softmax, norms and the rotary embedding.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>

#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/simd/math-inl.h"
#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

void Scale(float factor, int64_t size, float* y) {
  ForEachVector(size, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
    StoreSome(LoadSome(y + i, count) * Splat(factor), y + i, count);
  });
}

HWY_INLINE auto LoadKeep(const uint8_t* keep, int64_t count) {
  const hn::RebindToSigned<FloatTag> ints;
  const hn::Rebind<uint8_t, FloatTag> bytes;
  uint8_t last[kLanes] = {};
  if (count < kLanes) keep = std::copy_n(keep, count, last) - count;
  const auto flags = hn::PromoteTo(ints, hn::LoadU(bytes, keep));
  return hn::RebindMask(kFloats, hn::Gt(flags, hn::Zero(ints)));
}

HWY_INLINE Floats Score(const SoftmaxRow& row, int64_t i, int64_t count) {
  Floats score = LoadSome(row.x + i, count) * Splat(row.scale);
  if (row.keep != nullptr) {
    score = hn::IfThenElse(LoadKeep(row.keep + i, count), score, Splat(row.fill));
  }
  return row.bias == nullptr ? score : score + LoadSome(row.bias + i, count);
}

// Returns what to subtract from the part's scores, and restates the sum so far in those terms.
HWY_INLINE Floats RaiseLargest(RunningSoftmax& running, Floats largest) {
  const float before = running.largest;
  running.largest = std::max(before, hn::GetLane(largest));
  const Floats origin = Splat(running.largest == -kInfinity ? 0 : running.largest);
  running.sum *= hn::GetLane(ExpOfNonPositive(kFloats, Splat(before) - origin));
  return origin;
}

// Returns what to divide the part's powers by.
HWY_INLINE float AddToSum(RunningSoftmax& running, float sum) {
  const float earlier = running.sum;
  running.sum += sum;
  running.carry = running.sum > 0 ? earlier / running.sum : 0;
  return running.sum == 0 ? 1 : running.sum;
}

void Softmax(const SoftmaxRow& arguments) {
  const SoftmaxRow row = arguments;  // A copy, which the stores below cannot alias.
  // The short last vector stays in a register, with -infinity in the lanes past the row.
  const int64_t rest = row.size % kLanes;
  const int64_t whole = row.size - rest;
  Floats last = Splat(-kInfinity);
  if (rest > 0) last = hn::IfThenElse(hn::FirstN(kFloats, rest), Score(row, whole, rest), last);
  Floats largest = last;
  for (int64_t i = 0; i < whole; i += kLanes) {
    const Floats score = Score(row, i, kLanes);
    largest = hn::Max(largest, score);
    StoreFloats(score, row.y + i);
  }
  largest = hn::MaxOfLanes(kFloats, largest);
  if (row.running != nullptr) largest = RaiseLargest(*row.running, largest);

  last = rest > 0 ? ExpOfNonPositive(kFloats, last - largest) : Splat(0);
  Floats sums = last;
  for (int64_t i = 0; i < whole; i += kLanes) {
    const Floats power = ExpOfNonPositive(kFloats, LoadFloats(row.y + i) - largest);
    sums += power;
    StoreFloats(power, row.y + i);
  }
  // One NaN among the weights means that the sum, and so every weight, is NaN.
  const float sum = row.running != nullptr ? AddToSum(*row.running, SumOf(sums)) : SumOf(sums);
  if (row.guard_nan && std::isnan(sum)) {
    std::fill_n(row.y, row.size, 0.0F);
    return;
  }
  const Floats inverse = Splat(1 / sum);
  for (int64_t i = 0; i < whole; i += kLanes)
    StoreFloats(LoadFloats(row.y + i) * inverse, row.y + i);
  if (rest > 0) StoreSome(last * inverse, row.y + whole, rest);
}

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

void Normalize(const Normalization& how, const float* x, int64_t size, float* y) {
  const float mean = how.center ? PairwiseMeanAbout<false>(0, x, size) : 0;
  const Floats inverse = Splat(1 / std::sqrt(PairwiseMeanAbout<true>(mean, x, size) + how.epsilon));
  const float* scale = how.scale;
  const float* shift = how.shift;
  ForEachVector(size, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
    Floats value = (LoadSome(x + i, count) - Splat(mean)) * inverse;
    if (scale != nullptr) value *= LoadSome(scale + i, count);
    if (shift != nullptr) value += LoadSome(shift + i, count);
    StoreSome(value, y + i, count);
  });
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

const RowKernels kRowKernels = {
    .scale = Scale, .softmax = Softmax, .normalize = Normalize, .rotate = Rotate};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
