// Running graphs inside the compiler, with the runtime's own kernels.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/options.h"

namespace ge {

// Lowers the graph as WriteOm does, and runs it on `inputs`, which are in the order of its inputs.
std::vector<Tensor> Evaluate(const Graph& graph, std::span<const Tensor> inputs,
                             const LoweringOptions& options = {});

// Whether an inferred node could be computed now if its inputs were constants: it is built in, and
// has neither effects nor subgraphs.
bool IsFoldable(const Node& node);

// The outputs of a foldable node that reads only constants. Nothing if running it fails, as on an
// index out of range: that is an error only if a run reaches the node.
std::optional<std::vector<Tensor>> Fold(const Node& node);
// Likewise, where each input is the only output of its producer, and has the contents that
// `contents` gives.
using Contents = std::function<const Tensor*(const Value&)>;
std::optional<std::vector<Tensor>> Fold(const Node& node, const Contents& contents);

// The value of anything that IsConstant (constants.h).
Tensor ComputeConstant(const Value& value);

}  // namespace ge
