// ONNX's numbers for element types.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/tensor.h"

namespace ge {

// From a number of TensorProto.DataType; nothing for a type that we do not have.
std::optional<DataType> DataTypeFromOnnx(int64_t number);

namespace onnx {

// With `narrow_bits`, that of the type of so many bits which is held in `dtype`.
int64_t NumberOf(DataType dtype, int narrow_bits = 0);
std::string TypeName(int64_t number);  // For messages, also of the types that we do not have.

// An integer type of under 8 bits. We hold each of its elements in a byte.
struct NarrowType {
  int bits;
  DataType storage;
};
std::optional<NarrowType> FindNarrowType(int64_t number);

// `packed` has bytes enough for `shape`, each filled from its low bits up.
Tensor Widen(const Tensor& packed, NarrowType type, const std::vector<int64_t>& shape);

}  // namespace onnx
}  // namespace ge
