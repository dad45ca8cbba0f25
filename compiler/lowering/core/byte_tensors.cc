#include "compiler/lowering/core/byte_tensors.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <string>

#include "compiler/lowering/core/matching.h"

namespace ge {
namespace {

constexpr int kSignBit = 128;

Value* FlipSign(Builder& builder, Value* bytes) {
  return builder.Op("BitwiseXor", {bytes, builder.IntScalar(DataType::kUint8, kSignBit)});
}

// These two give the operand of FlipSign and of AsType, or null if `bytes` is not their result.
Value* Unflipped(const Value* bytes) {
  const Node* flip = MadeBy(bytes, "BitwiseXor");
  const Tensor* mask = flip != nullptr ? flip->input(1)->constant() : nullptr;
  const bool flips = mask != nullptr && mask->dtype() == DataType::kUint8 &&
                     mask->shape().empty() && mask->ToInts()[0] == kSignBit;
  return flips ? flip->input(0) : nullptr;
}

Value* UnsignedSource(const Value* bytes) {
  const Node* cast = MadeBy(bytes, "Cast");
  if (cast == nullptr || bytes->dtype() != DataType::kInt8) return nullptr;
  return Unflipped(cast->input(0));
}

}  // namespace

bool HoldsBytes(const Value& value) {
  return value.dtype() == DataType::kUint8 || value.dtype() == DataType::kInt8;
}

bool IsDequantizationStep(const Node& node) {
  if (node.output_count() != 1 || node.input(0) == nullptr) return false;
  const Value& output = *node.output();
  if (output.rank() == 0 || (output.rank() == 1 && output.dims()[0] == 1)) return false;
  const Value& input = *node.input(0);
  const std::string& type = node.type();
  if (type == "Cast" && HoldsBytes(input)) return node.output()->dtype() == DataType::kFloat;
  // A constant this small has its nodes only if they began with that Cast.
  return input.constant() == nullptr &&
         (type == "Sub" || type == "Mul" || type == "Cast" || type == "Transpose");
}

int UnsignedShift(DataType dtype) { return dtype == DataType::kInt8 ? kSignBit : 0; }

std::optional<int> AsByte(std::optional<double> number, DataType dtype) {
  if (!number) return {};
  const double shifted = *number + UnsignedShift(dtype);
  if (shifted != std::clamp<double>(std::round(shifted), 0, UINT8_MAX)) return {};
  return static_cast<int>(shifted);
}

Value* FindUnsigned(Value* bytes) {
  return bytes->dtype() == DataType::kUint8 ? bytes : UnsignedSource(bytes);
}

Value* AsUnsigned(Builder& builder, Value* bytes) {
  Value* found = FindUnsigned(bytes);
  return found != nullptr ? found : FlipSign(builder, builder.Cast(bytes, DataType::kUint8));
}

Value* AsType(Builder& builder, Value* unsigned_bytes, DataType dtype) {
  if (dtype == DataType::kUint8) return unsigned_bytes;
  return builder.Cast(FlipSign(builder, unsigned_bytes), dtype);
}

void CancelShifts(Graph& graph) {
  for (const Node* node : graph.Nodes("BitwiseXor")) {
    const Node* cast = MadeBy(Unflipped(node->output()), "Cast");
    Value* source = cast != nullptr ? UnsignedSource(cast->input(0)) : nullptr;
    if (source != nullptr) graph.ReplaceUses(*node->output(), *source);
  }
}

}  // namespace ge
