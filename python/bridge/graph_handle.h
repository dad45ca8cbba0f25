// Python's hold on a graph. Python names nodes by id and never holds a pointer, and every access
// comes through here, so what has expired or been removed is an Error and never a stale read.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "compiler/passes/pass_context.h"

namespace ge::bridge {

using Port = std::pair<NodeId, int64_t>;

std::optional<Port> PortOf(const Value* value);
std::vector<NodeId> Ids(std::span<Node* const> nodes);

class GraphHandle {
 public:
  explicit GraphHandle(std::shared_ptr<Graph> owned);

  // A handle on `graph`, which is the outermost graph or lies within it.
  GraphHandle For(const Graph& graph) const;
  bool Contains(const GraphHandle& other) const;  // As itself, or as a subgraph at any depth.

  Graph& graph() const;
  Node& node(NodeId id) const;  // Not a removed one.
  Value* output(Port port) const;
  std::vector<Node*> nodes(const std::vector<NodeId>& ids) const;
  std::vector<Value*> outputs(const std::vector<Port>& ports) const;
  std::optional<NodeId> FindNode(const std::string& name);

  // A copy in which the bare numbers have their types, and which is verified and inferred.
  std::unique_ptr<Graph> InferredCopy() const;

  PassContext* context() const;  // Null unless the graph is lent.
  // The graph itself if Python owns it, else a copy.
  std::shared_ptr<const Graph> Share() const;

  // Calls edit(editor). A pass's graph is edited through its Rewriter, which has Graph's mutators.
  template <class Function>
  decltype(auto) Edit(Function edit) const {
    PassContext* pass = context();
    return pass != nullptr ? edit(pass->rewriter()) : edit(graph());
  }

 private:
  friend class Loan;
  struct Source {
    std::shared_ptr<Graph> owned;
    PassContext* context = nullptr;
    std::string pass_name;
  };

  GraphHandle(std::shared_ptr<Source> source, GraphPath path);

  std::shared_ptr<Source> source_;
  GraphPath path_;
  std::unordered_multimap<std::string, NodeId> ids_by_name_;
  NodeId indexed_ = 0;  // Nodes below this id are in ids_by_name_.
};

// Lends a pass's graph to Python. Its handles expire when it ends, which needs the GIL.
class Loan {
 public:
  explicit Loan(PassContext& context);
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan();

  GraphHandle handle() const { return {source_, {}}; }

 private:
  std::shared_ptr<GraphHandle::Source> source_;
};

}  // namespace ge::bridge
