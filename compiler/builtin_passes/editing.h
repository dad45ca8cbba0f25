// What the built-in passes share.
#pragma once

#include <functional>
#include <span>

#include "compiler/passes/pass_context.h"

namespace ge {

// Visits a graph, and then the subgraphs of the nodes that the visit left in it.
void ForEachGraph(Graph& graph, const std::function<void(Graph&)>& visit);

// Moves the readers of the first outputs of `nodes.back()` to `results`, reports that as a fusion
// of `nodes`, and removes what is then unused.
void ReplaceAndReport(PassContext& context, std::span<Node* const> nodes,
                      std::span<Value* const> results);

}  // namespace ge
