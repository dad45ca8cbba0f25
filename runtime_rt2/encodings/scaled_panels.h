// Float32 weights as narrow codes: those of their source, or int16 that `pack` rounds them to.
//
// The codes lie in panels [depth, 16], or for 16-bit products (int16_blocks.h) in panels
// [ceil(depth / 2), 16, 2]. After the last panel comes a trailer for each, with the
// numbers of its 16 columns. A weight is round((code - zero) * scale) * gain, where each operation
// rounds to float32, as in ONNX's DequantizeLinear.
#pragma once

#include <cstdint>

#include "runtime_rt2/encodings/int16_blocks.h"
#include "runtime_rt2/encodings/panels.h"

namespace rt2 {

struct ScaledFormat {
  Encoding encoding;
  DataType codes;                        // Only int8 has zeros.
  DataType rounding = DataType::kFloat;  // Only a 16-bit type is followed by gains.

  constexpr bool has_zeros() const { return codes == DataType::kInt8; }
  constexpr bool has_gains() const { return rounding != DataType::kFloat; }
  constexpr int64_t interleave() const { return IsForInt16Products(encoding) ? 2 : 1; }

  // A trailer has float32 scales, then int8 zeros, and then float32 gains.
  static constexpr int64_t kZerosOffset = kPanelWidth * sizeof(float);
  static constexpr int64_t kGainsOffset = kZerosOffset + kPanelWidth;
  constexpr int64_t trailer_bytes() const {
    return has_gains() ? kGainsOffset + kZerosOffset : has_zeros() ? kGainsOffset : kZerosOffset;
  }
};

inline constexpr ScaledFormat kScaledFormats[] = {
    {Encoding::kScaledFloat16, DataType::kFloat16},
    {Encoding::kScaledBfloat16, DataType::kBfloat16},
    {Encoding::kScaledInt8, DataType::kInt8},
    {Encoding::kScaledInt8ToFloat16, DataType::kInt8, DataType::kFloat16},
    {Encoding::kScaledInt8ToBfloat16, DataType::kInt8, DataType::kBfloat16},
    {Encoding::kInt16Panels, DataType::kInt16},
    {Encoding::kScaledInt8Pairs, DataType::kInt8},
};

// Null for any other encoding.
constexpr const ScaledFormat* ScaledFormatOf(Encoding encoding) {
  for (const ScaledFormat& format : kScaledFormats) {
    if (format.encoding == encoding) return &format;
  }
  return nullptr;
}

}  // namespace rt2
