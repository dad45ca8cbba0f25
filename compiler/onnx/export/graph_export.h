#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/onnx/export/writers.h"

namespace ge::onnx {

using Strings = std::vector<std::string>;

// Writes the nodes of one graph, or of one node's expansion, to an ONNX graph.
class GraphExport {
 public:
  // `outer` writes the graph around a subgraph, and supplies the sizes that it only mentions.
  GraphExport(ModelWriter& model, GraphWriter& writer, GraphExport* outer = nullptr)
      : model_(model),
        writer_(writer),
        outer_(outer),
        keeps_binders_(outer != nullptr && outer->keeps_binders_) {}

  // Also writes the nodes that only decide sizes. In a core graph no edge leads from those.
  void KeepBinders() { keeps_binders_ = true; }

  ModelWriter& model() const { return model_; }
  GraphWriter& writer() const { return writer_; }

  // Takes the names of the graph's inputs, and returns those of its outputs.
  Strings Write(const Graph& graph, const Strings& inputs);
  // One that computes, once its inputs have names.
  void WriteNode(const Node& node);

  // The rest is for the forms.
  std::string NameOf(const Value* value);  // Empty for null.
  // Writes the node that computes the first outputs of `node`, all of them by default.
  void Emit(const Node& node, NodeRecord record, size_t output_count = SIZE_MAX);
  std::string Helper(std::string type, Strings inputs, Attrs attrs = {});
  void SetName(const Value& value, std::string name) { names_[&value] = std::move(name); }
  std::string AsInt64(const Value* value);
  std::string Sizes(const Dims& values);  // An int64 vector.

 private:
  // Where a size can be read: an axis of a value, or one of its elements.
  struct Source {
    const Value* value;
    int64_t index;
    bool is_element;
  };

  void WriteExpansion(const Node& node);
  void NoteSizes(const Node& node);
  const std::string& SizeOf(Expr expr);
  std::string ComputeSize(Expr expr);

  ModelWriter& model_;
  GraphWriter& writer_;
  GraphExport* outer_;
  bool keeps_binders_;
  std::unordered_map<const Value*, std::string> names_;
  std::unordered_map<Expr, Source, ExprHash> sources_;
  std::unordered_map<Expr, std::string, ExprHash> sizes_;
};

// Writes the node as the ONNX op that it corresponds to. False, with nothing written, if ONNX has
// no such op, or not for these inputs and attributes.
bool WriteForm(GraphExport& out, const Node& node);
bool HasForm(const Node& node);

}  // namespace ge::onnx
