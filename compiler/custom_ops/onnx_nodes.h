#pragma once

#include <vector>

#include "compiler/custom_ops/custom_op.h"
#include "compiler/onnx/import/import.h"

namespace ge {

// Makes of the node what `plugin` says, or without one the custom op of the same type.
std::vector<Value*> ImportCustomNode(const ForeignNode& node, const PythonPart* plugin,
                                     Graph& graph);

}  // namespace ge
