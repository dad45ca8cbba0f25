// How a quantised step rounds its output. format/dense.fbs explains both.
#pragma once

#include <cstdint>

namespace rt2 {

struct Rounding {
  int32_t zero = 0;
  int32_t least = 0;
  int32_t most = UINT8_MAX;
};

struct Residual {
  float own_scale = 0;
  float scale = 0;
  int32_t zero = 0;
  Rounding rounding;
  int32_t own_zero = 0;
};

// The entries of a function of one byte.
inline constexpr int kByteTableSize = 256;

}  // namespace rt2
