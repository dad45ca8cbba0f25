#include "compiler/passes/editing/journal.h"

#include <algorithm>
#include <utility>

#include "compiler/ops/inference.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

constexpr uint32_t kMaxInputs = 1U << 20U;

Node& LiveNodeAt(const Graph& graph, NodeId id) {
  Node& node = NodeAt(graph, id);
  if (node.removed()) throw Error(Code::kInvalidGraph, "{} has been removed", node.Label());
  return node;
}

Value& LiveValueAt(const Graph& graph, ValueId id) {
  return *LiveNodeAt(graph, id.node).output(id.port);
}

Change Apply(Graph& graph, const change::AddNode& add) {
  const NodeRecipe& recipe = *add.recipe;
  NodeSpec spec = {.attrs = recipe.attrs,
                   .output_count = recipe.output_count,
                   .name = recipe.name,
                   .def = recipe.def};
  spec.inputs.reserve(recipe.inputs.size());
  for (const ValueId input : recipe.inputs) spec.inputs.push_back(ValueAt(graph, input));
  for (const auto& subgraph : recipe.subgraphs) spec.subgraphs.push_back(subgraph->Clone());
  return change::SetPresence{graph.AddNode(std::move(spec)).id(), false};
}

Change Apply(Graph& graph, const change::SetPresence& set) {
  Node& node = NodeAt(graph, set.node);
  const change::SetPresence undo = {set.node, !node.removed()};
  if (set.present) {
    graph.RestoreNode(node);
  } else {
    graph.RemoveNode(node);
  }
  return undo;
}

Change Apply(Graph& graph, const change::SetInput& set) {
  Node& node = LiveNodeAt(graph, set.node);
  if (set.port >= kMaxInputs) {
    throw Error(Code::kInvalidGraph, "{} cannot have an input {}", node.Label(), set.port);
  }
  const change::SetInput undo = {set.node, set.port, IdOf(node.input(set.port)),
                                 static_cast<uint32_t>(node.inputs().size())};
  graph.SetInput(node, set.port, ValueAt(graph, set.value));
  graph.DropOpenInputs(node, set.port_count);
  return undo;
}

Change Apply(Graph& graph, const change::SetControlEdge& set) {
  Node& before = LiveNodeAt(graph, set.before);
  Node& after = LiveNodeAt(graph, set.after);
  const bool was_present = std::ranges::count(after.control_inputs(), &before) > 0;
  if (set.present) {
    graph.AddControlEdge(before, after);
  } else {
    graph.RemoveControlEdge(before, after);
  }
  return change::SetControlEdge{set.before, set.after, was_present};
}

Change Apply(Graph& graph, const change::SetAttr& set) {
  Node* node = set.node == kNoNode ? nullptr : &LiveNodeAt(graph, set.node);
  const Attrs& attrs = node != nullptr ? node->attrs() : graph.attrs();
  change::SetAttr undo = {set.node, set.key, nullptr};
  if (const auto old = attrs.find(set.key); old != attrs.end()) {
    undo.value = std::make_shared<Attr>(old->second);
  }
  std::optional<Attr> value;
  if (set.value != nullptr) value = *set.value;
  if (node == nullptr) {
    graph.SetAttr(set.key, std::move(value));
    return undo;
  }
  graph.SetAttr(*node, set.key, std::move(value));
  // Inference will leave the node alone, and a replay has not inferred it so far.
  if (set.key == kShapeLocked) graph.SetShapeInfo(*node, {});
  return undo;
}

Change Apply(Graph& graph, const change::SetType& set) {
  Value& value = LiveValueAt(graph, set.value);
  change::SetType undo = {set.value, std::make_shared<TensorType>(value.type())};
  graph.SetType(value, *set.type);
  return undo;
}

Change Apply(Graph& graph, const change::SetName& set) {
  Value& value = LiveValueAt(graph, set.value);
  change::SetName undo = {set.value, value.name()};
  graph.SetName(value, set.name);
  return undo;
}

Change Apply(Graph& graph, const change::PushCheck& push) {
  if (push.check != nullptr) {
    graph.AddCheck(*push.check);
    return change::PushCheck{};
  }
  std::vector<Check> checks = graph.checks();
  if (checks.empty()) throw Error(Code::kInvalidGraph, "graph '{}' has no check", graph.name());
  change::PushCheck undo = {std::make_shared<Check>(std::move(checks.back()))};
  checks.pop_back();
  graph.SetChecks(std::move(checks));
  return undo;
}

}  // namespace

ValueId IdOf(const Value* value) {
  return value != nullptr ? ValueId{value->producer().id(), value->port()} : ValueId{};
}

GraphPath PathOf(const Graph& graph) {
  const Node* owner = graph.owner();
  if (owner == nullptr) return {};
  uint32_t index = 0;
  while (&owner->subgraph(index) != &graph) ++index;
  GraphPath path = PathOf(owner->graph());
  path.push_back({owner->id(), index});
  return path;
}

Graph& GraphAt(Graph& root, const GraphPath& path) {
  Graph* graph = &root;
  for (const SubgraphId step : path) {
    const Node& owner = NodeAt(*graph, step.owner);
    if (step.index >= owner.subgraph_count()) {
      throw Error(Code::kInvalidGraph, "{} has no subgraph {}", owner.Label(), step.index);
    }
    graph = &owner.subgraph(step.index);
  }
  return *graph;
}

Node& NodeAt(const Graph& graph, NodeId id) {
  Node* node = graph.Find(id);
  if (node == nullptr) {
    throw Error(Code::kInvalidGraph, "graph '{}' has no node {}", graph.name(), id);
  }
  return *node;
}

Value* ValueAt(const Graph& graph, ValueId id) {
  return id.node == kNoNode ? nullptr : NodeAt(graph, id.node).output(id.port);
}

bool IsAttached(const Graph& graph) {
  const Node* owner = graph.owner();
  return owner == nullptr || (!owner->removed() && IsAttached(owner->graph()));
}

Change ApplyChange(Graph& graph, const Change& change) {
  return std::visit([&](const auto& kind) { return Apply(graph, kind); }, change);
}

}  // namespace ge
