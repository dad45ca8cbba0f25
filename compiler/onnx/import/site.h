// Where the importer adds nodes. They may read the values of any graph around theirs.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/onnx/import/scope.h"
#include "runtime_rt2/base/error.h"

namespace ge::onnx {

struct Site {
  Site In(Graph& other) const { return {model, other, name, label}; }

  // What stands for `value` here: itself, a copy of a constant, or an input that captures it.
  Value* Local(Value* value) const;
  Values AddAll(NodeSpec spec) const;  // Under the ONNX node's own name.
  Value* Add(std::string type, Values inputs, Attrs attrs = {}) const;  // A node beside that one.
  Value* Int(int64_t value, DataType dtype = DataType::kInt64) const;
  Value* Bool(bool value) const { return Int(value ? 1 : 0, DataType::kBool); }
  Value* SizeOf(Value* x, int64_t axis) const;  // A scalar.
  // The one element of a constant, or of what inference can tell.
  std::optional<int64_t> KnownInt(Value* value) const;
  // Takes back what was added from that id on, but for inputs.
  void RemoveFrom(NodeId first) const;

  [[noreturn]] void Fail(rt2::Code code, const std::string& message) const {
    throw rt2::Error(code, "{}: {}", label, message);
  }

  ModelContext& model;
  Graph& graph;
  std::string name;   // Of the ONNX node; may be empty.
  std::string label;  // What messages call it.
};

// Whether a node from that id on, or one inside it, draws random numbers from a seed.
bool DrawsFromSeed(const Graph& graph, NodeId first);

// The outer values that the subgraphs of one node read. While it lives, Site::Local adds to them.
class Captures {
 public:
  Captures(Site outer, std::vector<Graph*> subgraphs);
  Captures(const Captures&) = delete;
  Captures& operator=(const Captures&) = delete;
  ~Captures();

  const Values& values() const { return values_; }
  Value* InputFor(const Graph& subgraph, Value* value);

 private:
  Site outer_;
  std::vector<Graph*> subgraphs_;
  Values values_;
  std::unordered_map<const Value*, Values> inputs_;  // One in each subgraph.
};

// An input of `subgraph` that stands for `outer`.
Value* AddArgument(const Site& subgraph, const Value& outer);

}  // namespace ge::onnx
