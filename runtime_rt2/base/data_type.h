#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

namespace rt2 {

// Numbered as in GE and ACL; the numbers are stored in OM files.
enum class DataType : uint8_t {
  kFloat = 0,
  kFloat16 = 1,
  kInt8 = 2,
  kInt32 = 3,
  kUint8 = 4,
  kInt16 = 6,
  kUint16 = 7,
  kUint32 = 8,
  kInt64 = 9,
  kUint64 = 10,
  kDouble = 11,
  kBool = 12,
  kBfloat16 = 27,
  kUndefined = 28,
};

// 0 for kUndefined and for a number that is no DataType.
size_t SizeOf(DataType type);

bool IsFloat(DataType type);
bool IsSignedInteger(DataType type);
bool IsUnsignedInteger(DataType type);
inline bool IsInteger(DataType type) { return IsSignedInteger(type) || IsUnsignedInteger(type); }

// NumPy's spelling, such as "float32". Messages and the text form of graphs use it.
std::string_view Name(DataType type);
std::optional<DataType> DataTypeNamed(std::string_view name);

}  // namespace rt2
