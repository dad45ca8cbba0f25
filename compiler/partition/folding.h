#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

bool HasFixedShape(const Value& value);
double FixedBytes(const Value& value);  // Its shape is fixed.

// The contents of a node's result, if inference has found them. A Const's are left out.
std::optional<Tensor> KnownFromSizes(const Value& value);

// The outputs of an inferred node, if they follow from sizes, or from Consts and have no
// more than `most_elements`. A DequantizeLinear has none, as an NPU needs to see it.
std::optional<std::vector<Tensor>> KnownResults(const Node& node, double most_elements);

}  // namespace ge
