#include "compiler/passes/editing/rewriter.h"

#include <algorithm>
#include <map>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ops/inference.h"
#include "compiler/passes/editing/node_order.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

// Far more than a pass needs, and reached within seconds by one that never ends.
size_t EditBudget(Graph& graph) {
  size_t budget = 500'000;
  for (const Graph* part : WithSubgraphs(graph)) budget += 200 * part->node_count();
  return budget;
}

// So that the journal does not depend on the order in which uses happen to be listed.
std::vector<Use> SortedUses(const Value& value) {
  std::vector<Use> uses(value.uses().begin(), value.uses().end());
  std::ranges::sort(uses, {}, [](const Use& use) { return std::pair(use.node->id(), use.port); });
  return uses;
}

bool IsNeeded(const Node& node) {
  if (node.Is("Data") || node.def().has_side_effects || !node.control_outputs().empty()) {
    return true;
  }
  // What a body does may be an effect; dead-code removal looks inside.
  if (node.subgraph_count() > 0) return true;
  return std::ranges::any_of(node.outputs(), [](const Value* v) { return !v->uses().empty(); });
}

bool AlikeToReaders(const Value* a, const Value* b) {
  return a != nullptr && b != nullptr && a->type() == b->type() && a->constant() == nullptr &&
         b->constant() == nullptr && a->elements() == b->elements();
}

// Whether the node's readers now see something else.
bool InferAgain(Node& node) {
  const auto results = [&] {
    std::vector<std::pair<TensorType, std::optional<Dims>>> all;
    for (const Value* output : node.outputs()) all.emplace_back(output->type(), output->elements());
    return all;
  };
  if (node.output_count() == 0 || node.output()->constant() != nullptr) return false;
  const auto before = results();
  try {
    InferNode(node);
  } catch (const Error& error) {
    if (error.code() == Code::kPluginFailed || error.code() == Code::kNoPython) throw;
    return false;
  }
  return results() != before;
}

}  // namespace

Rewriter::Rewriter(Graph& graph) : graph_(graph), max_edits_(EditBudget(graph)) {}
Rewriter::~Rewriter() = default;

void Rewriter::RequireOwn(const Graph& graph) const {
  const Graph* outer = &graph;
  while (outer != &graph_ && outer->owner() != nullptr) outer = &outer->owner()->graph();
  if (outer != &graph_) {
    throw Error(Code::kInvalidGraph, "graph '{}' is not the one that is being edited",
                graph.name());
  }
  if (!IsAttached(graph)) {
    throw Error(Code::kInvalidGraph, "graph '{}' belongs to a node that has been removed",
                graph.name());
  }
}

void Rewriter::RequireEditable(const Node& node) const {
  if (node.removed()) throw Error(Code::kInvalidGraph, "{} has been removed", node.Label());
  RequireOwn(node.graph());
}

void Rewriter::RequireEdge(const Node& from, const Graph& to) const {
  RequireEditable(from);
  if (&from.graph() == &to) return;
  throw Error(Code::kInvalidGraph, "{} is in graph '{}', so no node of graph '{}' can follow it",
              from.Label(), from.graph().name(), to.name());
}

NodeOrder& Rewriter::OrderOf(const Graph& graph) {
  std::unique_ptr<NodeOrder>& order = orders_[&graph];
  if (order == nullptr) order = std::make_unique<NodeOrder>(graph);
  return *order;
}

void Rewriter::Apply(Graph& graph, Change change) {
  if (journal_.size() >= max_edits_) {
    throw Error(Code::kLimitExceeded,
                "the rewrite seems endless, and was stopped after {} edits; check that it does not "
                "rewrite its own results",
                max_edits_);
  }
  Record(graph, std::move(change));
}

void Rewriter::Record(Graph& graph, Change change) {
  if (before_first_edit_) std::exchange(before_first_edit_, nullptr)(graph_);
  Change undo = ApplyChange(graph, change);
  GraphPath path = PathOf(graph);
  path.erase(path.begin(), path.begin() + std::ssize(PathOf(graph_)));
  NoteEffects(graph,
              journal_.emplace_back(Edit{std::move(path), std::move(change), std::move(undo)}));
}

void Rewriter::NoteEffects(const Graph& graph, const Edit& edit) {
  if (std::holds_alternative<change::AddNode>(edit.change)) {
    const Node& node = NodeAt(graph, graph.id_limit() - 1);
    for (const Value* input : node.inputs()) {
      if (input != nullptr) NoteEdge(input->producer(), node);
    }
  } else if (const auto* input = std::get_if<change::SetInput>(&edit.change)) {
    Node& node = NodeAt(graph, input->node);
    const Value* value = node.input(input->port);
    if (value != nullptr) NoteEdge(value->producer(), node);
    const Value* old = ValueAt(graph, std::get<change::SetInput>(edit.undo).value);
    if (!AlikeToReaders(old, value)) stale_.push_back(&node);
  } else if (const auto* edge = std::get_if<change::SetControlEdge>(&edit.change)) {
    if (edge->present) NoteEdge(NodeAt(graph, edge->before), NodeAt(graph, edge->after));
  } else if (const auto* attr = std::get_if<change::SetAttr>(&edit.change)) {
    if (attr->node == kNoNode) return;
    Node& node = NodeAt(graph, attr->node);
    stale_.push_back(&node);
    if (node.type() == "Const") MarkReadersStale(*node.output());
  } else if (const auto* type = std::get_if<change::SetType>(&edit.change)) {
    MarkReadersStale(*ValueAt(graph, type->value));
  }
}

void Rewriter::NoteEdge(const Node& from, const Node& to) {
  if (const auto order = orders_.find(&to.graph()); order != orders_.end()) {
    order->second->NoteEdge(from, to);
  }
}

void Rewriter::MarkReadersStale(const Value& value) {
  for (const Use& use : SortedUses(value)) stale_.push_back(use.node);
}

Node& Rewriter::AddNode(Graph& graph, NodeSpec spec) {
  RequireOwn(graph);
  auto recipe = std::make_shared<NodeRecipe>();
  recipe->def = spec.def != nullptr ? std::move(spec.def) : OperatorFactory::Get(spec.type);
  recipe->name = std::move(spec.name);
  recipe->attrs = std::move(spec.attrs);
  recipe->output_count = spec.output_count.value_or(recipe->def->outputs.size());
  recipe->subgraphs = std::move(spec.subgraphs);
  recipe->inputs.reserve(spec.inputs.size());
  for (const Value* input : spec.inputs) {
    if (input != nullptr) RequireEdge(input->producer(), graph);
    recipe->inputs.push_back(IdOf(input));
  }
  if (!spec.inputs.empty()) RefreshTypes();
  Apply(graph, change::AddNode{std::move(recipe)});
  Node& node = NodeAt(graph, graph.id_limit() - 1);
  if (!node.Is("Const")) TryInferNode(node, OnError::kSkip);
  return node;
}

Value* Rewriter::AddOp(Graph& graph, std::string type, std::vector<Value*> inputs, Attrs attrs) {
  return AddNode(graph,
                 {.type = std::move(type), .inputs = std::move(inputs), .attrs = std::move(attrs)})
      .output();
}

Value* Rewriter::AddConst(Graph& graph, Tensor value, std::string name) {
  return AddNode(graph,
                 {.type = "Const", .attrs = {{"value", std::move(value)}}, .name = std::move(name)})
      .output();
}

void Rewriter::SetInput(Node& node, size_t port, Value* value) {
  RequireEditable(node);
  if (value != nullptr) RequireEdge(value->producer(), node.graph());
  if (node.input(port) == value) return;
  const auto narrow_port = static_cast<uint32_t>(std::min<size_t>(port, kNoNode - 1));
  const uint32_t count = std::max(static_cast<uint32_t>(node.inputs().size()), narrow_port + 1);
  Apply(node.graph(), change::SetInput{node.id(), narrow_port, IdOf(value), count});
}

void Rewriter::ReplaceUses(Value& from, Value& to) {
  RequireEdge(to.producer(), from.producer().graph());
  for (const Use& use : SortedUses(from)) SetInput(*use.node, use.port, &to);
}

void Rewriter::AddControlEdge(Node& before, Node& after) {
  RequireEdge(before, after.graph());
  Apply(after.graph(), change::SetControlEdge{before.id(), after.id(), true});
}

void Rewriter::RemoveControlEdge(Node& before, Node& after) {
  RequireEdge(before, after.graph());
  Apply(after.graph(), change::SetControlEdge{before.id(), after.id(), false});
}

void Rewriter::SetAttr(Node& node, std::string_view key, std::optional<Attr> value) {
  RequireEditable(node);
  if (key == kShapeLocked) {
    // The types that it locks were inferred, so the journal does not have them yet.
    for (Value* output : node.outputs()) SetType(*output, output->type());
  }
  Apply(node.graph(), change::SetAttr{node.id(), std::string(key),
                                      value ? std::make_shared<Attr>(*std::move(value)) : nullptr});
}

void Rewriter::SetAttr(Graph& graph, std::string_view key, std::optional<Attr> value) {
  RequireOwn(graph);
  Apply(graph, change::SetAttr{kNoNode, std::string(key),
                               value ? std::make_shared<Attr>(*std::move(value)) : nullptr});
}

void Rewriter::SetType(Value& value, TensorType type) {
  RequireEditable(value.producer());
  Apply(value.producer().graph(),
        change::SetType{IdOf(&value), std::make_shared<TensorType>(std::move(type))});
}

void Rewriter::SetName(Value& value, std::string name) {
  RequireEditable(value.producer());
  Apply(value.producer().graph(), change::SetName{IdOf(&value), std::move(name)});
}

void Rewriter::AddCheck(Graph& graph, Check check) {
  RequireOwn(graph);
  Apply(graph, change::PushCheck{std::make_shared<Check>(std::move(check))});
}

void Rewriter::RemoveNode(Node& node) {
  RequireEditable(node);
  for (size_t port = 0; port < node.inputs().size(); ++port) SetInput(node, port, nullptr);
  for (size_t port = 0; port < node.output_count(); ++port) {
    for (const Use& use : SortedUses(*node.output(port))) SetInput(*use.node, use.port, nullptr);
  }
  while (!node.control_inputs().empty()) RemoveControlEdge(*node.control_inputs().back(), node);
  while (!node.control_outputs().empty()) RemoveControlEdge(node, *node.control_outputs().back());
  Apply(node.graph(), change::SetPresence{node.id(), false});
}

void Rewriter::RemoveIfUnused(Node& node) {
  std::vector<Node*> pending = {&node};
  while (!pending.empty()) {
    Node& next = *pending.back();
    pending.pop_back();
    if (next.removed() || IsNeeded(next)) continue;
    for (const Value* input : next.inputs()) {
      if (input != nullptr) pending.push_back(&input->producer());
    }
    RemoveNode(next);
  }
}

void Rewriter::RefreshTypes() {
  if (stale_.empty()) return;
  constexpr int kMaxVisits = 4;  // On a cycle, types need never settle.
  std::multimap<std::pair<uint32_t, NodeId>, Node*> queue;
  std::unordered_map<const Node*, int> visits;
  while (!stale_.empty() || !queue.empty()) {
    for (Node* node : std::exchange(stale_, {})) {
      if (node->removed()) continue;
      const std::pair key(OrderOf(node->graph()).rank(*node), node->id());
      const auto same = queue.find(key);
      if (same == queue.end() || same->second != node) queue.emplace(key, node);
    }
    if (queue.empty()) return;
    Node& node = *queue.extract(queue.begin()).mapped();
    if (++visits[&node] > kMaxVisits || !InferAgain(node)) continue;
    for (const Value* output : node.outputs()) MarkReadersStale(*output);
  }
}

void Rewriter::RollBack(size_t journal_size) {
  for (size_t i = journal_.size(); i-- > journal_size;) {
    Graph& graph = GraphAt(graph_, journal_[i].graph);
    if (std::holds_alternative<change::AddNode>(journal_[i].change)) {
      // Cut one by one, the node's inputs come back if this rollback is itself rolled back.
      const Node& node = NodeAt(graph, std::get<change::SetPresence>(journal_[i].undo).node);
      const auto count = static_cast<uint32_t>(node.inputs().size());
      for (uint32_t port = 0; port < count; ++port) {
        Record(graph, change::SetInput{node.id(), port, {}, count});
      }
    }
    Record(graph, journal_[i].undo);
  }
}

void Rewriter::Replay(const GraphPath& graph, Change change) {
  Record(GraphAt(graph_, graph), std::move(change));
}

}  // namespace ge
