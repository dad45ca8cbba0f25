#include "compiler/ir/tensor_type.h"

#include "runtime_rt2/base/text.h"

namespace ge {

std::string ToString(const TensorType& type) {
  return std::string(Name(type.dtype)) + (type.dims ? ToString(*type.dims) : "[*]");
}

Expr InputSize(std::string_view input_name, size_t axis, Bounds bounds) {
  return Expr::Symbol(rt2::Text("{}[{}]", input_name, axis), bounds);
}

std::string ToString(const Check& check) {
  std::string message;
  for (size_t i = 0; i < check.texts.size(); ++i) {
    message += check.texts[i];
    if (i < check.values.size()) message += ToString(check.values[i]);
  }
  return message;
}

}  // namespace ge
