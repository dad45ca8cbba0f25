// ONNX files in, graphs out.
//
// Opsets end here: an op gets GE's name where it has one, and otherwise keeps its ONNX name with
// the newest opset's meaning. Functions are inlined, and what a subgraph captures becomes an input
// of its node. Constants are views of the mapped files, which they keep open.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/onnx/proto/data_types.h"

namespace ge {

// Replaces the sizes that the model declares. An initializer that is named becomes an input.
struct InputShape {
  std::string name;
  std::vector<Bounds> dims;  // min == max is a fixed size; kSizeBounds leaves it open.
};

// An ONNX node as its file has it, with the inputs resolved.
struct ForeignNode {
  std::string domain;  // "ai.onnx" for the default one.
  int64_t opset = 0;   // The model's version of that domain.
  std::string type;
  std::string name;
  std::vector<Value*> inputs;  // Null for one that is skipped.
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  Attrs attrs;  // INT, FLOAT, STRING, TENSOR and lists of the first three, with no defaults added.
};

// Is offered every node that has no subgraph, before the built-in imports.
class NodeImporter {
 public:
  virtual ~NodeImporter() = default;

  virtual bool Claims(const std::string& domain, int64_t opset, const std::string& type) = 0;
  // Adds nodes to `graph`, and returns one value for each of the node's outputs. It need not infer.
  virtual std::vector<Value*> Import(const ForeignNode& node, Graph& graph) = 0;
};

struct ImportOptions {
  std::vector<InputShape> input_shapes;
  // In place of the model's outputs: tensor names, or "node:port". Nodes that they do not need are
  // left out, even unsupported ones.
  std::vector<std::string> outputs;
  NodeImporter* custom_nodes = nullptr;
  // Is told of each file of external data, before any is read.
  std::function<void(const std::string& path)> on_external_file;
  // Is told where the graph's outputs differ in form from the model's.
  std::function<void(const std::string& note)> on_note;
  // Inputs with a default are constants, but for these, which follow the other inputs.
  std::vector<std::string> fed_defaults;
  // Is told of each input with a default, unless `input_shapes` names it. It has a value unless it
  // is a weight, which the file lists as an input only because old exporters listed them all.
  std::function<void(const std::string& name, std::optional<Tensor> value)> on_default;
};

// The graph is not inferred: only inputs and constants have types.
std::unique_ptr<Graph> ImportOnnx(const std::string& path, const ImportOptions& options = {});
// The same for a serialized model, which is copied. It cannot have external data.
std::unique_ptr<Graph> ImportOnnxBytes(std::span<const std::byte> bytes,
                                       const ImportOptions& options = {});

struct NodeSupport {
  std::string name;
  std::string type;
  std::string problem;  // Empty if its op is supported.
};

// The nodes that ImportOnnx would need, with those of subgraphs and functions. It imports nothing.
std::vector<NodeSupport> SurveyOnnx(const std::string& path, const ImportOptions& options = {});

}  // namespace ge
