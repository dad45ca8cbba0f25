// Floats of one byte: a sign, an exponent and a mantissa, with subnormals. Every code is finite.
// The exponent's bias names the type.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

namespace rt2 {

// Those of ONNX's float8e4m3fn, float8e4m3fnuz, float8e5m2 and float8e5m2fnuz.
inline constexpr int kFloat8Biases[] = {7, 8, 15, 16};
// With a greater bias the mantissa has 2 bits, and otherwise 3.
inline constexpr int kMostBiasOfE4m3 = 8;

constexpr float Float8ToFloat(uint8_t code, int bias) {
  const uint32_t least = static_cast<uint32_t>(127 - bias) << 23U;
  const float normal =
      std::bit_cast<float>(((code & 0x7FU) << (bias > kMostBiasOfE4m3 ? 21U : 20U)) + least);
  // The second is less only for a subnormal, which has no leading one.
  const float size = std::min(normal, 2 * (normal - std::bit_cast<float>(least)));
  return code >= 0x80 ? -size : size;
}

}  // namespace rt2
