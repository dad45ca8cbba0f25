// The rounding of factors to bfloat16, which a precision mode allows. Unlike a Cast that the model
// asks for, it keeps a finite number finite: masks are often made of the least float32.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "runtime_rt2/base/half.h"

namespace rt2 {

inline constexpr float kLargestBfloat16 = 0x1.FEp127F;

inline uint16_t FactorAsBfloat16(float value) {
  return FloatToBfloat16(
      std::isfinite(value) ? std::clamp(value, -kLargestBfloat16, kLargestBfloat16) : value);
}

}  // namespace rt2
