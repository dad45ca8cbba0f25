#pragma once

#include <memory>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"

namespace ge {

// The model in core ops, for any sizes and before any rewrite. Throws if it cannot be lowered.
std::unique_ptr<Graph> CoreGraphOf(const Graph& model, const LoweringOptions& options);

}  // namespace ge
