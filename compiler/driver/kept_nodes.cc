#include "compiler/driver/kept_nodes.h"

#include "compiler/console/console.h"
#include "compiler/ir/text_file.h"
#include "runtime_rt2/base/error.h"

namespace ge {

KeptNodes::KeptNodes(const std::string& path) : flag_("--keep_dtype=" + path) {
  if (path.empty()) return;
  for (const std::string& line : rt2::Split(ReadTextFile(path, flag_), '\n')) {
    const std::string_view name = rt2::Trim(line);
    if (!name.empty() && !name.starts_with('#')) listed_.emplace(name);
  }
}

KeptNodes::Place KeptNodes::PlaceOf(const GraphPath& path, NodeId id) {
  Place place;
  for (const SubgraphId step : path) place.insert(place.end(), {step.owner, step.index});
  place.push_back(id);
  return place;
}

// A constant, an If or a Loop computes nothing itself: its readers or its subgraphs do.
void KeptNodes::Keep(const Node& node, const std::string& listed_name) {
  const auto keep = [&](const Node& worker) {
    kept_for_[PlaceOf(PathOf(worker.graph()), worker.id())].insert(listed_name);
  };
  keep(node);
  if (node.Is("Const")) {
    for (const Use& use : node.output()->uses()) keep(*use.node);
  }
  for (size_t index = 0; index < node.subgraph_count(); ++index) {
    for (const Node* inner : node.subgraph(index).Nodes()) Keep(*inner, listed_name);
  }
}

void KeptNodes::Find(Graph& graph) {
  if (listed_.empty()) return;
  for (const Graph* part : WithSubgraphs(graph)) {
    for (const Node* node : part->Nodes()) {
      known_.insert(node->name());
      if (listed_.contains(node->name())) Keep(*node, node->name());
    }
  }
}

void KeptNodes::FollowFusion(const Fusion& fusion) {
  std::set<std::string> inherited;
  for (const NodeId id : fusion.before) {
    if (const auto kept = kept_for_.find(PlaceOf(fusion.graph, id)); kept != kept_for_.end())
      inherited.insert(kept->second.begin(), kept->second.end());
  }
  if (inherited.empty()) return;
  for (const NodeId id : fusion.after)
    kept_for_[PlaceOf(fusion.graph, id)].insert(inherited.begin(), inherited.end());
}

void KeptNodes::Follow(Graph& graph, const CompileReport& report) {
  if (listed_.empty()) return;
  for (const PassOutcome& pass : report.passes) {
    for (const Fusion& fusion : pass.report.fusions) FollowFusion(fusion);
  }
  Find(graph);
  std::set<std::string> lost = listed_;
  for (const Graph* part : WithSubgraphs(graph)) {
    const GraphPath path = PathOf(*part);
    for (const Node* node : part->Nodes()) {
      const auto kept = kept_for_.find(PlaceOf(path, node->id()));
      if (kept == kept_for_.end()) continue;
      names_.insert(node->name());
      for (const std::string& name : kept->second) lost.erase(name);
    }
  }
  for (const std::string& name : lost) {
    if (known_.contains(name)) continue;
    throw rt2::Error(rt2::Code::kInvalidArgument, "{}: the model has no node '{}'{}", flag_, name,
                     rt2::Suggestion(name, std::vector(known_.begin(), known_.end())));
  }
  if (lost.empty()) return;
  PrintLine(
      rt2::Text("Note: {} lists {}, which the passes removed; list any node that does that "
                "work now.",
                flag_, rt2::Join(lost)));
}

}  // namespace ge
