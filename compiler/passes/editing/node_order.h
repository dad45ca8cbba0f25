#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// Calls `visit` for each data or control edge that leaves the node.
template <class Visit>
void ForEachSuccessor(const Node& node, Visit visit) {
  for (size_t port = 0; port < node.output_count(); ++port) {
    for (const Use& use : node.output(port)->uses()) visit(*use.node);
  }
  for (Node* after : node.control_outputs()) visit(*after);
}

// Some nodes of one graph, producers first and otherwise by id. Those on or after a cycle are left
// out.
std::vector<Node*> SortAmongThemselves(std::span<Node* const> nodes);

// Ranks that keep searches local while a graph is edited.
//
// Invariant: no edge leads to a lower rank. So a search for a node can stop at the nodes that rank
// above it. Edits make ranks equal rather than renumber them, which also holds on a cycle. Equal
// ranks lengthen searches, so all are renumbered once searches have cost as much as that does.
class NodeOrder {
 public:
  explicit NodeOrder(const Graph& graph);

  uint32_t rank(const Node& node) const {
    return node.id() < ranks_.size() ? ranks_[node.id()] : 0;
  }
  void NoteEdge(const Node& from, const Node& to);
  void NoteSearch(size_t nodes_visited);

 private:
  void Renumber();

  const Graph& graph_;
  std::vector<uint32_t> ranks_;  // By id.
  size_t work_ = 0;
};

}  // namespace ge
