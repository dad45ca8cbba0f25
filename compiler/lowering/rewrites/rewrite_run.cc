#include "compiler/lowering/rewrites/rewrite_run.h"

#include <algorithm>
#include <map>
#include <unordered_set>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/lowering/core/alternatives.h"

namespace ge {
namespace {

// Findings have a `node`. Copies of a place are known by its name, which need not be unique.
template <class Finding>
class CopyRemover {
 public:
  explicit CopyRemover(std::vector<Finding> findings) {
    for (Finding& finding : findings) {
      const Graph* graph = &finding.node->graph();
      by_graph_[graph].push_back(std::move(finding));
    }
  }

  std::vector<Finding> TakeFrom(const Graph& graph) {
    std::vector<Finding> all = std::move(by_graph_[&graph]);
    for (const Node* owner : graph.NodesWithSubgraphs()) {
      std::map<std::string_view, size_t> in_first_branch;
      const bool copies = owner->FindAttr(kSplitByRank) != nullptr;
      for (size_t index = 0; index < owner->subgraph_count(); ++index) {
        for (Finding& finding : TakeFrom(owner->subgraph(index))) {
          size_t& count = in_first_branch[finding.node->name()];
          if (copies && index == 0) ++count;
          if (index > 0 && count > 0) {
            --count;
          } else {
            all.push_back(std::move(finding));
          }
        }
      }
    }
    return all;
  }

 private:
  std::unordered_map<const Graph*, std::vector<Finding>> by_graph_;
};

}  // namespace

std::vector<Node*> RewriteRun::Nodes(std::initializer_list<std::string_view> types) const {
  std::vector<const OpDef*> defs;
  for (const std::string_view type : types) defs.push_back(OperatorFactory::Get(type).get());
  std::vector<Node*> nodes;
  for (const Graph* graph : graphs_)
    block_.indices.try_emplace(graph, *graph).first->second.Find(defs, nodes);
  std::vector<Node*> variable;
  VisitEach(nodes, [&](Node& node) {
    if (!IsConstant(*node.output())) variable.push_back(&node);
  });
  return variable;
}

CoreBuilder& RewriteRun::BuilderAt(const Node& node) {
  Graph& graph = node.graph();
  CoreBuilder& builder = block_.builders.try_emplace(&graph, graph, block_.context).first->second;
  builder.set_origin(node.name());
  return builder;
}

std::vector<Graph*> RewriteRun::ChangedGraphs() const {
  std::unordered_set<const Graph*> changed;
  for (const RewriteFindings::Applied& applied : findings_.applied)
    changed.insert(&applied.node->graph());
  std::vector<Graph*> graphs = graphs_;
  std::erase_if(graphs, [&](const Graph* graph) { return !changed.contains(graph); });
  return graphs;
}

RewriteFindings RewriteRun::DistinctFindings() && {
  if (block_.context.rank_splits == 0) return std::move(findings_);
  return {CopyRemover(std::move(findings_.applied)).TakeFrom(block_.graph),
          CopyRemover(std::move(findings_.declined)).TakeFrom(block_.graph)};
}

}  // namespace ge
