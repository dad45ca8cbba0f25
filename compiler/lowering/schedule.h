// The order in which the nodes of a core graph are lowered, and which of them share a step.
#pragma once

#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/chain.h"

namespace ge {

// A node, a chain, or a node and then the chain that is offered to it as its epilogue.
struct Task {
  const Node* node = nullptr;
  Chain chain;
};

// Inputs, constants and ShapeValues are left out: they take memory only when a step asks for them.
std::vector<Task> Schedule(const Graph& graph, bool fuse);

}  // namespace ge
