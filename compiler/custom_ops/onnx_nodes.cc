#include "compiler/custom_ops/onnx_nodes.h"

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "compiler/custom_ops/wire.h"
#include "compiler/ir/text_form.h"
#include "compiler/passes/replacement_inputs.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Text;

[[noreturn]] void Refuse(const ForeignNode& node, const std::string& problem) {
  throw rt2::Error(Code::kInvalidGraph, "node '{}' ({}): {}", node.name, node.type, problem);
}

void RequireDeclared(const ForeignNode& node, const Attrs& attrs, const OpDef& def) {
  std::vector<std::string> declared;
  for (const AttrDef& attr : def.attrs) declared.push_back(attr.name);
  for (const auto& [name, value] : attrs) {
    if (name.starts_with('_') || def.FindAttr(name) != nullptr) continue;
    Refuse(node, Text("the op '{}' has no attribute '{}'; it has [{}]{}", def.name, name,
                      rt2::Join(declared), rt2::Suggestion(name, declared)));
  }
}

DataType TypeNumbered(const ForeignNode& node, int64_t number) {
  const std::optional<DataType> dtype = DataTypeFromOnnx(number);
  if (!dtype) Refuse(node, Text("ONNX's type number {} is not supported", number));
  return *dtype;
}

// ONNX has no attribute that is a type, or a list of lists.
Attr InDeclaredType(const ForeignNode& node, const Attr& value, AttrType type) {
  if (type == AttrType::kDataType && TypeOf(value) == AttrType::kInt) {
    return TypeNumbered(node, std::get<int64_t>(value));
  }
  if (type == AttrType::kDataTypes && TypeOf(value) == AttrType::kInts) {
    std::vector<DataType> dtypes;
    for (const int64_t number : std::get<Ints>(value)) dtypes.push_back(TypeNumbered(node, number));
    return dtypes;
  }
  const auto* matrix = std::get_if<Tensor>(&value);
  if (type != AttrType::kIntLists || matrix == nullptr || matrix->shape().size() != 2 ||
      !IsInteger(matrix->dtype())) {
    return value;
  }
  const Ints elements = matrix->ToInts();
  std::vector<Ints> rows;
  for (auto row = elements.begin(); std::ssize(rows) < matrix->shape()[0];
       row += matrix->shape()[1]) {
    rows.emplace_back(row, row + matrix->shape()[1]);
  }
  return rows;
}

Attrs OwnAttrs(const ForeignNode& node, const OpDef& def) {
  Attrs attrs = node.attrs;
  for (const AttrDef& declared : def.attrs) {
    const auto given = attrs.find(declared.name);
    if (given != attrs.end()) given->second = InDeclaredType(node, given->second, declared.type);
  }
  return attrs;
}

// Only an op with several dynamic ports on a side needs to be told how they share its tensors.
void StateCounts(const ForeignNode& node, const std::vector<PortDef>& ports,
                 const std::map<std::string, int64_t>& stated, std::string_view key, Attrs& attrs) {
  if (std::ranges::count(ports, PortDef::Arity::kDynamic, &PortDef::arity) < 2) return;
  if (attrs.contains(key)) return;
  Ints counts;
  for (const PortDef& port : ports) {
    if (port.arity == PortDef::Arity::kDynamic && !stated.contains(port.name)) {
      Refuse(node, Text("nothing says how many tensors '{}' has. State it in an ONNX plug-in, or "
                        "give the node the attribute '{}', with a count for each port",
                        port.name, key));
    }
    counts.push_back(port.arity == PortDef::Arity::kDynamic ? stated.at(port.name) : 1);
  }
  attrs.emplace(key, std::move(counts));
}

std::vector<Value*> AddOp(const ForeignNode& node, const OpDef& def, ParsedNode parsed,
                          Graph& graph) {
  RequireDeclared(node, parsed.attrs, def);
  StateCounts(node, def.inputs, parsed.input_counts, kInputCounts, parsed.attrs);
  StateCounts(node, def.outputs, parsed.output_counts, kOutputCounts, parsed.attrs);
  size_t output_count = node.output_names.size();
  // ONNX lets a node leave out its last outputs.
  if (std::ranges::count(def.outputs, PortDef::Arity::kDynamic, &PortDef::arity) == 0) {
    output_count = std::max(output_count, def.outputs.size());
  }
  const Node& added = graph.AddNode({.type = def.name,
                                     .inputs = node.inputs,
                                     .attrs = std::move(parsed.attrs),
                                     .output_count = output_count,
                                     .name = node.name});
  VerifyNode(added);
  return added.outputs();
}

std::vector<Value*> Splice(const ForeignNode& node, const Graph& parts, Graph& graph) {
  std::unordered_map<const Value*, Value*> copies = {{nullptr, nullptr}};
  try {
    const std::vector<Value*> inputs = ReplacementInputs(parts, node.inputs);
    for (const Node* input : parts.InputNodes())
      copies[input->output()] = inputs[input->attr<int64_t>("index")];
  } catch (const rt2::Error& error) {
    Refuse(node, Text("in its ONNX plug-in's decompose callback, {}", error.what()));
  }
  for (const Node* part : parts.SortedNodes()) {
    if (part->type() == "Data" || part == parts.net_output()) continue;
    NodeSpec spec = CopyOf(*part);
    spec.name = Text("{}/{}", node.name, part->name());
    for (const Value* input : part->inputs()) spec.inputs.push_back(copies.at(input));
    const Node& copy = graph.AddNode(std::move(spec));
    for (const Value* output : part->outputs()) copies[output] = copy.output(output->port());
  }
  std::vector<Value*> results;
  for (const Value* output : parts.outputs()) results.push_back(copies.at(output));
  if (results.size() < node.output_names.size() || std::ranges::count(results, nullptr) > 0) {
    Refuse(node, Text("it has {} inputs and {} outputs, which the graph from its decompose "
                      "callback does not fit",
                      node.inputs.size(), node.output_names.size()));
  }
  return results;
}

}  // namespace

std::vector<Value*> ImportCustomNode(const ForeignNode& node, const PythonPart* plugin,
                                     Graph& graph) {
  std::vector<Value*> results;
  if (plugin != nullptr && plugin->Has("decompose")) {
    results = Splice(node, *ParseGraph(ParseOnnxNode(*plugin, node).graph), graph);
  } else {
    const auto def = OperatorFactory::Get(plugin != nullptr ? plugin->target : node.type);
    const bool parses = plugin != nullptr && !plugin->methods.empty();
    results =
        AddOp(node, *def, parses ? ParseOnnxNode(*plugin, node) : ParsedNode{OwnAttrs(node, *def)},
              graph);
  }
  results.resize(node.output_names.size());
  return results;
}

}  // namespace ge
