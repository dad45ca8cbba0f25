#include "compiler/onnx/import/scope.h"

#include <utility>

#include "compiler/onnx/import/node_import.h"
#include "compiler/onnx/import/rule.h"
#include "compiler/onnx/import/schedule.h"
#include "compiler/ops/inference.h"
#include "runtime_rt2/base/error.h"

namespace ge::onnx {

using rt2::Code;
using rt2::Error;

ModelContext::ModelContext(const ModelProto& model, TensorLoader& loader,
                           NodeImporter* custom_nodes)
    : loader_(loader), custom_nodes_(custom_nodes) {
  for (const FunctionProto& function : model.functions) {
    functions_[{function.domain, function.name, function.overload}] = &function;
  }
}

bool ModelContext::IsCustom(const NodeProto& node, const Opsets& opsets) const {
  if (custom_nodes_ == nullptr) return false;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.graph) return false;
  }
  return custom_nodes_->Claims(std::string(node.domain), OpsetOf(node, opsets),
                               std::string(node.type));
}

const FunctionProto* ModelContext::FindFunction(const NodeProto& node) const {
  const auto found = functions_.find({node.domain, node.type, node.overload});
  return found == functions_.end() ? nullptr : found->second;
}

std::vector<const NodeProto*> ModelContext::NeededNodes(std::span<const NodeProto> nodes,
                                                        const Names& outputs,
                                                        const Opsets& opsets) const {
  return Schedule(nodes, outputs, [&](const NodeProto& node) { return IsCustom(node, opsets); });
}

const TensorType& ModelContext::TypeOf(Value& value) {
  const Graph& graph = value.producer().graph();
  NodeId& next = inferred_until_[&graph];
  for (; !value.type().known() && next <= value.producer().id(); ++next) {
    Node* node = graph.Find(next);
    if (node != nullptr && !node->removed()) TryInferNode(*node, OnError::kSkip);
  }
  return value.type();
}

void ModelContext::Discard(std::unique_ptr<Graph> subgraph) {
  // Each loop may double the work on those inside it.
  constexpr size_t kMostNodes = 1'000'000;
  for (const Graph* graph : WithSubgraphs(*subgraph)) discarded_nodes_ += graph->id_limit();
  discarded_.push_back(std::move(subgraph));
  if (discarded_nodes_ <= kMostNodes) return;
  throw Error(Code::kLimitExceeded,
              "too many nested loops change the lengths of their sequences; start those sequences "
              "with SequenceEmpty, or nest fewer loops");
}

Value* ModelContext::FindWeight(const Graph& graph, const void* proto) const {
  const auto found = weights_.find({&graph, proto});
  return found == weights_.end() || found->second->producer().removed() ? nullptr : found->second;
}

void ModelContext::NoteWeight(const void* proto, Value* value) {
  constexpr int64_t kMostCopiedElements = 1024;
  if (value->constant() != nullptr && value->constant()->count() > kMostCopiedElements)
    weights_[{&value->producer().graph(), proto}] = value;
}

int64_t OpsetOf(const NodeProto& node, const Opsets& opsets) {
  const auto found = opsets.find(node.domain);
  return found == opsets.end() ? 0 : found->second;
}

Opsets OpsetsIn(const FunctionProto& function, const Opsets& of_caller) {
  Opsets opsets = function.opsets;
  opsets.insert(of_caller.begin(), of_caller.end());
  return opsets;
}

Scope::Entry& Scope::EntryFor(std::string_view name) {
  Entry*& entry = by_name_[name];
  if (entry == nullptr) entry = &entries_.emplace_back();
  return *entry;
}

void Scope::AddInitializers(const GraphProto& graph) {
  by_name_.reserve(by_name_.size() + graph.initializers.size() + graph.nodes.size());
  for (const TensorProto& tensor : graph.initializers) EntryFor(tensor.name) = {{}, &tensor};
}

const Binding& Scope::Find(std::string_view name, const NodeProto* reader) {
  if (name.empty()) return EntryFor(name).binding;
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) {
    throw Error(Code::kCorruptModel, "{} reads '{}', which no input, initializer or node defines",
                reader == nullptr ? "an output of the graph" : Label(*reader), name);
  }
  Entry& entry = *found->second;
  if (const TensorProto* tensor = entry.unread_initializer) {
    Value* value = model_.FindWeight(graph_, tensor);
    if (value == nullptr)
      value = graph_.AddConst(model_.loader().Load(*tensor), frame_.prefix + std::string(name));
    model_.NoteWeight(tensor, value);
    entry = {{value}};
  }
  return entry.binding;
}

void Scope::ImportNodes(const std::vector<const NodeProto*>& nodes) {
  for (const NodeProto* node : nodes) {
    const NodeId first_new = graph_.id_limit();
    std::vector<Binding> results = ImportNode(*node);
    for (size_t port = 0; port < node->outputs.size(); ++port) {
      const std::string_view name = node->outputs[port];
      if (name.empty()) continue;
      if (port >= results.size()) {
        throw Error(Code::kUnsupported, "{}: its output {} ('{}') is not supported", Label(*node),
                    port, name);
      }
      Value* value = results[port].tensor;
      if (value != nullptr && value->producer().id() >= first_new) {
        graph_.SetName(*value, frame_.prefix + std::string(name));
      }
      Bind(name, std::move(results[port]));
    }
  }
}

Values Scope::Outputs(const Names& names) {
  Values values;
  for (const std::string_view name : names) {
    values.push_back(Find(name, nullptr).tensor);
    if (values.back() == nullptr) {
      throw Error(Code::kUnsupported,
                  "output '{}' is a sequence or an optional, and a model can only return tensors; "
                  "return its elements, or join them with ConcatFromSequence",
                  name);
    }
  }
  return values;
}

std::string Scope::NameOf(const NodeProto& node) const {
  return node.name.empty() ? "" : frame_.prefix + std::string(node.name);
}

Attributes Scope::AttributesOf(const NodeProto& node) const {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.reference.empty()) {
      attributes[attribute.name] = &attribute;
    } else if (frame_.arguments.contains(attribute.reference)) {
      attributes[attribute.name] = frame_.arguments.at(attribute.reference);
    }
  }
  return attributes;
}

std::vector<Binding> Scope::ImportNode(const NodeProto& node) {
  if (model_.IsCustom(node, frame_.opsets)) return ImportCustom(node);
  if (const FunctionProto* function = model_.FindFunction(node)) return Inline(node, *function);
  // A function's Constant may take its value from the call.
  const bool is_fixed = node.type == "Constant" && node.attributes.size() == 1 &&
                        node.attributes[0].reference.empty();
  if (Value* weight = is_fixed ? model_.FindWeight(graph_, &node) : nullptr) return {{weight}};
  Bindings results = NodeImport(*this, node).Apply(*FindImport(node.domain, node.type));
  if (is_fixed) model_.NoteWeight(&node, results.at(0).tensor);
  return results;
}

std::vector<Binding> Scope::ImportCustom(const NodeProto& node) {
  NodeImport import(*this, node);
  ForeignNode foreign = {.domain = std::string(node.domain),
                         .opset = import.opset(),
                         .type = std::string(node.type),
                         .name = NameOf(node),
                         .inputs = import.inputs(),
                         .input_names = {node.inputs.begin(), node.inputs.end()},
                         .output_names = {node.outputs.begin(), node.outputs.end()}};
  for (const auto& [name, attribute] : AttributesOf(node)) {
    foreign.attrs.emplace(name, import.Take(name));
  }
  std::vector<Binding> results;
  for (Value* value : model_.custom_nodes().Import(foreign, graph_)) results.push_back({value});
  return results;
}

std::vector<Binding> Scope::Inline(const NodeProto& call, const FunctionProto& function) {
  Frame frame = {
      .opsets = OpsetsIn(function, frame_.opsets),
      .arguments = AttributesOf(call),
      .prefix = rt2::Text("{}{}/", frame_.prefix, call.name.empty() ? call.type : call.name)};
  for (const AttributeProto& attribute : function.defaults) {
    frame.arguments.emplace(attribute.name, &attribute);
  }
  Scope body(model_, graph_, frame);
  for (size_t port = 0; port < function.inputs.size(); ++port) {
    body.Bind(function.inputs[port],
              Find(port < call.inputs.size() ? call.inputs[port] : "", &call));
  }
  body.ImportNodes(model_.NeededNodes(function.nodes, function.outputs, frame.opsets));
  std::vector<Binding> results;
  for (const std::string_view name : function.outputs) results.push_back(body.Find(name, &call));
  return results;
}

}  // namespace ge::onnx
