#include "compiler/onnx/import/site.h"

#include <algorithm>
#include <utility>

#include "compiler/ops/core/control_flow.h"

namespace ge::onnx {

Value* Site::Local(Value* value) const {
  if (value == nullptr || &value->producer().graph() == &graph) return value;
  if (const Tensor* constant = value->constant()) return graph.AddConst(*constant, value->name());
  return model.open_subgraphs().at(&graph)->InputFor(graph, value);
}

Values Site::AddAll(NodeSpec spec) const {
  if (spec.name.empty()) spec.name = name;
  while (!spec.inputs.empty() && spec.inputs.back() == nullptr) spec.inputs.pop_back();
  for (Value*& input : spec.inputs) input = Local(input);
  return graph.AddNode(std::move(spec)).outputs();
}

Value* Site::Add(std::string type, Values inputs, Attrs attrs) const {
  std::string node_name = name.empty() ? "" : rt2::Text("{}/{}", name, type);
  return AddAll({.type = std::move(type),
                 .inputs = std::move(inputs),
                 .attrs = std::move(attrs),
                 .name = std::move(node_name)})[0];
}

Value* Site::Int(int64_t value, DataType dtype) const {
  return graph.AddConst(Tensor::FromInts(dtype, {}, {&value, 1}));
}

Value* Site::SizeOf(Value* x, int64_t axis) const {
  return Add("GatherV2", {Add("Shape", {x}, {{"dtype", DataType::kInt64}}), Int(axis), Int(0)});
}

std::optional<int64_t> Site::KnownInt(Value* value) const {
  if (value->constant() == nullptr) model.TypeOf(*value);
  const std::optional<Expr> known = KnownScalar(value);
  return known ? known->constant() : std::nullopt;
}

void Site::RemoveFrom(NodeId first) const {
  for (NodeId id = graph.id_limit(); id-- > first;) {
    Node* node = graph.Find(id);
    if (node == nullptr || node->removed() || node->Is("Data")) continue;
    graph.RemoveNode(*node);
  }
}

bool DrawsFromSeed(const Graph& graph, NodeId first) {
  for (NodeId id = first; id < graph.id_limit(); ++id) {
    const Node* node = graph.Find(id);
    if (node == nullptr || node->removed()) continue;
    if (node->FindAttr("seed") != nullptr) return true;
    for (size_t index = 0; index < node->subgraph_count(); ++index) {
      if (DrawsFromSeed(node->subgraph(index), 0)) return true;
    }
  }
  return false;
}

Captures::Captures(Site outer, std::vector<Graph*> subgraphs)
    : outer_(std::move(outer)), subgraphs_(std::move(subgraphs)) {
  for (const Graph* subgraph : subgraphs_) outer_.model.open_subgraphs()[subgraph] = this;
}

Captures::~Captures() {
  for (const Graph* subgraph : subgraphs_) outer_.model.open_subgraphs().erase(subgraph);
}

Value* Captures::InputFor(const Graph& subgraph, Value* value) {
  value = outer_.Local(value);
  Values& inputs = inputs_[value];
  if (inputs.empty()) {
    values_.push_back(value);
    for (Graph* graph : subgraphs_) inputs.push_back(AddArgument(outer_.In(*graph), *value));
  }
  return inputs[std::ranges::find(subgraphs_, &subgraph) - subgraphs_.begin()];
}

Value* AddArgument(const Site& subgraph, const Value& outer) {
  Value* input = subgraph.graph.AddInput(outer.name(), {});
  subgraph.model.narrow_types().NoteArgument(*input, outer);
  return input;
}

}  // namespace ge::onnx
