#pragma once

#include "runtime_rt2/encodings/bfloat16.h"
#include "runtime_rt2/simd/simd.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

// After this, rounding to nearest gives what FactorAsBfloat16 does. Truncation takes what lies
// beyond the largest bfloat16 down to it, and leaves infinity as it is.
template <class D, class V>
HWY_INLINE V WithinBfloat16(D d, V x) {
  const V upper_half = hn::BitCast(d, hn::Set(hn::RebindToUnsigned<D>(), 0xFFFF0000U));
  const auto beyond = hn::Gt(hn::Abs(x), hn::Set(d, kLargestBfloat16));
  return hn::IfThenElse(beyond, hn::And(x, upper_half), x);
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
