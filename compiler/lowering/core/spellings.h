// Quantisation and its inverse as they look in a core graph. QuantizeLinear and DequantizeLinear,
// the QLinear ops and the Integer ops all expand to these, so the rewrites need know no others.
//
// The kernels take uint8 activations. An int8 one becomes that by adding 128 to it and to its zero.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ops/builder.h"
#include "runtime_rt2/cpu/dense/quantized/integer_kernels.h"

namespace ge {

// Whether a node that reads only constants is a step from 8-bit weights to floats. It is not
// folded, however small, or the integers would be lost.
bool DequantizesWeights(const Node& node);

// What is added to a value of an 8-bit type to make it a uint8.
int UnsignedShift(DataType dtype);
// The number with that shift, if it is a value of the type.
std::optional<int> AsByte(std::optional<double> number, DataType dtype);
// These two add and take away that shift, and undo one another at no cost.
Value* AsUnsigned(Builder& builder, Value* bytes);
Value* AsType(Builder& builder, Value* unsigned_bytes, DataType dtype);
// For where AsType came later than the AsUnsigned that reads it. It leaves dead nodes.
void CancelShifts(Graph& graph);

// (Cast(bytes) - zero) * scale. Both are float32 that broadcast against the bytes, or are null.
struct Dequantized {
  Value* bytes = nullptr;
  Value* zero = nullptr;
  Value* scale = nullptr;
  bool exclusive = true;  // Each value from the bytes on, the result too, has one reader.
};

// It sees through a Transpose or Reshape of the result, by adding one for the bytes.
std::optional<Dequantized> MatchDequantized(Builder& builder, Value* value);

// The same with constant numbers, in terms of AsUnsigned(bytes).
struct FixedDequantized {
  Value* bytes = nullptr;
  int zero = 0;
  float scale = 1;  // Positive.
  bool exclusive = true;
};

std::optional<FixedDequantized> MatchFixedDequantized(Builder& builder, Value* value);

// result = AsType(rounding(x / scale))
struct Quantizer {
  Value* x = nullptr;
  float scale = 1;  // Positive.
  rt2::Rounding rounding;
  Value* result = nullptr;
  std::vector<const Node*> nodes;

  // Takes in a clamp of x.
  void Clamp(float low, float high);
  // Adds the nodes that give the uint8 for another x.
  Value* Apply(Builder& builder, Value* other) const;
};

// The quantiser that begins with `first`, which may be null.
std::optional<Quantizer> MatchQuantizer(const Node* first);

}  // namespace ge
