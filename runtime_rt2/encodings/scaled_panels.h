// Float32 weights in the narrow type of their source, for products with float32 activations.
//
// The codes lie in panels [depth, 16]. After the last panel comes a trailer for each, with the
// numbers of its 16 columns. A weight is round((code - zero) * scale) * gain, where each operation
// rounds to float32, as in ONNX's DequantizeLinear.
#pragma once

#include <cstdint>

#include "runtime_rt2/encodings/panels.h"

namespace rt2 {

struct ScaledFormat {
  Encoding encoding;
  DataType codes;                        // Only int8 has zeros.
  DataType rounding = DataType::kFloat;  // Only a 16-bit type is followed by gains.

  constexpr bool has_zeros() const { return codes == DataType::kInt8; }
  constexpr bool has_gains() const { return rounding != DataType::kFloat; }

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
};

// Null for any other encoding.
constexpr const ScaledFormat* ScaledFormatOf(Encoding encoding) {
  for (const ScaledFormat& format : kScaledFormats) {
    if (format.encoding == encoding) return &format;
  }
  return nullptr;
}

}  // namespace rt2
