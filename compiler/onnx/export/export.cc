#include "compiler/onnx/export/export.h"

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/metadata.h"
#include "compiler/onnx/export/graph_export.h"
#include "compiler/onnx/export/writers.h"

namespace ge {
namespace onnx {
namespace {

bool ComputesSizes(const Graph& graph) {
  for (const Node* node : graph.NodesWithSubgraphs()) {
    for (size_t index = 0; index < node->subgraph_count(); ++index) {
      if (ComputesSizes(node->subgraph(index))) return true;
    }
  }
  return !graph.Nodes("ShapeValue").empty();
}

void Write(const Graph& graph, ModelWriter& model, GraphWriter& writer) {
  std::vector<std::string> inputs;
  for (const Node* input : graph.InputNodes()) {
    inputs.push_back(model.NewName(input->name()));
    writer.AddInput(inputs.back(), input->output()->type());
  }
  // The outputs take their names before any other value can.
  std::map<std::string, std::string> names;
  for (size_t port = 0; port < graph.outputs().size(); ++port) {
    const std::string& name = graph.output_names()[port];
    const Node& producer = graph.outputs()[port]->producer();
    const bool is_that_input = producer.type() == "Data" && producer.name() == name;
    if (!names.contains(name)) names[name] = is_that_input ? name : model.NewName(name);
  }
  GraphExport out(model, writer);
  if (ComputesSizes(graph)) out.KeepBinders();
  const std::vector<std::string> results = out.Write(graph, inputs);
  std::set<std::string> written;
  for (size_t port = 0; port < results.size(); ++port) {
    const std::string& name = names[graph.output_names()[port]];
    if (name != results[port] && written.insert(name).second) {
      writer.AddNode({.type = "Identity",
                      .inputs = {results[port]},
                      .outputs = {name},
                      .name = model.NewNodeName(name)});
    }
    writer.AddOutput(name, graph.outputs()[port]->type());
  }
}

}  // namespace
}  // namespace onnx

void ExportOnnx(const Graph& graph, const std::string& path) {
  const rt2::Metadata metadata = MetadataOf(graph);
  // How an op is spelled depends on the opset, so a need for a later one starts the work again.
  for (int64_t opset = onnx::kPreferredOpset;;) {
    onnx::ModelWriter model(opset, /*keeps_blocks=*/true);
    onnx::GraphWriter writer(graph.name(), metadata.graph_description);
    onnx::Write(graph, model, writer);
    if (model.needed_opset() == opset) return model.Save(writer, metadata, path);
    opset = model.needed_opset();
  }
}

}  // namespace ge
