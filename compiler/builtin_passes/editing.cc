#include "compiler/builtin_passes/editing.h"

#include <vector>

namespace ge {

void ForEachGraph(Graph& graph, const std::function<void(Graph&)>& visit) {
  visit(graph);
  for (const Node* node : graph.NodesWithSubgraphs()) {
    for (size_t i = 0; i < node->subgraph_count(); ++i) ForEachGraph(node->subgraph(i), visit);
  }
}

void ReplaceAndReport(PassContext& context, std::span<Node* const> nodes,
                      std::span<Value* const> results) {
  Rewriter& rewriter = context.rewriter();
  std::vector<Node*> replacements;
  for (size_t port = 0; port < results.size(); ++port) {
    rewriter.ReplaceUses(*nodes.back()->output(port), *results[port]);
    Node* producer = &results[port]->producer();
    if (replacements.empty() || replacements.back() != producer) replacements.push_back(producer);
  }
  context.ReportFuse(nodes, replacements);
  rewriter.RemoveIfUnused(*nodes.back());
}

}  // namespace ge
