#include "compiler/ops/liveness.h"

#include <algorithm>

#include "compiler/ops/op_def.h"

namespace ge {

bool HasEffects(const Node& node) {
  for (size_t i = 0; i < node.subgraph_count(); ++i) {
    const Graph& subgraph = node.subgraph(i);
    for (const Node* inner : subgraph.Nodes()) {
      if (inner != subgraph.net_output() && HasEffects(*inner)) return true;
    }
  }
  return node.def().has_side_effects;
}

Liveness FindLiveNodes(const Graph& graph, bool (*keep)(const Node&)) {
  std::vector<Node*> nodes = graph.SortedNodes();
  std::ranges::reverse(nodes);
  std::vector<bool> needed(graph.id_limit());
  Liveness liveness;
  for (Node* node : nodes) {
    const bool live = needed[node->id()] || node->type() == "Data" || HasEffects(*node) ||
                      (keep != nullptr && keep(*node));
    (live ? liveness.live : liveness.dead).push_back(node);
    if (!live) continue;
    for (const Value* input : node->inputs()) {
      if (input != nullptr) needed[input->producer().id()] = true;
    }
    for (const Node* before : node->control_inputs()) needed[before->id()] = true;
  }
  std::ranges::reverse(liveness.live);
  return liveness;
}

}  // namespace ge
