#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// Verify, which has to sort the nodes anyway, for callers that go on to walk them.
std::vector<Node*> VerifyAndSort(const Graph& graph);

}  // namespace ge
