#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/driver/precision_requests.h"
#include "compiler/ir/graph.h"
#include "compiler/report/compile_report.h"

namespace ge {

// The nodes that are to keep the model's precision, and those that come to do their work.
class KeptNodes {
 public:
  explicit KeptNodes(std::vector<PrecisionRequest> requests);

  // Call these before and after the passes. Follow throws Error(kInvalidArgument) for a name that
  // must exist and is in neither graph.
  void Find(Graph& graph);
  void Follow(Graph& graph, const CompileReport& report);

  const std::set<std::string>& names() const { return names_; }
  const std::set<std::string>& cpu_names() const { return cpu_names_; }  // No NPU may take these.

 private:
  // The owner and index of each graph around a node, and then its id.
  using Place = std::vector<NodeId>;
  using Requests = std::set<size_t>;  // Indices.

  static Place PlaceOf(const GraphPath& path, NodeId id);
  void Keep(const Node& node, const Requests& requests);
  void FollowFusion(const Fusion& fusion);
  void ReportUnmet(const Requests& met) const;

  std::vector<PrecisionRequest> requests_;
  std::map<std::string, Requests> by_name_;
  std::map<std::string, Requests> by_type_;
  Requests for_all_;
  std::set<std::string> known_names_;
  Requests found_;
  std::map<Place, Requests> kept_for_;
  std::set<std::string> names_;
  std::set<std::string> cpu_names_;
};

}  // namespace ge
