#include "compiler/ir/tensor_type.h"

namespace ge {

std::string ToString(const TensorType& type) {
  return std::string(Name(type.dtype)) + (type.dims ? ToString(*type.dims) : "[*]");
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
