#include "compiler/onnx/proto/small_floats.h"

#include <cmath>
#include <cstring>
#include <limits>
#include <span>
#include <string>
#include <utility>

#include "compiler/onnx/proto/data_types.h"

namespace ge::onnx {

using enum SmallFloat::Specials;

double SmallFloat::Decode(unsigned code) const {
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const unsigned sign_bit = 1U << (exponent_bits + mantissa_bits);
  const unsigned magnitude = code % sign_bit;
  const double sign = code >= sign_bit ? -1 : 1;
  const int exponent = static_cast<int>(magnitude >> mantissa_bits);
  const double fraction = std::ldexp(magnitude % (1U << mantissa_bits), -mantissa_bits);
  if (specials == kLastIsNan && magnitude == sign_bit - 1) return kNan;
  if (specials == kMinusZeroIsNan && code == sign_bit) return kNan;
  if (specials == kIeee && exponent == (1 << exponent_bits) - 1)
    return fraction == 0 ? sign * std::numeric_limits<double>::infinity() : kNan;
  if (exponent == 0 && !is_power_of_two()) return sign * std::ldexp(fraction, 1 - bias);
  return sign * std::ldexp(1 + fraction, exponent - bias);
}

double SmallFloat::Largest() const {
  unsigned code = (1U << (exponent_bits + mantissa_bits)) - 1;
  while (!std::isfinite(Decode(code))) --code;
  return Decode(code);
}

std::optional<SmallFloat> FindSmallFloat(int64_t number) {
  const std::string name = TypeName(number);
  if (name == "float8e4m3fn") return SmallFloat{8, 4, 3, 7, kLastIsNan};
  if (name == "float8e4m3fnuz") return SmallFloat{8, 4, 3, 8, kMinusZeroIsNan};
  if (name == "float8e5m2") return SmallFloat{8, 5, 2, 15, kIeee};
  if (name == "float8e5m2fnuz") return SmallFloat{8, 5, 2, 16, kMinusZeroIsNan};
  if (name == "float8e8m0") return SmallFloat{8, 8, 0, 127, kLastIsNan};
  if (name == "float4e2m1") return SmallFloat{4, 2, 1, 1, kNone};
  return std::nullopt;
}

Tensor Decoded(const Tensor& codes, const SmallFloat& type) {
  constexpr size_t kSize = 2;
  const DataType dtype = type.is_power_of_two() ? DataType::kBfloat16 : DataType::kFloat16;
  std::vector<double> numbers(size_t{1} << type.bits);
  for (unsigned code = 0; code < numbers.size(); ++code) numbers[code] = type.Decode(code);
  const Tensor table = Tensor::FromFloats(dtype, {std::ssize(numbers)}, numbers);
  const std::span<const std::byte> entries = table.bytes();
  const std::span<const std::byte> from = codes.bytes();
  std::vector<std::byte> bytes(from.size() * kSize);
  for (size_t i = 0; i < from.size(); ++i)
    std::memcpy(&bytes[i * kSize], &entries[static_cast<size_t>(from[i]) * kSize], kSize);
  return {dtype, codes.shape(), std::move(bytes)};
}

}  // namespace ge::onnx
