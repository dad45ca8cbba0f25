// What all who round to 16-bit codes share.
#pragma once

#include <cstdint>

#include "runtime_rt2/encodings/int16_blocks.h"
#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

// Added to a small float, it leaves the nearest integer in the lower half of the bits.
inline constexpr float kRoundingShift = 0x1.8p23F;

// It does not fuse the product into the sum, which some CPUs cannot.
HWY_INLINE Shorts CodesInLowerHalves(Floats x, Floats inverse_step) {
  return hn::BitCast(kShorts, x * inverse_step + Splat(kRoundingShift));
}

// The lower halves of two rows, as one line of a panel.
HWY_INLINE Ints PairedCodes(Shorts even, Shorts odd) {
  const Shorts raised = hn::BitCast(kShorts, hn::ShiftLeft<16>(hn::BitCast(kInts, odd)));
  return hn::BitCast(kInts, hn::OddEven(raised, even));
}

// What one code of a column stands for, given the largest sum of squares of its blocks, and its
// largest magnitude.
HWY_INLINE Floats WeightStep(Floats energy, Floats largest) {
  return hn::Max(hn::Sqrt(energy) * Splat(1 / kWeightNorm),
                 largest * Splat(1 / kLargestWeightCode));
}

HWY_INLINE Floats InverseOrZero(Floats x) { return hn::IfThenElseZero(x > Splat(0), Splat(1) / x); }

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
