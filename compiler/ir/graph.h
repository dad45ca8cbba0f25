// The graph that every stage of the compiler works on.
//
// As in GE, inputs (Data), constants (Const) and the outputs (one NetOutput) are nodes. A subgraph
// reads nothing from outside: what it captures is an input of the node that owns it, and reaches
// it through a Data node. So a value's uses are all its readers, graph outputs included.
//
// Graph's methods are the only mutators, and they check little: between two edits a graph may have
// cycles and open inputs, which Verify finds. Passes edit through the rewriter, which keeps a
// journal.
#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/attribute.h"
#include "compiler/ir/inline_list.h"
#include "compiler/ir/tensor_type.h"

namespace ge {

class Graph;
class Node;
struct OpDef;

// Unique within one graph, not across subgraphs. Counts up from 0 and is never reused.
using NodeId = uint32_t;
inline constexpr NodeId kNoNode = std::numeric_limits<NodeId>::max();

struct Use {
  Node* node;
  uint32_t port;
};

class Value {
 public:
  Node& producer() const { return *producer_; }
  uint32_t port() const { return port_; }
  const std::string& name() const { return name_; }  // The source model's; may be empty.
  const TensorType& type() const { return type_; }
  DataType dtype() const { return type_.dtype; }
  // Throws NotYetKnown if the rank is unknown.
  const Dims& dims() const {
    if (!type_.dims) ThrowUnknownRank();
    return *type_.dims;
  }
  size_t rank() const { return dims().size(); }

  // The uses are unordered: sort by id and port where the order could reach an output.
  std::span<const Use> uses() const { return uses_.items(); }
  bool is_graph_output() const;

  const Tensor* constant() const { return constant_; }  // The value of a Const, else null.
  // The contents, in row-major order, of a small integer or bool tensor that is a Const or that
  // inference tracks. Looking at those of a Const counts as reading it.
  std::optional<Dims> elements() const;
  static constexpr int64_t kMaxElements = 64;

 private:
  friend class Graph;
  [[noreturn]] void ThrowUnknownRank() const;

  Node* producer_ = nullptr;
  uint32_t port_ = 0;
  const Tensor* constant_ = nullptr;  // In the producer's attributes.
  InlineList<Use, 1> uses_;
  TensorType type_;
  std::unique_ptr<Dims> elements_;
  std::string name_;
};

// A view of a node's outputs, which may also be kept as a copy.
struct OutputList : std::span<Value* const> {
  operator std::vector<Value*>() const { return {begin(), end()}; }
};

// Before the node runs, `symbol` is read from that element of that input.
struct ElementBinding {
  Expr symbol;
  uint32_t input;
  uint32_t element;
};

// What shape inference leaves for run time: the checks that a node needs, and the symbols it binds.
struct ShapeInfo {
  std::vector<Check> checks;
  std::vector<ElementBinding> reads;
  std::vector<Expr> result_sizes;  // Symbols that running the node binds, in NewSize's order.
};

class Node {
 public:
  ~Node();

  NodeId id() const { return id_; }
  const std::string& name() const { return name_; }  // Need not be unique.
  const OpDef& def() const { return *def_; }
  const std::shared_ptr<const OpDef>& shared_def() const { return def_; }
  const std::string& type() const { return *type_; }
  bool Is(std::string_view type) const { return *type_ == type; }  // Quicker than == on a literal.
  Graph& graph() const { return *graph_; }
  bool removed() const { return removed_; }
  std::string Label() const;  // "node 'conv1' (Conv2D)", for messages.

  // An absent optional input is null, and so is any port past the end.
  std::span<Value* const> inputs() const { return inputs_.items(); }
  Value* input(size_t port) const { return port < inputs_.size() ? inputs_[port] : nullptr; }
  size_t output_count() const { return outputs_.size(); }
  // Throws past the end.
  Value* output(size_t port = 0) const {
    if (port >= outputs_.size()) ThrowBadOutput(port);
    return outputs_[port];
  }
  OutputList outputs() const { return {outputs_.items()}; }

  // Nodes that must run before, and after, this one.
  std::span<Node* const> control_inputs() const { return extras().control_inputs; }
  std::span<Node* const> control_outputs() const { return extras().control_outputs; }

  const Attrs& attrs() const { return attrs_; }  // Defaults are filled in.
  const Attr* FindAttr(std::string_view key) const;
  // Throws if it is missing or of another type.
  template <class T>
  const T& attr(std::string_view key) const {
    const T* value = std::get_if<T>(FindAttr(key));
    if (value == nullptr) ThrowBadAttr(key);
    return *value;
  }

  // How this node reads an input: the attribute InputFormatKey(port), else the value's format.
  Format input_format(size_t port) const;
  static std::string InputFormatKey(size_t port);

  size_t subgraph_count() const { return extras().subgraphs.size(); }
  Graph& subgraph(size_t index) const { return *extras().subgraphs.at(index); }

  const ShapeInfo& shape_info() const { return extras().shape_info; }

  // Only the graphs of lowering number their constants.
  std::optional<uint32_t> constant_number() const { return constant_number_; }
  void set_constant_number(uint32_t number) { constant_number_ = number; }

 private:
  friend class Graph;

  // What few nodes have.
  struct Extras {
    std::vector<Node*> control_inputs;
    std::vector<Node*> control_outputs;
    std::vector<std::unique_ptr<Graph>> subgraphs;
    ShapeInfo shape_info;
    std::vector<std::unique_ptr<Value>> later_outputs;
  };
  static const Extras kNoExtras;

  Node() = default;
  const Extras& extras() const { return extras_ != nullptr ? *extras_ : kNoExtras; }
  Extras& MakeExtras();
  [[noreturn]] void ThrowBadAttr(std::string_view key) const;
  [[noreturn]] void ThrowBadOutput(size_t port) const;

  NodeId id_ = 0;
  bool removed_ = false;
  std::optional<uint32_t> constant_number_;
  Graph* graph_ = nullptr;
  const std::string* type_ = nullptr;  // The name in def_.
  std::shared_ptr<const OpDef> def_;
  std::unique_ptr<Extras> extras_;
  InlineList<Value*, 1> outputs_;
  InlineList<Value*, 5> inputs_;
  InlineList<uint32_t, 6> use_slots_;  // Where each input lists this node, for removal in O(1).
  Value first_output_;
  Attrs attrs_;
  std::string name_;
};

struct NodeSpec {
  std::string type;
  std::vector<Value*> inputs;
  Attrs attrs;
  std::optional<size_t> output_count;  // By default one for each output in the schema.
  std::string name;                    // By default the type and the id.
  std::vector<std::unique_ptr<Graph>> subgraphs;
  std::shared_ptr<const OpDef> def;  // By default what the OperatorFactory has for `type`.
};

// All of `node` but its inputs, with its subgraphs cloned.
NodeSpec CopyOf(const Node& node);

class Graph {
 public:
  explicit Graph(std::string name = "graph");
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  // Keeps ids, types and shape info.
  std::unique_ptr<Graph> Clone() const;

  const std::string& name() const { return name_; }
  Node* owner() const { return owner_; }  // Null unless this is a subgraph.
  const Attrs& attrs() const { return attrs_; }
  // Checks that belong to no node, such as those of an op that has been expanded.
  const std::vector<Check>& checks() const { return checks_; }

  // These list the live nodes of this graph, not those of its subgraphs.
  std::vector<Node*> Nodes() const;  // By id.
  std::vector<Node*> Nodes(std::string_view type) const;
  std::vector<Node*> NodesWithSubgraphs() const;
  // Producers first, otherwise as near to id order as possible; NetOutput last. Throws on a cycle.
  std::vector<Node*> SortedNodes() const;
  std::vector<NodeId> SortedIds() const;
  std::vector<Node*> SortedOperations() const;  // Without the Consts.
  std::vector<Node*> InputNodes() const;        // By their `index`.
  size_t node_count() const { return node_count_; }
  NodeId id_limit() const { return static_cast<NodeId>(nodes_.size()); }  // To size side tables.
  // Also a removed node, until it is freed; else null.
  Node* Find(NodeId id) const { return id < nodes_.size() ? nodes_[id].get() : nullptr; }

  // These answer from a compact index, so that a sweep need not fetch the nodes that it passes
  // over.
  const OpDef* DefOf(NodeId id) const { return index_[id].def; }  // Null unless the node is live.
  // The producers of the inputs, and then the control inputs. Some may be kNoNode.
  size_t PredecessorCount(NodeId id) const {
    return index_[id].whole ? index_[id].producers.size() : CountEdges(*nodes_[id]);
  }
  NodeId Predecessor(NodeId id, size_t edge) const {
    return index_[id].whole ? index_[id].producers[edge] : FollowEdge(*nodes_[id], edge);
  }
  // Whether MarkInferred was called, and neither the node nor what it reads has changed since.
  // Never in a subgraph, whose symbols are named after its place.
  bool IsInferred(NodeId id) const { return index_[id].inferred && owner_ == nullptr; }
  void MarkInferred(const Node& node) { index_[node.id()].inferred = true; }

  Node* net_output() const { return net_output_; }  // Null until SetOutputs.
  std::span<Value* const> outputs() const;
  const std::vector<std::string>& output_names() const;

  // Fills in default attributes and coerces the given ones. It infers nothing, but types a Const.
  Node& AddNode(NodeSpec spec);
  void SkipIdsBelow(NodeId id);  // For rebuilding a graph whose ids have gaps.
  // A Data node with the next index. Its attribute kDimNames may hold the exporter's names for its
  // dimensions ("" for none), which are hints only.
  Value* AddInput(std::string name, TensorType type);
  static constexpr std::string_view kDimNames = "_dim_names";
  Value* AddConst(Tensor value, std::string name = "");
  // The names stay with the graph when the values are replaced. By default they are the values'.
  void SetOutputs(std::vector<Value*> values, std::vector<std::string> names = {});

  // Null disconnects. A port past the end adds ports.
  void SetInput(Node& node, size_t port, Value* value);
  void DropOpenInputs(Node& node, size_t count);  // The last ones, until `count` ports are left.
  void ReplaceUses(Value& from, Value& to);
  // nullopt erases. Setting a Const's value also sets its type.
  void SetAttr(Node& node, std::string_view key, std::optional<Attr> value);
  void SetAttr(std::string_view key, std::optional<Attr> value);
  void AddControlEdge(Node& before, Node& after);
  void RemoveControlEdge(Node& before, Node& after);
  void SetName(Value& value, std::string name);
  void SetType(Value& value, TensorType type, std::optional<Dims> elements = std::nullopt);
  void SetShapeInfo(Node& node, ShapeInfo shape_info);
  void SetChecks(std::vector<Check> checks) { checks_ = std::move(checks); }
  void AddCheck(Check check) { checks_.push_back(std::move(check)); }

  // Cuts all its edges, so its readers are left with open inputs. The Node and its Values stay
  // allocated, which makes stale pointers safe to ask removed() of, until FreeRemovedNodes.
  void RemoveNode(Node& node);
  void RestoreNode(Node& node);  // Undoes RemoveNode, less the edges.
  void FreeNode(Node& removed);
  void FreeRemovedNodes();  // In subgraphs too.

  // What makes the names of the symbols that this graph's nodes bind unique in a model.
  std::string SymbolScope() const;
  void SetSymbolScope(std::string scope);

 private:
  struct IndexEntry {
    const OpDef* def = nullptr;
    std::array<NodeId, 5> producers = {kNoNode, kNoNode, kNoNode, kNoNode, kNoNode};
    bool whole = true;  // False once the node has had more inputs, or a control input.
    bool inferred = false;
  };

  static size_t CountEdges(const Node& node);
  static NodeId FollowEdge(const Node& node, size_t edge);
  static void AddOutputs(Node& node, size_t count);
  void NoteValueAttr(Node& node);
  void MarkChanged(const Node& node) { index_[node.id()].inferred = false; }
  void MarkReadersChanged(const Value& value);
  void AddToIndex(Node& node);
  void RequireOwn(const Value* value, const Node& reader) const;

  std::string name_;
  std::string symbol_scope_;
  Node* owner_ = nullptr;
  Attrs attrs_;
  std::vector<Check> checks_;
  std::vector<std::unique_ptr<Node>> nodes_;  // Indexed by id.
  std::vector<IndexEntry> index_;             // Likewise.
  std::vector<NodeId> owners_;                // Of subgraphs, live or not.
  size_t node_count_ = 0;
  size_t input_count_ = 0;
  Node* net_output_ = nullptr;
};

// `graph` and the subgraphs of its live nodes, at any depth, outer ones first.
std::vector<Graph*> WithSubgraphs(Graph& graph);

// Throws Error(kInvalidGraph), naming the node, unless the graph and its subgraphs are acyclic,
// each has a NetOutput and inputs numbered from 0, and each node has the ports and attributes of
// its schema.
void Verify(const Graph& graph);
void VerifyNode(const Node& node);  // The last of these alone.

}  // namespace ge
