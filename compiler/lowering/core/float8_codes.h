// ONNX's float8 weights lie in float16 by now, so their values must tell that a byte holds them.
#pragma once

#include <optional>

#include "compiler/ir/tensor.h"

namespace ge {

// The bias (encodings/float8.h) of the first type that holds all the numbers of a float16 tensor.
std::optional<int> Float8BiasOf(const Tensor& halves);
// Their codes in that type, as int8.
Tensor Float8Codes(const Tensor& halves, int bias);
// The float32 that each code stands for, by its bits as a uint8.
Tensor Float8Numbers(int bias);

}  // namespace ge
