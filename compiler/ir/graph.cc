#include "compiler/ir/graph.h"

#include <algorithm>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/ir/prefetch.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

constexpr size_t kMaxOutputs = size_t{1} << 20U;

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

}  // namespace

Graph::Graph(std::string name) : name_(std::move(name)) {}

Graph::~Graph() {
  VisitEach(Nodes(), [this](const Node& node) { nodes_[node.id()].reset(); });
}

std::unique_ptr<Graph> Graph::Clone() const {
  auto copy = std::make_unique<Graph>(name_);
  copy->symbol_scope_ = symbol_scope_;
  copy->attrs_ = attrs_;
  copy->checks_ = checks_;
  const std::vector<Node*> nodes = Nodes();
  for (const Node* node : nodes) {
    copy->SkipIdsBelow(node->id());
    Node& clone = copy->AddNode(CopyOf(*node));
    copy->SetShapeInfo(clone, node->shape_info());
    clone.constant_number_ = node->constant_number_;
    for (const Value* value : node->outputs()) {
      copy->SetName(*clone.output(value->port()), value->name_);
      copy->SetType(*clone.output(value->port()), value->type_,
                    value->elements_ != nullptr ? std::optional(*value->elements_) : std::nullopt);
    }
  }
  copy->SkipIdsBelow(id_limit());
  for (const Node* node : nodes) {
    Node& clone = *copy->nodes_[node->id()];
    for (size_t port = 0; port < node->inputs_.size(); ++port) {
      const Value* input = node->inputs_[port];
      copy->SetInput(
          clone, port,
          input != nullptr ? copy->nodes_[input->producer().id()]->output(input->port()) : nullptr);
    }
    for (const Node* before : node->control_inputs()) {
      copy->AddControlEdge(*copy->nodes_[before->id()], clone);
    }
  }
  return copy;
}

std::vector<Node*> Graph::Nodes() const {
  std::vector<Node*> live;
  live.reserve(node_count_);
  for (NodeId id = 0; id < id_limit(); ++id) {
    if (index_[id].def != nullptr) live.push_back(nodes_[id].get());
  }
  return live;
}

std::vector<Node*> Graph::Nodes(std::string_view type) const {
  std::vector<Node*> found;
  for (NodeId id = 0; id < id_limit(); ++id) {
    if (index_[id].def != nullptr && index_[id].def->name == type)
      found.push_back(nodes_[id].get());
  }
  return found;
}

std::vector<Node*> Graph::NodesWithSubgraphs() const {
  std::vector<Node*> found;
  for (const NodeId id : owners_) {
    if (index_[id].def != nullptr) found.push_back(nodes_[id].get());
  }
  return found;
}

std::vector<Node*> Graph::InputNodes() const {
  std::vector<Node*> inputs;
  // They nearly always come first.
  for (NodeId id = 0; inputs.size() < input_count_; ++id) {
    if (index_[id].def != nullptr && index_[id].def->name == "Data")
      inputs.push_back(nodes_[id].get());
  }
  std::ranges::stable_sort(inputs, {},
                           [](const Node* node) { return node->attr<int64_t>("index"); });
  return inputs;
}

size_t Graph::CountEdges(const Node& node) {
  return node.inputs().size() + node.control_inputs().size();
}

NodeId Graph::FollowEdge(const Node& node, size_t edge) {
  if (edge >= node.inputs().size()) return node.control_inputs()[edge - node.inputs().size()]->id();
  return node.input(edge) != nullptr ? node.input(edge)->producer().id() : kNoNode;
}

std::span<Value* const> Graph::outputs() const {
  return net_output_ != nullptr ? net_output_->inputs() : std::span<Value* const>();
}

const std::vector<std::string>& Graph::output_names() const {
  static const std::vector<std::string> kNone;
  return net_output_ != nullptr ? net_output_->attr<std::vector<std::string>>("names") : kNone;
}

void Graph::AddToIndex(Node& node) {
  node.removed_ = false;
  index_[node.id()].def = &node.def();
  ++node_count_;
  if (node.Is("Data")) ++input_count_;
  if (node.Is("NetOutput")) net_output_ = &node;
}

void Graph::AddOutputs(Node& node, size_t count) {
  if (count > kMaxOutputs) {
    throw Error(Code::kLimitExceeded, "{} has {} outputs; the limit is {}", node.Label(), count,
                kMaxOutputs);
  }
  for (uint32_t port = 0; port < count; ++port) {
    Value& value = port == 0
                       ? node.first_output_
                       : *node.MakeExtras().later_outputs.emplace_back(std::make_unique<Value>());
    value.producer_ = &node;
    value.port_ = port;
    node.outputs_.push_back(&value);
  }
}

void Graph::NoteValueAttr(Node& node) {
  if (!node.Is("Const")) return;
  const auto* tensor = std::get_if<Tensor>(node.FindAttr("value"));
  for (Value* output : node.outputs()) {
    output->constant_ = tensor;
    MarkReadersChanged(*output);
  }
  if (tensor == nullptr || node.output_count() != 1) return;
  SetType(*node.output(),
          {tensor->dtype(), ToDims(tensor->shape()), tensor->format(), tensor->format()});
}

void Graph::MarkReadersChanged(const Value& value) {
  for (const Use& use : value.uses()) MarkChanged(*use.node);
}

Node& Graph::AddNode(NodeSpec spec) {
  std::unique_ptr<Node> created(new Node);
  Node& node = *created;
  node.def_ = spec.def != nullptr ? std::move(spec.def) : OperatorFactory::Get(spec.type);
  node.type_ = &node.def_->name;
  node.id_ = id_limit();
  node.graph_ = this;
  node.name_ = std::move(spec.name);
  if (node.name_.empty())
    node.name_.append(node.type()).append(1, '_').append(std::to_string(node.id_));
  node.attrs_ = std::move(spec.attrs);
  for (const AttrDef& def : node.def().attrs) {
    if (const auto given = node.attrs_.find(def.name); given != node.attrs_.end()) {
      CoerceInPlace(given->second, def);
    } else if (def.default_value) {
      node.attrs_.emplace(def.name, *def.default_value);
    }
  }
  AddOutputs(node, spec.output_count.value_or(node.def().outputs.size()));
  for (const Value* input : spec.inputs) RequireOwn(input, node);
  if (!spec.subgraphs.empty()) {
    for (const auto& subgraph : spec.subgraphs) subgraph->owner_ = &node;
    node.MakeExtras().subgraphs = std::move(spec.subgraphs);
    owners_.push_back(node.id_);
  }
  nodes_.push_back(std::move(created));
  index_.emplace_back();
  AddToIndex(node);
  for (size_t port = 0; port < spec.inputs.size(); ++port) SetInput(node, port, spec.inputs[port]);
  NoteValueAttr(node);
  return node;
}

void Graph::SkipIdsBelow(NodeId id) {
  nodes_.resize(std::max(id, id_limit()));
  index_.resize(nodes_.size());
}

Value* Graph::AddInput(std::string name, TensorType type) {
  const auto index = static_cast<int64_t>(input_count_);
  Value* value = AddNode({.type = "Data", .attrs = {{"index", index}}, .name = name}).output();
  SetName(*value, std::move(name));
  SetType(*value, std::move(type));
  return value;
}

Value* Graph::AddConst(Tensor value, std::string name) {
  NodeSpec spec = {.type = "Const", .name = name};
  spec.attrs.emplace("value", std::move(value));
  Value* result = AddNode(std::move(spec)).output();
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
  while (port >= node.inputs_.size()) {
    node.inputs_.push_back(nullptr);
    node.use_slots_.push_back(0);
  }
  IndexEntry& entry = index_[node.id()];
  entry.inferred = false;
  if (port < entry.producers.size()) {
    entry.producers[port] = value != nullptr ? value->producer().id() : kNoNode;
  } else {
    entry.whole = false;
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
    MarkChanged(node);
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
  MarkChanged(node);
  if (key == "value") NoteValueAttr(node);
}

void Graph::SetAttr(std::string_view key, std::optional<Attr> value) {
  Assign(attrs_, key, std::move(value));
}

void Graph::AddControlEdge(Node& before, Node& after) {
  if (std::ranges::count(after.control_inputs(), &before) > 0) return;
  after.MakeExtras().control_inputs.push_back(&before);
  before.MakeExtras().control_outputs.push_back(&after);
  index_[after.id()].whole = false;
}

void Graph::RemoveControlEdge(Node& before, Node& after) {
  std::erase(after.MakeExtras().control_inputs, &before);
  std::erase(before.MakeExtras().control_outputs, &after);
}

void Graph::SetName(Value& value, std::string name) { value.name_ = std::move(name); }

void Graph::SetType(Value& value, TensorType type, std::optional<Dims> elements) {
  MarkChanged(value.producer());
  const bool same_elements = value.elements_ != nullptr ? elements == *value.elements_ : !elements;
  if (same_elements && value.type_ == type) return;
  value.type_ = std::move(type);
  value.elements_ = elements ? std::make_unique<Dims>(*std::move(elements)) : nullptr;
  MarkReadersChanged(value);
}

void Graph::SetShapeInfo(Node& node, ShapeInfo shape_info) {
  MarkChanged(node);
  const bool none =
      shape_info.checks.empty() && shape_info.reads.empty() && shape_info.result_sizes.empty();
  if (!none || node.extras_ != nullptr) node.MakeExtras().shape_info = std::move(shape_info);
}

void Graph::SetSymbolScope(std::string scope) {
  symbol_scope_ = std::move(scope);
  for (IndexEntry& entry : index_) entry.inferred = false;
}

void Graph::RemoveNode(Node& node) {
  if (node.removed_) return;
  for (size_t port = 0; port < node.inputs_.size(); ++port) SetInput(node, port, nullptr);
  for (const Value* value : node.outputs()) {
    while (!value->uses_.empty())
      SetInput(*value->uses_.back().node, value->uses_.back().port, nullptr);
  }
  while (!node.control_inputs().empty()) RemoveControlEdge(*node.control_inputs().back(), node);
  while (!node.control_outputs().empty()) RemoveControlEdge(node, *node.control_outputs().back());
  node.removed_ = true;
  index_[node.id()] = {.whole = index_[node.id()].whole};
  --node_count_;
  if (node.Is("Data")) --input_count_;
  if (net_output_ == &node) net_output_ = nullptr;
}

void Graph::RestoreNode(Node& node) {
  if (node.removed_) AddToIndex(node);
}

void Graph::FreeNode(Node& removed) { nodes_[removed.id()].reset(); }

void Graph::FreeRemovedNodes() {
  std::vector<Node*> removed;
  for (NodeId id = 0; id < id_limit(); ++id) {
    if (index_[id].def == nullptr && nodes_[id] != nullptr) removed.push_back(nodes_[id].get());
  }
  VisitEach(removed, [this](Node& node) { FreeNode(node); });
  for (const Node* node : NodesWithSubgraphs()) {
    for (const auto& subgraph : node->extras().subgraphs) subgraph->FreeRemovedNodes();
  }
}

std::string Graph::SymbolScope() const {
  if (owner_ == nullptr) return symbol_scope_;
  const auto& siblings = owner_->extras().subgraphs;
  const auto place = std::ranges::find(siblings, this, &std::unique_ptr<Graph>::get);
  return rt2::Text("{}n{}g{}_", owner_->graph().SymbolScope(), owner_->id(),
                   place - siblings.begin());
}

std::vector<Graph*> WithSubgraphs(Graph& graph) {
  std::vector<Graph*> graphs = {&graph};
  for (size_t next = 0; next < graphs.size(); ++next) {
    for (const Node* node : graphs[next]->NodesWithSubgraphs()) {
      for (size_t i = 0; i < node->subgraph_count(); ++i) graphs.push_back(&node->subgraph(i));
    }
  }
  return graphs;
}

}  // namespace ge
