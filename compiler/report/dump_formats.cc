#include "compiler/report/dump_formats.h"

#include <string_view>

#include "compiler/ir/text_form.h"
#include "compiler/onnx/proto/dump.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

using rt2::Text;

// Names need not be unique, so an edge also carries its producer's id. A control edge has port -1.
std::string EdgeName(const Node& producer, int64_t port) {
  return Text("{}#{}:{}", producer.name(), producer.id(), port);
}

// GE's layout, with types and attribute values written as in the readable form.
void AppendGeProto(const Graph& graph, const PrintOptions& options, const std::string& indent,
                   std::string& text) {
  const auto field = [&](std::string_view name, std::string_view value) {
    text += Text("{}    {}: {}\n", indent, name, ProtoQuoted(value));
  };
  text += Text("{0}graph {{\n{0}  name: {1}\n", indent, ProtoQuoted(graph.name()));
  for (const Node* node : graph.Nodes()) {
    text += Text("{0}  op {{\n{0}    id: {1}\n", indent, node->id());
    field("name", node->name());
    field("type", node->type());
    for (const Value* input : node->inputs()) {
      field("input", input != nullptr ? EdgeName(input->producer(), input->port()) : "");
    }
    for (const Node* before : node->control_inputs()) field("input", EdgeName(*before, -1));
    for (const auto& [key, value] : node->attrs()) {
      if (!options.attributes) break;
      text += Text("{}    attr {{ key: {} value: {} }}\n", indent, ProtoQuoted(key),
                   ProtoQuoted(ToText(value, options.max_elements)));
    }
    for (const Value* output : node->outputs()) {
      if (options.result_types) field("output_desc", ToString(output->type()));
    }
    for (size_t i = 0; i < node->subgraph_count(); ++i) {
      AppendGeProto(node->subgraph(i), options, indent + "    ", text);
    }
    text += indent + "  }\n";
  }
  text += indent + "}\n";
}

}  // namespace

std::string DumpGraph(const Graph& graph, DumpFormat format, DumpDetail detail) {
  const PrintOptions options = {
      .result_types = detail != DumpDetail::kTopology,
      .attributes = detail != DumpDetail::kTopology,
      .max_elements = detail == DumpDetail::kEverything ? INT64_MAX : Value::kMaxElements};
  if (format == DumpFormat::kOnnx) return ToOnnxText(graph, options);
  if (format == DumpFormat::kReadable) return ToText(graph, options);
  std::string text;
  AppendGeProto(graph, options, "", text);
  return text;
}

}  // namespace ge
