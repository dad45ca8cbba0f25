#include <algorithm>

#include "compiler/ir/graph.h"
#include "compiler/ir/op_def.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

constexpr size_t kMaxNamedInCycle = 8;

// A depth-first search with a stack of its own, since chains may be 100,000 nodes long.
class Sorter {
 public:
  explicit Sorter(const Graph& graph) : graph_(graph), states_(graph.id_limit(), State::kUnseen) {
    order_.reserve(graph.node_count());
  }

  void Place(NodeId root) {
    Enter(root);
    while (!path_.empty()) {
      auto& [node, next] = path_.back();
      const size_t edges = graph_.PredecessorCount(node);
      while (next < edges && IsPlaced(graph_.Predecessor(node, next))) ++next;
      if (next < edges) {
        Enter(graph_.Predecessor(node, next));
      } else {
        states_[node] = State::kPlaced;
        order_.push_back(node);
        path_.pop_back();
      }
    }
  }

  std::vector<NodeId> Take() { return std::move(order_); }

 private:
  enum class State : uint8_t { kUnseen, kOnPath, kPlaced };
  struct Visit {
    NodeId node;
    uint32_t next_edge;
  };

  bool IsPlaced(NodeId node) const { return node == kNoNode || states_[node] == State::kPlaced; }

  void Enter(NodeId node) {
    if (states_[node] == State::kOnPath) ThrowCycle(*graph_.Find(node));
    if (states_[node] == State::kPlaced) return;
    states_[node] = State::kOnPath;
    path_.push_back({node, 0});
  }

  [[noreturn]] void ThrowCycle(const Node& start) const {
    std::string route = rt2::Text("'{}'", start.name());
    size_t named = 1;
    for (auto visit = path_.rbegin(); visit->node != start.id(); ++visit, ++named) {
      if (named < kMaxNamedInCycle)
        route += rt2::Text(" -> '{}'", graph_.Find(visit->node)->name());
      if (named == kMaxNamedInCycle) route += " -> ...";
    }
    throw rt2::Error(rt2::Code::kInvalidGraph, "the graph has a cycle: {} -> '{}'", route,
                     start.name());
  }

  const Graph& graph_;
  std::vector<State> states_;
  std::vector<Visit> path_;
  std::vector<NodeId> order_;
};

}  // namespace

std::vector<NodeId> Graph::SortedIds() const {
  Sorter sorter(*this);
  const NodeId last = net_output_ != nullptr ? net_output_->id() : kNoNode;
  for (NodeId id = 0; id < id_limit(); ++id) {
    if (DefOf(id) != nullptr && id != last) sorter.Place(id);
  }
  if (last != kNoNode) sorter.Place(last);
  return sorter.Take();
}

std::vector<Node*> Graph::SortedNodes() const {
  std::vector<Node*> nodes;
  nodes.reserve(node_count_);
  for (const NodeId id : SortedIds()) nodes.push_back(Find(id));
  return nodes;
}

std::vector<Node*> Graph::SortedOperations() const {
  std::vector<Node*> nodes;
  for (const NodeId id : SortedIds()) {
    if (DefOf(id)->name != std::string_view("Const")) nodes.push_back(Find(id));
  }
  return nodes;
}

}  // namespace ge
