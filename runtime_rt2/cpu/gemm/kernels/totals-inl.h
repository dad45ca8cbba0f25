// Adds up the lanes of many vectors together, for three instructions each.
#pragma once

#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

// Of the vectors partial(first), partial(first + 1) and so on, laid end to end. Each lane of the
// result is the sum of kCount neighbours there. They are asked for in order.
template <int kCount, class Partial>
HWY_INLINE Floats Totals(const Partial& partial, int first) {
  if constexpr (kCount == 1) {
    return partial(first);
  } else {
    const Floats lower = Totals<kCount / 2>(partial, first);
    const Floats upper = Totals<kCount / 2>(partial, first + kCount / 2);
    return hn::ConcatEven(kFloats, upper, lower) + hn::ConcatOdd(kFloats, upper, lower);
  }
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
