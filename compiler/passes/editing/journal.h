// What a pass did to a graph, as plain data. Edits name nodes by id, so they apply to any graph
// that equals the one they were made on, and give it the same ids.
#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

struct ValueId {
  NodeId node = kNoNode;  // kNoNode is an open input.
  uint32_t port = 0;
  bool operator==(const ValueId&) const = default;
};

struct SubgraphId {
  NodeId owner;
  uint32_t index;
};

// The path leads from the outermost graph inwards, and is empty for that graph itself.
using GraphPath = std::vector<SubgraphId>;

ValueId IdOf(const Value* value);
GraphPath PathOf(const Graph& graph);

// Ids may come from a damaged record, so these throw Error(kInvalidGraph) for what is not there.
// They also find removed nodes.
Graph& GraphAt(Graph& root, const GraphPath& path);
Node& NodeAt(const Graph& graph, NodeId id);
Value* ValueAt(const Graph& graph, ValueId id);

// Whether no node that the graph is inside has been removed.
bool IsAttached(const Graph& graph);

// A NodeSpec that can be used again.
struct NodeRecipe {
  std::shared_ptr<const OpDef> def;
  std::string name;
  std::vector<ValueId> inputs;
  Attrs attrs;
  size_t output_count = 0;
  std::vector<std::unique_ptr<Graph>> subgraphs;
};

// Large operands are held by pointer, since a journal may have millions of edits.
namespace change {

struct AddNode {
  std::shared_ptr<const NodeRecipe> recipe;
};
struct SetPresence {  // Of a node that has no edges.
  NodeId node;
  bool present;
};
struct SetInput {
  NodeId node;
  uint32_t port;
  ValueId value;
  uint32_t port_count;  // Afterwards.
};
struct SetControlEdge {
  NodeId before;
  NodeId after;
  bool present;
};
struct SetAttr {
  NodeId node;  // kNoNode is the graph.
  std::string key;
  std::shared_ptr<const Attr> value;  // Null erases.
};
struct SetType {
  ValueId value;
  std::shared_ptr<const TensorType> type;
};
struct SetName {
  ValueId value;
  std::string name;
};
struct PushCheck {
  std::shared_ptr<const Check> check;  // Null takes the last one off.
};

}  // namespace change

using Change =
    std::variant<change::AddNode, change::SetPresence, change::SetInput, change::SetControlEdge,
                 change::SetAttr, change::SetType, change::SetName, change::PushCheck>;

struct Edit {
  GraphPath graph;
  Change change;
  Change undo;
};

// It leaves out what inference finds, which follows from the rest.
using Journal = std::deque<Edit>;

// Makes the change, or throws and makes none. Returns the change that undoes it.
Change ApplyChange(Graph& graph, const Change& change);

}  // namespace ge
