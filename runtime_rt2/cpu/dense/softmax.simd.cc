// Several rows go through each pass side by side, which hides the latency of the exponential
// however short they are. A row's result does not depend on its neighbours.
#include "runtime_rt2/cpu/dense/softmax.h"

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr int kRowsAtOnce = 4;

// 2^top * exp(scale * x) for x <= 0, or 0 where that is below 2^least.
class Decay {
 public:
  HWY_INLINE Decay(float scale, int top, int least)
      : rate_(Splat(scale * math::kLog2E)),
        lowest_(Splat(static_cast<float>(least - top) / (scale * math::kLog2E))),
        rounder_(Splat(math::kBiasedRounder + static_cast<float>(top))) {}

  HWY_INLINE Floats operator()(Floats x) const {
    const Floats biased = hn::MulAdd(x, rate_, rounder_);
    const Floats fraction = hn::MulSub(x, rate_, biased - rounder_);
    return hn::IfThenZeroElse(
        x < lowest_, math::Exp2OfFraction(kFloats, fraction) * math::PowerOfTwo(kFloats, biased));
  }

 private:
  Floats rate_;
  Floats lowest_;
  Floats rounder_;
};

HWY_INLINE Floats Padded(Floats x, int64_t count) {
  return count == kLanes ? x : hn::IfThenElse(hn::FirstN(kFloats, count), x, Splat(-INFINITY));
}

HWY_INLINE auto LoadKeep(const uint8_t* keep, int64_t count) {
  uint8_t last[kLanes] = {};
  if (count < kLanes) keep = std::copy_n(keep, count, last) - count;
  return hn::RebindMask(kFloats, hn::Gt(LoadWidened(keep), hn::Zero(kInts)));
}

HWY_INLINE void Scale(Floats factor, int64_t size, float* y) {
  ForEachVector(size, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
    StoreSome(LoadSome(y + i, count) * factor, y + i, count);
  });
}

// With no mask, a positive scale keeps the order of the scores and can go into the exponential.
HWY_INLINE bool IsPlain(const SoftmaxBlock& block) {
  return !block.bias && !block.keep && block.scale > 1e-10F && block.scale < 1e10F;
}

// Some rows of a block, from `first` on. Results for a row fill all lanes of its vector. With
// kPadded, the last vector of a row is whole too, which lets a load follow its store at once.
template <int kRows, bool kPadded>
class RowGroup {
 public:
  HWY_INLINE RowGroup(const SoftmaxBlock& block, int64_t first)
      : x_(block.x.At(first, 0)), y_(block.y.At(first, 0)), size_(block.size) {
    RT2_UNROLL
    for (Floats& largest : origins) largest = Splat(-INFINITY);
    if (IsPlain(block)) {
      FindLargest([&](int r, int64_t i, int64_t count)
                      RT2_INLINE_LAMBDA { return LoadSome(x_.row(r) + i, Room(count)); });
    } else if (block.bias && !block.keep) {
      ApplyMasks<true>(block, first);
    } else {
      ApplyMasks<false>(block, first);
    }
    RT2_UNROLL
    for (Floats& largest : origins) largest = hn::MaxOfLanes(kFloats, largest);
  }

  HWY_INLINE void Exponentiate(const Decay& decay) {
    RT2_UNROLL
    for (Floats& sum : sums) sum = Splat(0);
    ForEachVector(size_, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      Floats weights[kRows];
      RT2_UNROLL
      for (int r = 0; r < kRows; ++r)
        weights[r] = decay(Padded(LoadSome(x_.row(r) + i, Room(count)) - origins[r], count));
      RT2_UNROLL
      for (int r = 0; r < kRows; ++r) {
        sums[r] += weights[r];
        StoreSome(weights[r], y_.row(r) + i, Room(count));
      }
    });
    RT2_UNROLL
    for (Floats& sum : sums) sum = hn::SumOfLanes(kFloats, sum);
  }

  Floats origins[kRows];  // What is taken from the scores. At first it is the largest of them.
  Floats sums[kRows];

 private:
  static HWY_INLINE int64_t Room(int64_t count) { return kPadded ? kLanes : count; }

  template <class Score>
  HWY_INLINE void FindLargest(Score score) {
    ForEachVector(size_, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      RT2_UNROLL
      for (int r = 0; r < kRows; ++r)
        origins[r] = hn::Max(origins[r], Padded(score(r, i, count), count));
    });
  }

  // The scores are then in y.
  template <bool kOnlyBias>
  HWY_INLINE void ApplyMasks(const SoftmaxBlock& block, int64_t first) {
    const ConstRows bias = block.bias.At(first, 0);
    const RowsOf<const uint8_t> keep = block.keep.At(first, 0);
    const Floats scale = Splat(block.scale), fill = Splat(block.fill);
    FindLargest([&](int r, int64_t i, int64_t count) RT2_INLINE_LAMBDA {
      Floats score = LoadSome(x_.row(r) + i, Room(count)) * scale;
      if (!kOnlyBias && keep) score = hn::IfThenElse(LoadKeep(keep.row(r) + i, count), score, fill);
      if (kOnlyBias || bias) {
        score += LoadSome(bias.row(r) + i, count);
        // A part of a long row is too short for the hardware to fetch ahead.
        __builtin_prefetch(bias.row(kRows + r) + i, 0, 2);
      }
      StoreSome(score, y_.row(r) + i, Room(count));
      return score;
    });
    x_ = y_;
  }

  ConstRows x_;
  Rows y_;
  int64_t size_;
};

template <bool kLog, int kRows>
RT2_INTERLEAVED void SoftmaxRows(const SoftmaxBlock& block, int64_t first, int64_t end) {
  const Decay decay(IsPlain(block) ? block.scale : 1, 0, kLeastExponent);
  for (; first < end; first += kRows) {
    RowGroup<kRows, false> group(block, first);
    group.Exponentiate(decay);
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      float* y = block.y.row(first + r);
      if constexpr (kLog) {
        const float* x = block.x.row(first + r);
        const Floats logarithm = Log(kFloats, group.sums[r]);
        ForEachVector(block.size, [&](int64_t i, int64_t count) RT2_INLINE_LAMBDA {
          StoreSome(LoadSome(x + i, count) - group.origins[r] - logarithm, y + i, count);
        });
      } else {
        Scale(Splat(1 / hn::GetLane(group.sums[r])), block.size, y);
      }
    }
  }
}

template <int kRows>
RT2_INTERLEAVED void WeighRows(const SoftmaxBlock& block, const OnlineSoftmax& online,
                               int64_t first, int64_t end) {
  const float scale = IsPlain(block) ? block.scale : 1;
  const Decay decay(scale, online.top_exponent, online.least_exponent);
  for (; first < end; first += kRows) {
    RunningRow* running = online.running + first;
    RowGroup<kRows, true> group(block, first);
    float before[kRows];
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      before[r] = online.continues ? running[r].largest : -INFINITY;
      const Floats largest = hn::Max(group.origins[r], Splat(before[r]));
      running[r].largest = hn::GetLane(largest);
      group.origins[r] = hn::IfThenZeroElse(largest == Splat(-INFINITY), largest);
    }
    group.Exponentiate(decay);
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      float sum = hn::GetLane(group.sums[r]);
      if (online.continues) {
        const Floats carry = Decay(scale, 0, kLeastExponent)(Splat(before[r]) - group.origins[r]);
        sum += hn::GetLane(carry) * running[r].sum;
        Scale(std::isnan(sum) ? Splat(0) : carry, online.result_size,
              online.results.row(first + r));
      }
      running[r].sum = sum;
    }
  }
}

template <bool kLog>
void Softmax(const SoftmaxBlock& block) {
  // Longer rows would push one another out of the L1 cache between the passes.
  constexpr int64_t kLongest = 2048;
  const int64_t grouped = block.size > kLongest ? 0 : block.rows / kRowsAtOnce * kRowsAtOnce;
  SoftmaxRows<kLog, kRowsAtOnce>(block, 0, grouped);
  SoftmaxRows<kLog, 1>(block, grouped, block.rows);
}

void Weigh(const SoftmaxBlock& block, const OnlineSoftmax& online) {
  const int64_t grouped = block.rows / kRowsAtOnce * kRowsAtOnce;
  if (grouped > 0) WeighRows<kRowsAtOnce>(block, online, 0, grouped);
  if (grouped < block.rows) WeighRows<1>(block, online, grouped, block.rows);
  // One NaN among the weights means that the sum, and so every weight, is NaN.
  for (int64_t row = 0; online.guard_nan && row < block.rows; ++row) {
    if (std::isnan(online.running[row].sum)) std::fill_n(block.y.row(row), block.size, 0.0F);
  }
}

// A row of nothing but -infinity has no softmax: its results become 0 times infinity.
void Finish(const OnlineSoftmax& online, int64_t rows) {
  for (int64_t row = 0; row < rows; ++row) {
    const float sum = online.running[row].sum;
    Scale(Splat(sum > 0 || !online.guard_nan ? 1 / sum : 0), online.result_size,
          online.results.row(row));
  }
}

}  // namespace

const SoftmaxKernels kSoftmaxKernels = {
    .softmax = Softmax<false>, .log_softmax = Softmax<true>, .weigh = Weigh, .finish = Finish};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
