#include "compiler/driver/kept_nodes.h"

#include <utility>

#include "compiler/console/console.h"
#include "compiler/ir/unrolled_from.h"
#include "compiler/onnx/op_names.h"
#include "runtime_rt2/base/error.h"

namespace ge {

using Kind = PrecisionRequest::Kind;

KeptNodes::KeptNodes(std::vector<PrecisionRequest> requests) : requests_(std::move(requests)) {
  for (size_t i = 0; i < requests_.size(); ++i) {
    const PrecisionRequest& request = requests_[i];
    if (request.kind == Kind::kAll) for_all_.insert(i);
    if (request.kind == Kind::kNode) by_name_[request.name].insert(i);
    if (request.kind != Kind::kOpType) continue;
    by_type_[request.name].insert(i);
    // A viewer shows the user ONNX's names for the types.
    for (const onnx::OpName& row : onnx::OpNames()) {
      if (row.onnx == request.name && row.direction != onnx::Direction::kExport)
        by_type_[std::string(row.op)].insert(i);
    }
  }
}

KeptNodes::Place KeptNodes::PlaceOf(const GraphPath& path, NodeId id) {
  Place place;
  for (const SubgraphId step : path) place.insert(place.end(), {step.owner, step.index});
  place.push_back(id);
  return place;
}

// A constant, an If or a Loop computes nothing itself: its readers or its subgraphs do.
void KeptNodes::Keep(const Node& node, const Requests& requests) {
  if (requests.empty()) return;
  found_.insert(requests.begin(), requests.end());
  const auto keep = [&](const Node& worker) {
    kept_for_[PlaceOf(PathOf(worker.graph()), worker.id())].insert(requests.begin(),
                                                                   requests.end());
  };
  keep(node);
  if (node.Is("Const")) {
    for (const Use& use : node.output()->uses()) keep(*use.node);
  }
  for (size_t index = 0; index < node.subgraph_count(); ++index) {
    for (const Node* inner : node.subgraph(index).Nodes()) Keep(*inner, requests);
  }
}

void KeptNodes::Find(Graph& graph) {
  if (requests_.empty()) return;
  for (const Graph* part : WithSubgraphs(graph)) {
    for (const Node* node : part->Nodes()) {
      Keep(*node, for_all_);
      const auto* loops = std::get_if<std::vector<std::string>>(node->FindAttr(kUnrolledFrom));
      std::vector<std::string> names = loops != nullptr ? *loops : std::vector<std::string>();
      names.push_back(node->name());
      for (const std::string& name : names) {
        known_names_.insert(name);
        if (const auto named = by_name_.find(name); named != by_name_.end())
          Keep(*node, named->second);
      }
      if (const auto typed = by_type_.find(node->type()); typed != by_type_.end())
        Keep(*node, typed->second);
    }
  }
}

void KeptNodes::FollowFusion(const Fusion& fusion) {
  Requests inherited;
  for (const NodeId id : fusion.before) {
    if (const auto kept = kept_for_.find(PlaceOf(fusion.graph, id)); kept != kept_for_.end())
      inherited.insert(kept->second.begin(), kept->second.end());
  }
  if (inherited.empty()) return;
  for (const NodeId id : fusion.after)
    kept_for_[PlaceOf(fusion.graph, id)].insert(inherited.begin(), inherited.end());
}

void KeptNodes::Follow(Graph& graph, const CompileReport& report) {
  if (requests_.empty()) return;
  for (const PassOutcome& pass : report.passes) {
    for (const Fusion& fusion : pass.report.fusions) FollowFusion(fusion);
  }
  Find(graph);
  Requests met;
  for (const Graph* part : WithSubgraphs(graph)) {
    const GraphPath path = PathOf(*part);
    for (const Node* node : part->Nodes()) {
      const auto kept = kept_for_.find(PlaceOf(path, node->id()));
      if (kept == kept_for_.end()) continue;
      names_.insert(node->name());
      for (const size_t i : kept->second) {
        met.insert(i);
        if (requests_[i].stays_on_cpu) cpu_names_.insert(node->name());
      }
    }
  }
  ReportUnmet(met);
}

void KeptNodes::ReportUnmet(const Requests& met) const {
  std::map<std::string, std::set<std::string>> absent;  // By flag.
  std::map<std::string, std::set<std::string>> removed;
  for (size_t i = 0; i < requests_.size(); ++i) {
    const PrecisionRequest& request = requests_[i];
    if (met.contains(i)) continue;
    if (request.must_exist && !found_.contains(i)) {
      throw rt2::Error(
          rt2::Code::kInvalidArgument, "{}: the model has no node '{}'{}", request.flag,
          request.name,
          rt2::Suggestion(request.name, std::vector(known_names_.begin(), known_names_.end())));
    }
    (found_.contains(i) ? removed : absent)[request.flag].insert(request.name);
  }
  for (const auto& [flag, names] : absent) {
    PrintLine(
        rt2::Text("Note: {} lists {}, which the model does not have.", flag, rt2::Join(names)));
  }
  for (const auto& [flag, names] : removed) {
    PrintLine(
        rt2::Text("Note: {} lists {}, which the passes removed; list any node that does that "
                  "work now.",
                  flag, rt2::Join(names)));
  }
}

}  // namespace ge
