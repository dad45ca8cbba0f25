// Imports the nodes of one ONNX graph or function body, whose names it resolves.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/ir/name_map.h"
#include "compiler/onnx/import/import.h"
#include "compiler/onnx/proto/model.h"
#include "compiler/onnx/proto/narrow_types.h"
#include "compiler/onnx/proto/tensor_loader.h"

namespace ge::onnx {

using Values = std::vector<Value*>;
using Attributes = std::map<std::string_view, const AttributeProto*>;

class Captures;
class Sequence;

// What a name stands for; nothing for a skipped input. An optional that is known to be full is
// just what it holds.
struct Binding {
  Value* tensor = nullptr;
  std::shared_ptr<const Sequence> sequence;
  // Any other optional has this bool. It holds `sequence`, or else the one tensor in that.
  Value* present = nullptr;
  bool holds_tensor = false;
};
using Bindings = std::vector<Binding>;

// What all the scopes of one model share.
class ModelContext {
 public:
  ModelContext(const ModelProto& model, TensorLoader& loader, NodeImporter* custom_nodes);

  TensorLoader& loader() const { return loader_; }
  NarrowTypes& narrow_types() { return narrow_types_; }
  NodeImporter& custom_nodes() const { return *custom_nodes_; }
  bool IsCustom(const NodeProto& node, const Opsets& opsets) const;
  const FunctionProto* FindFunction(const NodeProto& node) const;
  // Those that `outputs` need, and custom ones, which may have side effects.
  std::vector<const NodeProto*> NeededNodes(std::span<const NodeProto> nodes, const Names& outputs,
                                            const Opsets& opsets) const;

  // Infers as much of the value's graph as there is, for the few imports that depend on a rank.
  const TensorType& TypeOf(Value& value);

  // The subgraphs that are being imported.
  std::unordered_map<const Graph*, Captures*>& open_subgraphs() { return open_subgraphs_; }
  // For a subgraph that has to be imported again. It stays alive, since tables name its values.
  void Discard(std::unique_ptr<Graph> subgraph);
  // The Const of a large initializer or Constant. The copies of a body that lie in one graph share
  // it, so that passes see that it has other readers. Null if there is none yet.
  Value* FindWeight(const Graph& graph, const void* proto) const;
  void NoteWeight(const void* proto, Value* value);
  bool unrolling() const { return unrolling_; }
  void set_unrolling(bool unrolling) { unrolling_ = unrolling; }

 private:
  TensorLoader& loader_;
  NarrowTypes narrow_types_{loader_};
  NodeImporter* custom_nodes_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const FunctionProto*>
      functions_;
  std::unordered_map<const Graph*, NodeId> inferred_until_;
  std::unordered_map<const Graph*, Captures*> open_subgraphs_;
  std::vector<std::unique_ptr<Graph>> discarded_;
  std::map<std::pair<const Graph*, const void*>, Value*> weights_;
  size_t discarded_nodes_ = 0;
  bool unrolling_ = false;
};

// The model, or one call of a function.
struct Frame {
  Opsets opsets;
  Attributes arguments;
  std::string prefix;  // Of the names of nodes and values.
};

int64_t OpsetOf(const NodeProto& node, const Opsets& opsets);  // 0 if its domain is not imported.
Opsets OpsetsIn(const FunctionProto& function, const Opsets& of_caller);

class Scope {
 public:
  Scope(ModelContext& model, Graph& graph, const Frame& frame)
      : model_(model), graph_(graph), frame_(frame) {}

  ModelContext& model() const { return model_; }
  Graph& graph() const { return graph_; }
  const Frame& frame() const { return frame_; }

  void Bind(std::string_view name, Binding binding) { EntryFor(name) = {std::move(binding)}; }
  // Each becomes a constant when it is first read. It hides what its name was bound to before.
  void AddInitializers(const GraphProto& graph);
  // `reader` is what a message blames if the name is not defined.
  const Binding& Find(std::string_view name, const NodeProto* reader);

  void ImportNodes(const std::vector<const NodeProto*>& nodes);
  Values Outputs(const Names& names);

  std::string NameOf(const NodeProto& node) const;
  Attributes AttributesOf(const NodeProto& node) const;  // With references resolved.

 private:
  struct Entry {
    Binding binding;
    const TensorProto* unread_initializer = nullptr;
  };

  Entry& EntryFor(std::string_view name);
  std::vector<Binding> ImportNode(const NodeProto& node);
  std::vector<Binding> ImportCustom(const NodeProto& node);
  std::vector<Binding> Inline(const NodeProto& call, const FunctionProto& function);

  ModelContext& model_;
  Graph& graph_;
  const Frame& frame_;
  std::deque<Entry> entries_;
  NameMap<Entry*> by_name_;
};

}  // namespace ge::onnx
