#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/expr.h"
#include "compiler/ir/format.h"
#include "runtime_rt2/base/data_type.h"

namespace ge {

struct TensorType {
  rt2::DataType dtype = rt2::DataType::kUndefined;
  std::optional<Dims> dims;  // Nothing while the rank is unknown.
  // Labels that inference leaves as they are.
  Format format = Format::kNd;
  Format origin_format = Format::kNd;

  bool known() const { return dtype != rt2::DataType::kUndefined && dims.has_value(); }
  bool operator==(const TensorType&) const = default;
};

std::string ToString(const TensorType& type);  // "float32[N,3]"; "float32[*]" for an unknown rank.

// The symbol for an open size of a model's input.
Expr InputSize(std::string_view input_name, size_t axis, Bounds bounds = kSizeBounds);

// What must hold at run time for the model to make sense. The message is texts[0], the number
// values[0], texts[1] and so on, so that no name in it is ever read as a pattern.
struct Check {
  Expr condition;
  std::vector<std::string> texts;
  std::vector<Expr> values;
};

std::string ToString(const Check& check);  // The message.

}  // namespace ge
