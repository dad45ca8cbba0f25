#include "compiler/onnx/import/schedule.h"

#include <cstdint>
#include <utility>

#include "compiler/ir/name_map.h"
#include "runtime_rt2/base/error.h"

namespace ge::onnx {
namespace {

using rt2::Code;
using rt2::Error;

class Walk {
 public:
  explicit Walk(std::span<const NodeProto> nodes) : nodes_(nodes), states_(nodes.size()) {
    producers_.reserve(nodes.size());
    for (const NodeProto& node : nodes) {
      for (const std::string_view name : node.outputs) {
        if (name.empty()) continue;
        if (const auto [at, added] = producers_.emplace(name, &node); !added) {
          throw Error(Code::kCorruptModel, "both {} and {} define '{}'; rename one of the outputs",
                      Label(*at->second), Label(node), name);
        }
      }
    }
  }

  const NodeProto* ProducerOf(std::string_view name) const {
    const auto found = producers_.find(name);
    return found == producers_.end() ? nullptr : found->second;
  }

  // Appends `root` after all that it reads. It keeps its own stack: chains may be very long.
  void Visit(const NodeProto* root) {
    Enter(root);
    while (!stack_.empty()) {
      const NodeProto& node = *stack_.back().first;
      const size_t next = stack_.back().second++;
      if (next < node.inputs.size()) {
        Enter(ReadBy(node, node.inputs[next]));
      } else if (next - node.inputs.size() < node.captures.size()) {
        Enter(ReadBy(node, node.captures[next - node.inputs.size()]));
      } else {
        StateOf(node) = State::kDone;
        order_.push_back(&node);
        stack_.pop_back();
      }
    }
  }

  // Walks the visited nodes again, in the file's order.
  std::vector<const NodeProto*> InFileOrder() {
    const std::vector<State> visited = std::exchange(states_, std::vector<State>(nodes_.size()));
    order_.clear();
    for (size_t i = 0; i < nodes_.size(); ++i) {
      if (visited[i] != State::kDone) continue;
      sorted_ ? order_.push_back(&nodes_[i]) : Visit(&nodes_[i]);
    }
    return std::move(order_);
  }

 private:
  enum class State : uint8_t { kNew, kOpen, kDone };

  State& StateOf(const NodeProto& node) { return states_[&node - nodes_.data()]; }

  const NodeProto* ReadBy(const NodeProto& reader, std::string_view name) {
    const NodeProto* producer = ProducerOf(name);
    if (producer != nullptr && producer > &reader) sorted_ = false;
    return producer;
  }

  void Enter(const NodeProto* node) {
    if (node == nullptr || StateOf(*node) == State::kDone) return;
    if (StateOf(*node) == State::kOpen) {
      throw Error(Code::kCorruptModel, "the graph has a cycle through {}", Label(*node));
    }
    StateOf(*node) = State::kOpen;
    stack_.emplace_back(node, 0);
  }

  std::span<const NodeProto> nodes_;
  NameMap<const NodeProto*> producers_;
  std::vector<State> states_;
  std::vector<std::pair<const NodeProto*, size_t>> stack_;
  std::vector<const NodeProto*> order_;
  bool sorted_ = true;  // Whether each visited node comes after all that it reads, as ONNX asks.
};

}  // namespace

std::vector<const NodeProto*> Schedule(std::span<const NodeProto> nodes, const Names& outputs,
                                       const std::function<bool(const NodeProto&)>& keep) {
  Walk walk(nodes);
  for (const std::string_view name : outputs) walk.Visit(walk.ProducerOf(name));
  for (const NodeProto& node : nodes) {
    if (keep(node)) walk.Visit(&node);
  }
  return walk.InFileOrder();
}

}  // namespace ge::onnx
