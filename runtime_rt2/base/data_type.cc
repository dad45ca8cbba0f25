#include "runtime_rt2/base/data_type.h"

#include <algorithm>
#include <array>

namespace rt2 {
namespace {

enum class Family : uint8_t { kFloat, kSigned, kUnsigned, kOther };

struct Traits {
  DataType type;
  std::string_view name;
  uint8_t size;
  Family family;
};

constexpr auto kTraits = std::to_array<Traits>({
    {DataType::kFloat, "float32", 4, Family::kFloat},
    {DataType::kInt64, "int64", 8, Family::kSigned},
    {DataType::kInt32, "int32", 4, Family::kSigned},
    {DataType::kBool, "bool", 1, Family::kOther},
    {DataType::kFloat16, "float16", 2, Family::kFloat},
    {DataType::kBfloat16, "bfloat16", 2, Family::kFloat},
    {DataType::kDouble, "float64", 8, Family::kFloat},
    {DataType::kInt8, "int8", 1, Family::kSigned},
    {DataType::kInt16, "int16", 2, Family::kSigned},
    {DataType::kUint8, "uint8", 1, Family::kUnsigned},
    {DataType::kUint16, "uint16", 2, Family::kUnsigned},
    {DataType::kUint32, "uint32", 4, Family::kUnsigned},
    {DataType::kUint64, "uint64", 8, Family::kUnsigned},
    {DataType::kUndefined, "undefined", 0, Family::kOther},
});

const Traits& TraitsOf(DataType type) {
  const auto* found = std::ranges::find(kTraits, type, &Traits::type);
  return found != kTraits.end() ? *found : kTraits.back();
}

}  // namespace

size_t SizeOf(DataType type) { return TraitsOf(type).size; }
bool IsFloat(DataType type) { return TraitsOf(type).family == Family::kFloat; }
bool IsSignedInteger(DataType type) { return TraitsOf(type).family == Family::kSigned; }
bool IsUnsignedInteger(DataType type) { return TraitsOf(type).family == Family::kUnsigned; }
std::string_view Name(DataType type) { return TraitsOf(type).name; }

std::optional<DataType> DataTypeNamed(std::string_view name) {
  const auto* found = std::ranges::find(kTraits, name, &Traits::name);
  if (found == kTraits.end()) return std::nullopt;
  return found->type;
}

}  // namespace rt2
