#include "compiler/passes/editing/node_order.h"

#include <functional>
#include <queue>
#include <unordered_map>
#include <utility>

namespace ge {

std::vector<Node*> SortAmongThemselves(std::span<Node* const> nodes) {
  std::unordered_map<const Node*, size_t> waiting_for(nodes.size());
  for (const Node* node : nodes) waiting_for.emplace(node, 0);
  for (const Node* node : nodes) {
    ForEachSuccessor(*node, [&](const Node& next) {
      if (const auto found = waiting_for.find(&next); found != waiting_for.end()) ++found->second;
    });
  }
  using Entry = std::pair<NodeId, Node*>;
  std::priority_queue<Entry, std::vector<Entry>, std::greater<>> ready;
  for (Node* node : nodes) {
    if (waiting_for[node] == 0) ready.emplace(node->id(), node);
  }
  std::vector<Node*> sorted;
  while (!ready.empty()) {
    sorted.push_back(ready.top().second);
    ready.pop();
    ForEachSuccessor(*sorted.back(), [&](Node& next) {
      const auto found = waiting_for.find(&next);
      if (found != waiting_for.end() && --found->second == 0) ready.emplace(next.id(), &next);
    });
  }
  return sorted;
}

NodeOrder::NodeOrder(const Graph& graph) : graph_(graph) { Renumber(); }

void NodeOrder::Renumber() {
  // What cannot be sorted shares the highest rank.
  ranks_.assign(graph_.id_limit(), graph_.id_limit());
  uint32_t next = 0;
  for (const Node* node : SortAmongThemselves(graph_.Nodes())) ranks_[node->id()] = next++;
  work_ = 0;
}

void NodeOrder::NoteEdge(const Node& from, const Node& to) {
  ranks_.resize(graph_.id_limit());
  const uint32_t least = rank(from);
  std::vector<const Node*> pending = {&to};
  while (!pending.empty()) {
    const Node& node = *pending.back();
    pending.pop_back();
    if (rank(node) >= least) continue;
    ranks_[node.id()] = least;
    ForEachSuccessor(node, [&](const Node& next) { pending.push_back(&next); });
  }
}

void NodeOrder::NoteSearch(size_t nodes_visited) {
  work_ += nodes_visited;
  if (work_ > 4 * size_t{graph_.id_limit()}) Renumber();
}

}  // namespace ge
