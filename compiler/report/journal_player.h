#pragma once

#include <cstddef>
#include <memory>

#include "compiler/passes/editing/journal.h"

namespace ge {

// Shows a graph as it was in mid-pass, by applying a part of the journal to a copy. It infers
// nothing.
class JournalPlayer {
 public:
  JournalPlayer(const Graph& before, const Journal& journal)
      : graph_(before.Clone()), journal_(journal) {}

  Graph& graph() const { return *graph_; }

  void PlayUntil(size_t journal_size) {
    for (; next_ < journal_size; ++next_) {
      ApplyChange(GraphAt(*graph_, journal_[next_].graph), journal_[next_].change);
    }
  }

 private:
  std::unique_ptr<Graph> graph_;
  const Journal& journal_;
  size_t next_ = 0;
};

// Null while a node on the path is still to be made.
inline const Graph* FindGraph(const Graph& root, const GraphPath& path) {
  const Graph* graph = &root;
  for (const SubgraphId step : path) {
    const Node* owner = graph->Find(step.owner);
    if (owner == nullptr) return nullptr;
    graph = &owner->subgraph(step.index);
  }
  return graph;
}

}  // namespace ge
