// Which tensor each input of a replacement graph stands for.
#pragma once

#include <span>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// The result is by the Data nodes' `index`. `given` are the inputs of what it replaces, with
// null for one that is absent. Input i stands for given[i], unless the replacement has just one
// input for each distinct tensor. Throws Error(kInvalidGraph) if it has more inputs, or lacks one.
std::vector<Value*> ReplacementInputs(const Graph& replacement, std::span<Value* const> given);

}  // namespace ge
