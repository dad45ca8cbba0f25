#include "compiler/lowering/core/float8_codes.h"

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <utility>
#include <vector>

#include "runtime_rt2/base/half.h"
#include "runtime_rt2/encodings/float8.h"

namespace ge {
namespace {

constexpr int kCodeCount = 256;
constexpr int16_t kNoCode = -1;

// By the bits of a float16.
std::vector<int16_t> CodeTable(int bias) {
  std::vector<int16_t> table(size_t{1} << 16U, kNoCode);
  for (int16_t code = 0; code < kCodeCount; ++code) {
    const float number = rt2::Float8ToFloat(code, bias);
    const uint16_t half = rt2::FloatToFloat16(number);
    if (rt2::Float16ToFloat(half) == number) table[half] = code;
  }
  return table;
}

uint16_t HalfAt(std::span<const std::byte> bytes, size_t index) {
  uint16_t half = 0;
  std::memcpy(&half, &bytes[index * sizeof half], sizeof half);
  return half;
}

}  // namespace

std::optional<int> Float8BiasOf(const Tensor& halves) {
  const std::span<const std::byte> bytes = halves.bytes();
  const auto all = [&, count = bytes.size() / 2](const auto& fits) {
    size_t index = 0;
    while (index < count && fits(HalfAt(bytes, index))) ++index;
    return index == count;
  };
  // No float8 needs these bits, and so a true float16 weight is told by its first few numbers.
  constexpr unsigned kLastBits = 0x3F;
  if (!all([](uint16_t half) { return (half & kLastBits) == 0; })) return std::nullopt;
  for (const int bias : rt2::kFloat8Biases) {
    if (all([table = CodeTable(bias)](uint16_t half) { return table[half] != kNoCode; }))
      return bias;
  }
  return std::nullopt;
}

Tensor Float8Codes(const Tensor& halves, int bias) {
  const std::vector<int16_t> table = CodeTable(bias);
  const std::span<const std::byte> bytes = halves.bytes();
  std::vector<std::byte> codes(halves.count());
  for (size_t i = 0; i < codes.size(); ++i)
    codes[i] = static_cast<std::byte>(table[HalfAt(bytes, i)]);
  return {DataType::kInt8, halves.shape(), std::move(codes)};
}

Tensor Float8Numbers(int bias) {
  std::vector<double> numbers(kCodeCount);
  for (int code = 0; code < kCodeCount; ++code) numbers[code] = rt2::Float8ToFloat(code, bias);
  return Tensor::FromFloats(DataType::kFloat, {kCodeCount}, numbers);
}

}  // namespace ge
