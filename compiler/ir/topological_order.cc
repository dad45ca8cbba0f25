#include <algorithm>

#include "compiler/ir/graph.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

constexpr size_t kMostNamedInCycle = 8;

// A depth-first search with a stack of its own, since chains may be 100,000 nodes long.
class Sorter {
 public:
  explicit Sorter(const Graph& graph) : states_(graph.id_limit(), State::kUnseen) {
    order_.reserve(graph.node_count());
  }

  void Place(Node& root) {
    Enter(&root);
    while (!path_.empty()) {
      auto& [node, next] = path_.back();
      const size_t data_edges = node->inputs().size();
      const size_t edge = next++;
      if (edge < data_edges) {
        if (const Value* input = node->input(edge)) Enter(&input->producer());
      } else if (edge < data_edges + node->control_inputs().size()) {
        Enter(node->control_inputs()[edge - data_edges]);
      } else {
        states_[node->id()] = State::kPlaced;
        order_.push_back(node);
        path_.pop_back();
      }
    }
  }

  std::vector<Node*> Take() { return std::move(order_); }

 private:
  enum class State : uint8_t { kUnseen, kOnPath, kPlaced };
  struct Visit {
    Node* node;
    size_t next_edge;
  };

  void Enter(Node* node) {
    if (states_[node->id()] == State::kOnPath) ThrowCycle(*node);
    if (states_[node->id()] == State::kPlaced) return;
    states_[node->id()] = State::kOnPath;
    path_.push_back({node, 0});
  }

  [[noreturn]] void ThrowCycle(const Node& start) const {
    std::string route = rt2::Text("'{}'", start.name());
    size_t named = 1;
    for (auto visit = path_.rbegin(); visit->node != &start; ++visit, ++named) {
      if (named < kMostNamedInCycle) route += rt2::Text(" -> '{}'", visit->node->name());
      if (named == kMostNamedInCycle) route += " -> ...";
    }
    throw rt2::Error(rt2::Code::kInvalidGraph, "the graph has a cycle: {} -> '{}'", route,
                     start.name());
  }

  std::vector<State> states_;
  std::vector<Visit> path_;
  std::vector<Node*> order_;
};

}  // namespace

std::vector<Node*> Graph::SortedNodes() const {
  Sorter sorter(*this);
  for (Node* node : Nodes()) {
    if (node != net_output_) sorter.Place(*node);
  }
  if (net_output_ != nullptr) sorter.Place(*net_output_);
  return sorter.Take();
}

}  // namespace ge
