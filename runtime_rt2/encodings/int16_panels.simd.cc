// Rounds weights to Encoding::kInt16Panels.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>

#include "runtime_rt2/encodings/int16_blocks-inl.h"
#include "runtime_rt2/encodings/panels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// One vector of columns.
struct Columns {
  const float* first;
  int64_t stride;
  int64_t depth;

  HWY_INLINE Floats operator[](int64_t row) const {
    return row < depth ? LoadFloats(first + row * stride) : Splat(0);
  }
};

// The step of `gain` times the columns. It is NaN where a sum of squares is not finite.
HWY_INLINE Floats StepOf(const Columns& x, Floats gain, Floats& largest) {
  constexpr int kChains = 4;
  Floats energy = Splat(0);
  Floats total = Splat(0);
  largest = Splat(0);
  for (int64_t block = 0; block < x.depth; block += kBlockDepth) {
    Floats sums[kChains] = {Splat(0), Splat(0), Splat(0), Splat(0)};
    for (int64_t row = block; row < std::min(x.depth, block + kBlockDepth); row += kChains) {
      Floats sizes[kChains];
      RT2_UNROLL
      for (int i = 0; i < kChains; ++i) {
        sizes[i] = hn::Abs(x[row + i] * gain);
        sums[i] += sizes[i] * sizes[i];
      }
      largest = hn::Max(largest, hn::Max(hn::Max(sizes[0], sizes[1]), hn::Max(sizes[2], sizes[3])));
    }
    const Floats sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    energy = hn::Max(energy, sum);
    total += sum;
  }
  return hn::IfThenElse(hn::IsFinite(total), WeightStep(energy, largest),
                        Splat(std::numeric_limits<float>::quiet_NaN()));
}

HWY_INLINE Floats StepOf(const Columns& x) {
  // Beyond this and its inverse, squares may overflow or vanish.
  constexpr float kFar = 0x1p40F;
  constexpr float kGain = 0x1p90F;
  Floats largest;
  const Floats step = StepOf(x, Splat(1), largest);
  const auto tiny = hn::And(largest > Splat(0), largest < Splat(1 / kFar));
  const auto huge = largest > Splat(kFar);
  if (hn::AllFalse(kFloats, hn::Or(tiny, huge))) return step;
  const Floats gain =
      hn::IfThenElse(tiny, Splat(kGain), hn::IfThenElse(huge, Splat(1 / kGain), Splat(1)));
  const Floats far_step = StepOf(x, gain, largest) / gain;
  // A smaller step would have no inverse.
  return hn::IfThenElse(tiny, AtLeast(far_step, Splat(std::numeric_limits<float>::min())),
                        far_step);
}

void RoundPanel(const float* from, int64_t stride, int64_t depth, std::byte* panel, float* scales) {
  for (int64_t lane = 0; lane < kPanelWidth; lane += kLanes) {
    const Columns x = {from + lane, stride, depth};
    const Floats step = StepOf(x);
    StoreFloats(step, scales + lane);
    const Floats inverse = InverseOrZero(step);
    const auto has_codes = hn::RebindMask(kInts, step > Splat(0));
    int32_t* line = reinterpret_cast<int32_t*>(panel) + lane;
    for (int64_t row = 0; row < depth; row += 2, line += kPanelWidth) {
      const Ints codes =
          PairedCodes(CodesInLowerHalves(x[row], inverse), CodesInLowerHalves(x[row + 1], inverse));
      StoreInts(hn::IfThenElseZero(has_codes, codes), line);
    }
  }
}

}  // namespace

const Int16PanelKernels kInt16PanelKernels = {RoundPanel};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
