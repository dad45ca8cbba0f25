#include "compiler/verify/fallback_bodies.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "compiler/ir/op_def.h"
#include "compiler/lowering/core/graph_copier.h"
#include "compiler/passes/editing/node_order.h"
#include "compiler/passes/pass_runner.h"
#include "compiler/passes/replace.h"
#include "compiler/report/journal_player.h"

namespace ge {
namespace {

// What a node was joined to, which tells afterwards what took its place.
struct Edges {
  std::vector<Value*> inputs;
  std::vector<Use> readers;  // One for each output, up to the first that has none.
};

Edges EdgesOf(const Node& node) {
  Edges edges = {{node.inputs().begin(), node.inputs().end()}};
  for (const Value* output : node.outputs()) {
    if (output->uses().empty()) break;
    edges.readers.push_back(output->uses().front());
  }
  return edges;
}

// Null if the new nodes read anything but the old one's inputs.
std::unique_ptr<Graph> Extract(const Edges& edges, std::span<Node* const> added) {
  auto body = std::make_unique<Graph>("body");
  GraphCopier copier(*body);
  std::unordered_set<const Value*> copied = {nullptr};
  const auto all_copied = [&](std::span<Value* const> values) {
    return std::ranges::all_of(values, [&](const Value* value) { return copied.contains(value); });
  };
  for (const Value* input : edges.inputs) {
    copier.Map(input, body->AddInput("", {}));
    copied.insert(input);
  }
  for (const Node* node : SortAmongThemselves(added)) {
    if (!all_copied(node->inputs())) return nullptr;
    copier.Copy(*node);
    for (const Value* output : node->outputs()) copied.insert(output);
  }
  std::vector<Value*> outputs;
  for (const Use& reader : edges.readers) outputs.push_back(reader.node->input(reader.port));
  if (!all_copied(outputs)) return nullptr;
  for (Value*& output : outputs) output = copier.CopyFor(output);
  body->SetOutputs(std::move(outputs));
  return body;
}

Node* FindNode(Graph& root, const GraphPath& path, NodeId id) {
  const Graph* graph = FindGraph(root, path);
  Node* node = graph != nullptr ? graph->Find(id) : nullptr;
  return node != nullptr && !node->removed() ? node : nullptr;
}

}  // namespace

bool FallbackBodies::Learn(const Graph& before, const Journal& journal,
                           std::span<const Fusion> fusions) {
  const size_t known = bodies_.size();
  JournalPlayer player(before, journal);
  for (const Fusion& fusion : fusions) {
    const Node* node = FindNode(player.graph(), fusion.graph, fusion.before.front());
    const bool is_body =
        fusion.before.size() == 1 && node != nullptr && node->def().custom != nullptr;
    const Edges edges = is_body ? EdgesOf(*node) : Edges();
    player.PlayUntil(fusion.journal_size);
    if (!is_body) continue;
    std::vector<Node*> added;
    for (const NodeId id : fusion.after) added.push_back(&NodeAt(node->graph(), id));
    if (auto body = Extract(edges, added))
      bodies_.push_back({fusion.graph, node->id(), std::move(body)});
  }
  return bodies_.size() > known;
}

std::unique_ptr<Graph> FallbackBodies::InlineInto(const Graph& graph) const {
  std::unique_ptr<Graph> copy = graph.Clone();
  // Found first, since new nodes take ids that later versions give to others.
  std::vector<std::pair<Node*, const Graph*>> sites;
  for (const Body& body : bodies_) {
    if (Node* node = FindNode(*copy, body.path, body.node))
      sites.emplace_back(node, body.graph.get());
  }
  if (sites.empty()) return copy;
  const auto replace = [&](PassContext& context) {
    for (const auto& [node, body] : sites)
      ReplaceRegion(context.rewriter(), RegionOf(*node), *body);
  };
  PassContext context(*copy, "--verify");
  RunAndVerify(replace, context, OnError::kThrow);
  return copy;
}

}  // namespace ge
