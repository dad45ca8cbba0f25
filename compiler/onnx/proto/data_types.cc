#include "compiler/onnx/proto/data_types.h"

#include <algorithm>
#include <array>
#include <span>
#include <string_view>
#include <utility>

#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

struct ElementType {
  std::string_view name;
  DataType storage = DataType::kUndefined;
  int narrow_bits = 0;
};

// The index is ONNX's number for the type.
constexpr auto kTypes = std::to_array<ElementType>({
    {"undefined"},
    {"float32", DataType::kFloat},
    {"uint8", DataType::kUint8},
    {"int8", DataType::kInt8},
    {"uint16", DataType::kUint16},
    {"int16", DataType::kInt16},
    {"int32", DataType::kInt32},
    {"int64", DataType::kInt64},
    {"string"},
    {"bool", DataType::kBool},
    {"float16", DataType::kFloat16},
    {"float64", DataType::kDouble},
    {"uint32", DataType::kUint32},
    {"uint64", DataType::kUint64},
    {"complex64"},
    {"complex128"},
    {"bfloat16", DataType::kBfloat16},
    {"float8e4m3fn"},
    {"float8e4m3fnuz"},
    {"float8e5m2"},
    {"float8e5m2fnuz"},
    {"uint4", DataType::kUint8, 4},
    {"int4", DataType::kInt8, 4},
    {"float4e2m1"},
    {"float8e8m0"},
    {"uint2", DataType::kUint8, 2},
    {"int2", DataType::kInt8, 2},
});

ElementType Find(int64_t number) {
  return number >= 0 && number < std::ssize(kTypes) ? kTypes[number] : ElementType{};
}

}  // namespace

std::optional<DataType> DataTypeFromOnnx(int64_t number) {
  const ElementType type = Find(number);
  if (type.storage == DataType::kUndefined || type.narrow_bits != 0) return std::nullopt;
  return type.storage;
}

namespace onnx {

int64_t NumberOf(DataType dtype, int narrow_bits) {
  const auto is_it = [&](const ElementType& type) {
    return type.storage == dtype && type.narrow_bits == narrow_bits;
  };
  return std::ranges::find_if(kTypes, is_it) - kTypes.begin();
}

std::string TypeName(int64_t number) {
  const std::string_view name = Find(number).name;
  return name.empty() ? rt2::Text("number {}", number) : std::string(name);
}

std::optional<NarrowType> FindNarrowType(int64_t number) {
  const ElementType type = Find(number);
  if (type.narrow_bits == 0) return std::nullopt;
  return NarrowType{type.narrow_bits, type.storage};
}

Tensor Widen(const Tensor& packed, NarrowType type, const std::vector<int64_t>& shape) {
  const std::span<const std::byte> from = packed.bytes();
  const size_t per_byte = 8 / type.bits;
  std::vector<std::byte> bytes(ElementCount(shape));
  for (size_t i = 0; i < bytes.size(); ++i) {
    // Moved to the top of the byte and back, so that a signed value extends its sign.
    const std::byte top = from[i / per_byte] << (8 - (i % per_byte + 1) * type.bits);
    const int value = type.storage == DataType::kInt8 ? int{static_cast<int8_t>(top)}
                                                      : int{static_cast<uint8_t>(top)};
    bytes[i] = static_cast<std::byte>(value >> (8 - type.bits));
  }
  return {type.storage, shape, std::move(bytes)};
}

}  // namespace onnx
}  // namespace ge
