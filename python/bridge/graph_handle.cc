#include "python/bridge/graph_handle.h"

#include <algorithm>

#include "compiler/ops/inference.h"
#include "compiler/passes/replace.h"
#include "runtime_rt2/base/error.h"

namespace ge::bridge {

using rt2::Code;
using rt2::Error;

std::optional<Port> PortOf(const Value* value) {
  if (value == nullptr) return std::nullopt;
  return Port(value->producer().id(), value->port());
}

std::vector<NodeId> Ids(std::span<Node* const> nodes) {
  std::vector<NodeId> ids;
  for (const Node* node : nodes) ids.push_back(node->id());
  return ids;
}

GraphHandle::GraphHandle(std::shared_ptr<Graph> owned) : source_(std::make_shared<Source>()) {
  source_->owned = std::move(owned);
}

GraphHandle::GraphHandle(std::shared_ptr<Source> source, GraphPath path)
    : source_(std::move(source)), path_(std::move(path)) {}

GraphHandle GraphHandle::For(const Graph& graph) const { return {source_, PathOf(graph)}; }

bool GraphHandle::Contains(const GraphHandle& other) const {
  return source_ == other.source_ && path_.size() <= other.path_.size() &&
         std::equal(
             path_.begin(), path_.end(), other.path_.begin(),
             [](SubgraphId a, SubgraphId b) { return a.owner == b.owner && a.index == b.index; });
}

PassContext* GraphHandle::context() const {
  if (source_->owned == nullptr && source_->context == nullptr) {
    throw Error(
        Code::kPluginFailed,
        "this graph or node was lent to pass '{}', which has ended, so it has expired; keep "
        "names or values, not nodes",
        source_->pass_name);
  }
  return source_->context;
}

Graph& GraphHandle::graph() const {
  const PassContext* pass = context();
  return GraphAt(pass != nullptr ? pass->graph() : *source_->owned, path_);
}

Node& GraphHandle::node(NodeId id) const {
  Node& found = NodeAt(graph(), id);
  if (found.removed()) {
    throw Error(Code::kInvalidGraph, "{} has been removed from the graph", found.Label());
  }
  return found;
}

Value* GraphHandle::output(Port port) const {
  const Node& producer = node(port.first);
  if (port.second < 0) {
    throw Error(Code::kInvalidGraph, "{} has no output {}", producer.Label(), port.second);
  }
  return producer.output(port.second);
}

std::vector<Node*> GraphHandle::nodes(const std::vector<NodeId>& ids) const {
  std::vector<Node*> found;
  for (const NodeId id : ids) found.push_back(&node(id));
  return found;
}

std::vector<Value*> GraphHandle::outputs(const std::vector<Port>& ports) const {
  std::vector<Value*> found;
  for (const Port& port : ports) found.push_back(output(port));
  return found;
}

std::optional<NodeId> GraphHandle::FindNode(const std::string& name) {
  const Graph& nodes = graph();
  for (; indexed_ < nodes.id_limit(); ++indexed_) {
    if (const Node* added = nodes.Find(indexed_)) ids_by_name_.emplace(added->name(), indexed_);
  }
  std::optional<NodeId> first;
  for (auto [entry, end] = ids_by_name_.equal_range(name); entry != end; ++entry) {
    const NodeId id = entry->second;
    if (!NodeAt(nodes, id).removed() && (!first || id < *first)) first = id;
  }
  return first;
}

std::unique_ptr<Graph> GraphHandle::InferredCopy() const {
  std::unique_ptr<Graph> copy = graph().Clone();
  Verify(*copy);
  ResolveUntypedConsts(*copy);
  InferGraph(*copy);
  return copy;
}

std::shared_ptr<const Graph> GraphHandle::Share() const {
  if (source_->owned != nullptr && path_.empty()) return source_->owned;
  return graph().Clone();
}

Loan::Loan(PassContext& context) : source_(std::make_shared<GraphHandle::Source>()) {
  source_->context = &context;
  source_->pass_name = context.pass_name();
}

Loan::~Loan() { source_->context = nullptr; }

}  // namespace ge::bridge
