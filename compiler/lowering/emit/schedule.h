// The order in which the nodes of a core graph are lowered, and which of them share a step.
#pragma once

#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/emit/chain.h"

namespace ge {

// Each entry is a chain, or one node of another kind. Inputs, constants and ShapeValues are left
// out: they take memory only when a step asks for them. `updates` (see FindUpdates) come late,
// so that the other readers of what they overwrite have run.
std::vector<Chain> Schedule(const Graph& graph, bool fuse, const std::vector<bool>& updates);

// Whether the node gives the places that a scatter overwrites in a state. The session reads those
// between two segments. They come early, since a tensor that outlives a segment cannot share the
// arena.
bool GivesOverwrittenPlaces(const Node& node);

}  // namespace ge
