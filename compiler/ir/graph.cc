#include "compiler/ir/graph.h"

#include <algorithm>
#include <utility>

#include "compiler/ops/op_def.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

constexpr size_t kMostOutputs = size_t{1} << 20U;

void Assign(Attrs& attrs, std::string_view key, std::optional<Attr> value) {
  if (value) {
    attrs.insert_or_assign(std::string(key), *std::move(value));
  } else if (const auto found = attrs.find(key); found != attrs.end()) {
    attrs.erase(found);
  }
}

// A value that cannot be coerced stays as it is, for Verify to name.
void CoerceInPlace(Attr& attr, const AttrDef& def) {
  if (TypeOf(attr) == def.type) return;
  if (std::optional<Attr> coerced = Coerce(attr, def.type)) attr = *std::move(coerced);
}

void TypeConstant(Graph& graph, const Node& node) {
  if (node.output_count() != 1) return;
  if (const Tensor* tensor = node.output()->constant()) {
    graph.SetType(*node.output(),
                  {tensor->dtype(), ToDims(tensor->shape()), tensor->format(), tensor->format()});
  }
}

}  // namespace

Graph::Graph(std::string name) : name_(std::move(name)) {}
Graph::~Graph() = default;

std::unique_ptr<Graph> Graph::Clone() const {
  auto copy = std::make_unique<Graph>(name_);
  copy->symbol_scope_ = symbol_scope_;
  copy->attrs_ = attrs_;
  copy->checks_ = checks_;
  const std::vector<Node*> nodes = Nodes();
  for (const Node* node : nodes) {
    copy->nodes_.resize(node->id());
    Node& twin = copy->AddNode(CopyOf(*node));
    twin.facts_ = node->facts_;
    for (const Value& value : node->outputs_) {
      copy->SetName(*twin.output(value.port()), value.name_);
      copy->SetType(*twin.output(value.port()), value.type_, value.elements_);
    }
  }
  copy->nodes_.resize(nodes_.size());
  for (const Node* node : nodes) {
    Node& twin = *copy->nodes_[node->id()];
    for (size_t port = 0; port < node->inputs_.size(); ++port) {
      const Value* input = node->inputs_[port];
      copy->SetInput(
          twin, port,
          input != nullptr ? copy->nodes_[input->producer().id()]->output(input->port()) : nullptr);
    }
    for (const Node* before : node->control_inputs_) {
      copy->AddControlEdge(*copy->nodes_[before->id()], twin);
    }
  }
  return copy;
}

std::vector<Node*> Graph::Nodes() const {
  std::vector<Node*> live;
  live.reserve(node_count_);
  for (const auto& node : nodes_) {
    if (node != nullptr && !node->removed_) live.push_back(node.get());
  }
  return live;
}

std::vector<Node*> Graph::InputNodes() const {
  std::vector<Node*> inputs;
  // They nearly always come first.
  for (auto node = nodes_.begin(); inputs.size() < input_count_; ++node) {
    if (*node != nullptr && !(*node)->removed_ && (*node)->type() == "Data")
      inputs.push_back(node->get());
  }
  std::ranges::stable_sort(inputs, {},
                           [](const Node* node) { return node->attr<int64_t>("index"); });
  return inputs;
}

Node* Graph::Find(NodeId id) const { return id < nodes_.size() ? nodes_[id].get() : nullptr; }

std::span<Value* const> Graph::outputs() const {
  return net_output_ != nullptr ? net_output_->inputs() : std::span<Value* const>();
}

const std::vector<std::string>& Graph::output_names() const {
  static const std::vector<std::string> kNone;
  return net_output_ != nullptr ? net_output_->attr<std::vector<std::string>>("names") : kNone;
}

void Graph::Enlist(Node& node) {
  node.removed_ = false;
  ++node_count_;
  if (node.type() == "Data") ++input_count_;
  if (node.type() == "NetOutput") net_output_ = &node;
}

Node& Graph::AddNode(NodeSpec spec) {
  std::unique_ptr<Node> created(new Node);
  Node& node = *created;
  node.def_ = spec.def != nullptr ? std::move(spec.def) : OperatorFactory::Get(spec.type);
  node.id_ = id_limit();
  node.graph_ = this;
  node.name_ =
      spec.name.empty() ? node.type() + "_" + std::to_string(node.id_) : std::move(spec.name);
  node.attrs_ = std::move(spec.attrs);
  for (const AttrDef& def : node.def().attrs) {
    if (const auto given = node.attrs_.find(def.name); given != node.attrs_.end()) {
      CoerceInPlace(given->second, def);
    } else if (def.default_value) {
      node.attrs_.emplace(def.name, *def.default_value);
    }
  }
  const size_t output_count = spec.output_count.value_or(node.def().outputs.size());
  if (output_count > kMostOutputs) {
    throw Error(Code::kLimitExceeded, "{} has {} outputs; the limit is {}", node.Label(),
                output_count, kMostOutputs);
  }
  node.outputs_.resize(output_count);
  for (uint32_t port = 0; port < output_count; ++port) {
    node.outputs_[port].producer_ = &node;
    node.outputs_[port].port_ = port;
  }
  node.subgraphs_ = std::move(spec.subgraphs);
  for (const auto& subgraph : node.subgraphs_) subgraph->owner_ = &node;
  for (const Value* input : spec.inputs) RequireOwn(input, node);

  node.inputs_.resize(spec.inputs.size());
  node.use_slots_.resize(spec.inputs.size());

  nodes_.push_back(std::move(created));
  Enlist(node);
  for (size_t port = 0; port < spec.inputs.size(); ++port) SetInput(node, port, spec.inputs[port]);
  TypeConstant(*this, node);
  return node;
}

void Graph::SkipIdsBelow(NodeId id) { nodes_.resize(std::max(id, id_limit())); }

Value* Graph::AddInput(std::string name, TensorType type) {
  const auto index = static_cast<int64_t>(input_count_);
  Value* value = AddNode({.type = "Data", .attrs = {{"index", index}}, .name = name}).output();
  SetName(*value, std::move(name));
  SetType(*value, std::move(type));
  return value;
}

Value* Graph::AddConst(Tensor value, std::string name) {
  Value* result =
      AddNode({.type = "Const", .attrs = {{"value", std::move(value)}}, .name = name}).output();
  SetName(*result, std::move(name));
  return result;
}

void Graph::SetOutputs(std::vector<Value*> values, std::vector<std::string> names) {
  for (size_t i = names.size(); i < values.size(); ++i) {
    const bool named = values[i] != nullptr && !values[i]->name().empty();
    names.push_back(named ? values[i]->name() : rt2::Text("output_{}", i));
  }
  if (net_output_ != nullptr) RemoveNode(*net_output_);
  AddNode({.type = "NetOutput",
           .inputs = std::move(values),
           .attrs = {{"names", std::move(names)}},
           .name = "Node_Output"});
}

void Graph::RequireOwn(const Value* value, const Node& reader) const {
  if (value == nullptr) return;
  const Node& producer = value->producer();
  if (producer.graph_ != this || producer.removed_) {
    throw Error(Code::kInvalidGraph, "{} cannot read from {}, which {}", reader.Label(),
                producer.Label(), producer.removed_ ? "has been removed" : "is in another graph");
  }
}

void Graph::SetInput(Node& node, size_t port, Value* value) {
  RequireOwn(value, node);
  if (port >= node.inputs_.size()) {
    node.inputs_.resize(port + 1);
    node.use_slots_.resize(port + 1);
  }
  if (Value* old = std::exchange(node.inputs_[port], value)) {
    const Use last = old->uses_.back();
    last.node->use_slots_[last.port] = node.use_slots_[port];
    old->uses_[node.use_slots_[port]] = last;
    old->uses_.pop_back();
  }
  if (value != nullptr) {
    node.use_slots_[port] = static_cast<uint32_t>(value->uses_.size());
    value->uses_.push_back({&node, static_cast<uint32_t>(port)});
  }
}

void Graph::DropOpenInputs(Node& node, size_t count) {
  while (node.inputs_.size() > count && node.inputs_.back() == nullptr) {
    node.inputs_.pop_back();
    node.use_slots_.pop_back();
  }
}

void Graph::ReplaceUses(Value& from, Value& to) {
  if (&from == &to) return;
  while (!from.uses_.empty()) SetInput(*from.uses_.back().node, from.uses_.back().port, &to);
}

void Graph::SetAttr(Node& node, std::string_view key, std::optional<Attr> value) {
  const AttrDef* def = node.def().FindAttr(key);
  if (value && def != nullptr) CoerceInPlace(*value, *def);
  Assign(node.attrs_, key, std::move(value));
  if (key == "value") TypeConstant(*this, node);
}

void Graph::SetAttr(std::string_view key, std::optional<Attr> value) {
  Assign(attrs_, key, std::move(value));
}

void Graph::AddControlEdge(Node& before, Node& after) {
  if (std::ranges::count(after.control_inputs_, &before) > 0) return;
  after.control_inputs_.push_back(&before);
  before.control_outputs_.push_back(&after);
}

void Graph::RemoveControlEdge(Node& before, Node& after) {
  std::erase(after.control_inputs_, &before);
  std::erase(before.control_outputs_, &after);
}

void Graph::SetName(Value& value, std::string name) { value.name_ = std::move(name); }

void Graph::SetType(Value& value, TensorType type, std::optional<Dims> elements) {
  value.type_ = std::move(type);
  value.elements_ = std::move(elements);
}

void Graph::SetFacts(Node& node, NodeFacts facts) { node.facts_ = std::move(facts); }

std::unique_ptr<Graph> Graph::ReplaceSubgraph(Node& node, size_t index,
                                              std::unique_ptr<Graph> subgraph) {
  subgraph->owner_ = &node;
  std::swap(node.subgraphs_.at(index), subgraph);
  subgraph->owner_ = nullptr;
  return subgraph;
}

void Graph::RemoveNode(Node& node) {
  if (node.removed_) return;
  for (size_t port = 0; port < node.inputs_.size(); ++port) SetInput(node, port, nullptr);
  for (const Value& value : node.outputs_) {
    while (!value.uses_.empty())
      SetInput(*value.uses_.back().node, value.uses_.back().port, nullptr);
  }
  while (!node.control_inputs_.empty()) RemoveControlEdge(*node.control_inputs_.back(), node);
  while (!node.control_outputs_.empty()) RemoveControlEdge(node, *node.control_outputs_.back());
  node.removed_ = true;
  --node_count_;
  if (node.type() == "Data") --input_count_;
  if (net_output_ == &node) net_output_ = nullptr;
}

void Graph::RestoreNode(Node& node) {
  if (node.removed_) Enlist(node);
}

void Graph::FreeRemovedNodes() {
  for (auto& node : nodes_) {
    if (node != nullptr && node->removed_) node.reset();
    if (node == nullptr) continue;
    for (const auto& subgraph : node->subgraphs_) subgraph->FreeRemovedNodes();
  }
}

std::string Graph::SymbolScope() const {
  if (owner_ == nullptr) return symbol_scope_;
  const auto& siblings = owner_->subgraphs_;
  const auto place = std::ranges::find(siblings, this, &std::unique_ptr<Graph>::get);
  return rt2::Text("{}n{}g{}_", owner_->graph().SymbolScope(), owner_->id(),
                   place - siblings.begin());
}

std::vector<Graph*> WithSubgraphs(Graph& graph) {
  std::vector<Graph*> graphs = {&graph};
  for (size_t next = 0; next < graphs.size(); ++next) {
    for (const Node* node : graphs[next]->Nodes()) {
      for (size_t i = 0; i < node->subgraph_count(); ++i) graphs.push_back(&node->subgraph(i));
    }
  }
  return graphs;
}

}  // namespace ge
