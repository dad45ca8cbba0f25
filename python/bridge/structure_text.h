#pragma once

#include <string>

#include "compiler/ir/graph.h"

namespace ge::bridge {

// A text that two graphs share if they apply the same ops in the same way. It leaves out names, the
// order of the nodes, which constants are shared, and attributes that are not in an op's schema.
std::string StructureText(const Graph& graph);

}  // namespace ge::bridge
