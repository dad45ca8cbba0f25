// The compile-time side of ops in C or C++.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/custom_ops/custom_op.h"
#include "compiler/ops/op_call.h"

namespace ge {

// Loads the library, which runs its code. One part for each op that it lists.
std::vector<NativePart> LoadOpLibrary(const std::string& path);

// Nothing if the library leaves the prototype to Python.
std::optional<Prototype> NativePrototype(const OmkitOp& table);

// One for each tensor that the prototype has room for; an absent input is null.
std::vector<Value*> PaddedInputs(const Node& node);

// The node's attributes as omkit_op.h lays them out.
std::vector<Tensor> AttributeTensors(const Node& node);

// With -1 for each size that the op can tell only at run time.
std::vector<TensorType> InferNatively(const OpCall& call, const OmkitOp& table);

}  // namespace ge
