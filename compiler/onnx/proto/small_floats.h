// ONNX's floats of 8 bits or fewer. We hold each in a 16-bit float, which is exact.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/tensor.h"

namespace ge::onnx {

struct SmallFloat {
  // Which codes are no numbers.
  enum class Specials : uint8_t { kNone, kLastIsNan, kMinusZeroIsNan, kIeee };

  int bits;
  int exponent_bits;
  int mantissa_bits;
  int bias;
  Specials specials;

  // One that only has an exponent is a power of two, with no sign and no zero.
  bool is_power_of_two() const { return mantissa_bits == 0; }
  double Decode(unsigned code) const;
  double Largest() const;
};

std::optional<SmallFloat> FindSmallFloat(int64_t number);  // From a TensorProto.DataType.

// `codes` has one byte for each element.
Tensor Decoded(const Tensor& codes, const SmallFloat& type);

}  // namespace ge::onnx
