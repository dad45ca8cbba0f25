// Tensors of 8-bit integers in a core graph.
//
// The kernels take uint8 activations. An int8 one becomes that by adding 128 to it and to its zero
// point.
#pragma once

#include <optional>

#include "compiler/ir/graph.h"
#include "compiler/ops/builder.h"

namespace ge {

bool HoldsBytes(const Value& value);

// Whether a node that reads only constants is one of the steps from 8-bit weights to floats. It is
// not folded, however small, or the integers would be lost.
bool IsDequantizationStep(const Node& node);

// What is added to a value of an 8-bit type to make it a uint8.
int UnsignedShift(DataType dtype);
// The number with that shift, if it is a value of the type.
std::optional<int> AsByte(std::optional<double> number, DataType dtype);

// These two add and take away that shift, and undo one another at no cost.
Value* AsUnsigned(Builder& builder, Value* bytes);
Value* AsType(Builder& builder, Value* unsigned_bytes, DataType dtype);
// What AsUnsigned gives if it needs no new node, and otherwise null.
Value* FindUnsigned(Value* bytes);
// For where AsType came later than the AsUnsigned that reads it. It leaves dead nodes.
void CancelShifts(Graph& graph);

}  // namespace ge
