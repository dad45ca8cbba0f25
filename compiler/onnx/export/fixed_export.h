#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/onnx/export/writers.h"

namespace ge::onnx {

// An inferred graph with fixed shapes as one ONNX message, for a vendor's compiler. Every input is
// read, every output has a node of its own, and inner tensors state their types. It refers to the
// graph's nodes and weights.
class FixedExport {
 public:
  // What is known of one node of the graph.
  struct Remark {
    const Node* node;
    std::string text;
  };

  explicit FixedExport(const Graph& graph);

  // For each ONNX node in turn, the node that it comes from, and its own op.
  const std::vector<Remark>& origins() const { return origins_; }
  // The nodes that ONNX cannot express, and why. If there are any, the model is incomplete.
  const std::vector<Remark>& failures() const { return failures_; }

  void WriteTo(std::string& bytes) const { model_->WriteTo(bytes, *writer_); }

 private:
  void Write(const Graph& graph);
  void NoteOrigin(const Node& node);

  std::optional<ModelWriter> model_;
  std::optional<GraphWriter> writer_;
  std::vector<Remark> origins_;
  std::vector<Remark> failures_;
};

}  // namespace ge::onnx
