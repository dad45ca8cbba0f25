#pragma once

#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// Whether the node, or one in its subgraphs, must run even if nothing reads it.
bool HasEffects(const Node& node);

// Whether its subgraphs, at any depth, check sizes at run time.
bool HasInnerChecks(const Node& node);

// Whether running the node decides sizes, which later nodes may use without reading its outputs.
bool BindsSymbols(const Node& node);

struct Liveness {
  std::vector<Node*> live;  // Producers first.
  std::vector<Node*> dead;  // Readers first.
};

// Live are the inputs, the nodes with effects, those that `keep` names, and all that these need.
Liveness FindLiveNodes(const Graph& graph, bool (*keep)(const Node&) = nullptr);

}  // namespace ge
