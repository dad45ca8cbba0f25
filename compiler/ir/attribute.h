#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "compiler/ir/expr.h"
#include "compiler/ir/tensor.h"

namespace ge {

using Ints = std::vector<int64_t>;

using Attr = std::variant<int64_t, double, bool, std::string, DataType, Tensor, Ints,
                          std::vector<double>, std::vector<bool>, std::vector<std::string>,
                          std::vector<DataType>, std::vector<Ints>, Dims>;

// These are in the order of Attr's alternatives. Only internal ops have kExprs.
enum class AttrType : uint8_t {
  kInt,
  kFloat,
  kBool,
  kString,
  kDataType,
  kTensor,
  kInts,
  kFloats,
  kBools,
  kStrings,
  kDataTypes,
  kIntLists,
  kExprs,
};

// A name that starts with '_' belongs to the compiler or to a pass, not to the op's schema.
using Attrs = std::map<std::string, Attr, std::less<>>;

inline AttrType TypeOf(const Attr& attr) { return static_cast<AttrType>(attr.index()); }
std::string_view Name(AttrType type);

// The same value as `type`, where people write one for the other: 2 for 2.0, 1 for true, a number
// for a DataType and back, an empty list for any list.
std::optional<Attr> Coerce(const Attr& attr, AttrType type);

// Unlike ==, it tells 0.0 from -0.0 and finds NaN equal to itself.
bool Identical(const Attr& a, const Attr& b);
bool Identical(const Attrs& a, const Attrs& b);

}  // namespace ge
