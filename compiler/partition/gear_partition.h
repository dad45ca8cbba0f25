// Where the nodes of one gear run, as far as the target has answered.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "compiler/partition/cut.h"
#include "compiler/partition/part_onnx.h"
#include "compiler/partition/part_op.h"
#include "compiler/report/npu_outcome.h"

namespace ge {

class GearPartition {
 public:
  struct PlacedPart {
    Part part;
    PartOutline outline;
    bool checked = false;  // The target has taken it just as it is.
    PartCode code;
    bool from_cache = false;

    std::string Label() const;  // For messages.
  };

  // `graph` is a fixed graph (fixed_graph.h). `kept_nodes` stay on the CPU.
  GearPartition(std::unique_ptr<Graph> graph, const std::set<std::string>& kept_nodes);

  const Graph& graph() const { return *graph_; }
  const Operations& operations() const { return operations_; }
  std::vector<PlacedPart>& parts() { return parts_; }
  const std::vector<PlacedPart>& parts() const { return parts_; }

  void Refuse(const Node& node, std::string reason);  // The first reason for a node stands.
  bool Refuses(std::string_view type) const;          // Any node of that op.
  // Chooses the parts anew. One that is as before keeps what is known of it.
  void Recut(const std::optional<PartCosts>& costs);

  std::unique_ptr<Graph> WithPartNodes() const;  // Once the parts have their code.
  NpuOutcome::Gear Outcome() const;

 private:
  // For each QDQ group that has a refused node, the first.
  std::map<const Node*, const Node*> RefusedGroups() const;
  bool TryCut(const std::optional<PartCosts>& costs);

  std::unique_ptr<Graph> graph_;
  Operations operations_;
  std::vector<std::string> refusals_;  // By node id.
  std::vector<PlacedPart> parts_;
};

}  // namespace ge
