#include "compiler/ops/liveness.h"

#include <algorithm>

#include "compiler/ir/op_def.h"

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

bool HasInnerChecks(const Node& node) {
  const auto checks = [](const Node* inner) {
    return !inner->shape_info().checks.empty() || HasInnerChecks(*inner);
  };
  for (size_t i = 0; i < node.subgraph_count(); ++i) {
    const Graph& subgraph = node.subgraph(i);
    if (!subgraph.checks().empty() || std::ranges::any_of(subgraph.Nodes(), checks)) return true;
  }
  return false;
}

bool BindsSymbols(const Node& node) {
  return !node.shape_info().reads.empty() || !node.shape_info().result_sizes.empty();
}

Liveness FindLiveNodes(const Graph& graph, bool (*keep)(const Node&)) {
  std::vector<NodeId> order = graph.SortedIds();
  std::ranges::reverse(order);
  std::vector<uint8_t> needed(graph.id_limit());
  Liveness liveness;
  for (const NodeId id : order) {
    Node* node = graph.Find(id);
    const bool live = needed[id] != 0 || node->Is("Data") || HasEffects(*node) ||
                      (keep != nullptr && keep(*node));
    (live ? liveness.live : liveness.dead).push_back(node);
    if (!live) continue;
    for (size_t edge = graph.PredecessorCount(id); edge-- > 0;) {
      if (const NodeId before = graph.Predecessor(id, edge); before != kNoNode) needed[before] = 1;
    }
  }
  std::ranges::reverse(liveness.live);
  return liveness;
}

}  // namespace ge
