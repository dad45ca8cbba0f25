#include "compiler/onnx/proto/dump.h"

#include <algorithm>
#include <string_view>

#include "compiler/ir/op_def.h"
#include "compiler/onnx/proto/data_types.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using rt2::Text;

// Names in a graph need not be unique, and ids are.
std::string NameOf(const Value* value) {
  if (value == nullptr) return ProtoQuoted("");
  const Node& producer = value->producer();
  return ProtoQuoted(Text("{}#{}{}:{}", producer.name(), producer.graph().SymbolScope(),
                          producer.id(), value->port()));
}

std::string ValueInfo(std::string_view role, const Value* value) {
  if (value == nullptr) return "";
  std::string shape;
  for (const Expr size : value->type().dims.value_or(Dims())) {
    shape += size.is_constant() ? Text(" dim {{ dim_value: {} }}", *size.constant())
                                : Text(" dim {{ dim_param: {} }}", ProtoQuoted(ToString(size)));
  }
  return Text("{} {{ name: {} type {{ tensor_type {{ elem_type: {}{} }} }} }}\n", role,
              NameOf(value), onnx::NumberOf(value->dtype()),
              value->type().dims ? Text(" shape {{{} }}", shape) : "");
}

std::string GraphText(const Graph& graph, const PrintOptions& options);

std::string NodeText(const Node& node, const PrintOptions& options) {
  std::string text = Text("node {{\n  name: {}\n  op_type: {}\n", ProtoQuoted(node.name()),
                          ProtoQuoted("ge:" + node.type()));
  for (const Value* input : node.inputs()) text += Text("  input: {}\n", NameOf(input));
  for (const Value* output : node.outputs()) text += Text("  output: {}\n", NameOf(output));
  for (const auto& [key, attr] : options.attributes ? node.attrs() : Attrs()) {
    text += Text("  attribute {{ name: {} type: STRING s: {} }}\n", ProtoQuoted(key),
                 ProtoQuoted(ToText(attr, options.max_elements)));
  }
  for (size_t i = 0; i < std::min(node.subgraph_count(), node.def().subgraphs.size()); ++i) {
    text += Text("  attribute {{ name: {} type: GRAPH g {{\n{}}} }}\n",
                 ProtoQuoted(node.def().subgraphs[i]), GraphText(node.subgraph(i), options));
  }
  return text + "}\n";
}

std::string GraphText(const Graph& graph, const PrintOptions& options) {
  std::string text = Text("name: {}\n", ProtoQuoted(graph.name()));
  for (const Node* node : graph.Nodes()) {
    text += NodeText(*node, options);
    for (const Value* output : node->outputs()) text += ValueInfo("value_info", output);
  }
  return text;
}

}  // namespace

std::string ProtoQuoted(std::string_view text) {
  std::string quoted = "\"";
  for (const unsigned char c : text) {
    const bool plain = c >= ' ' && c < 0x7F && c != '"' && c != '\\';
    quoted += plain ? std::string(1, static_cast<char>(c)) : Text("\\{:03o}", c);
  }
  return quoted + '"';
}

std::string ToOnnxText(const Graph& graph, const PrintOptions& options) {
  return Text("ir_version: 8\nproducer_name: \"omkit\"\ngraph {{\n{}}}\n",
              GraphText(graph, options));
}

}  // namespace ge
