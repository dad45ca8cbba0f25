// The one way in which a pass edits a graph. Every edit goes into the journal, which gives
// rollback, the pictures in the report and the cache's record.
//
// Between edits the graph may have cycles and open inputs. But an edit that names a removed node,
// or joins two graphs, throws Error(kInvalidGraph) and changes nothing.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/passes/editing/journal.h"

namespace ge {

class NodeOrder;

class Rewriter {
 public:
  explicit Rewriter(Graph& graph);  // It edits the subgraphs too.
  Rewriter(const Rewriter&) = delete;
  Rewriter& operator=(const Rewriter&) = delete;
  ~Rewriter();

  Graph& graph() const { return graph_; }
  const Journal& journal() const { return journal_; }
  // Most passes edit nothing, and so need not pay for a look at the graph as it was.
  void BeforeFirstEdit(std::function<void(Graph&)> look) { before_first_edit_ = std::move(look); }

  // These infer the new node if they can. One that they cannot is reported when the pass ends.
  Node& AddNode(Graph& graph, NodeSpec spec);
  Value* AddOp(Graph& graph, std::string type, std::vector<Value*> inputs, Attrs attrs = {});
  Value* AddConst(Graph& graph, Tensor value, std::string name = "");

  void SetInput(Node& node, size_t port, Value* value);  // Null disconnects.
  void ReplaceUses(Value& from, Value& to);
  void AddControlEdge(Node& before, Node& after);
  void RemoveControlEdge(Node& before, Node& after);
  void SetAttr(Node& node, std::string_view key, std::optional<Attr> value);  // nullopt erases.
  void SetAttr(Graph& graph, std::string_view key, std::optional<Attr> value);
  // Inference overwrites all but the formats, unless the node is a Data or has kShapeLocked.
  void SetType(Value& value, TensorType type);
  void SetName(Value& value, std::string name);
  void AddCheck(Graph& graph, Check check);

  // Cuts its edges, so its readers are left with open inputs.
  void RemoveNode(Node& node);
  // Removes the node if nothing reads or needs it, and then its producers likewise.
  void RemoveIfUnused(Node& node);

  // Infers the nodes that edits have touched, and onwards while types change. A node that cannot be
  // inferred just now keeps its types. Call it before reading a type in mid-pass; it is cheap.
  void RefreshTypes();

  // Undoes the edits made since the journal had that size, by adding their inverses to it.
  void RollBack(size_t journal_size);
  // One edit of another journal.
  void Replay(const GraphPath& graph, Change change);

  // Throws Error(kInvalidGraph) unless the node is live and in this rewriter's graph or subgraphs.
  void RequireEditable(const Node& node) const;
  NodeOrder& OrderOf(const Graph& graph);

 private:
  void RequireOwn(const Graph& graph) const;
  void RequireEdge(const Node& from, const Graph& to) const;
  void Apply(Graph& graph, Change change);
  void Record(Graph& graph, Change change);
  void NoteEffects(const Graph& graph, const Edit& edit);
  void NoteEdge(const Node& from, const Node& to);
  void MarkReadersStale(const Value& value);

  Graph& graph_;
  Journal journal_;
  std::function<void(Graph&)> before_first_edit_;
  size_t max_edits_;
  std::vector<Node*> stale_;
  std::unordered_map<const Graph*, std::unique_ptr<NodeOrder>> orders_;
};

}  // namespace ge
