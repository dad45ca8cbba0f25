#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/report/compile_report.h"

namespace ge {

// The nodes that --keep_dtype lists, and those that come to do their work.
class KeptNodes {
 public:
  explicit KeptNodes(const std::string& path);  // An empty path lists none.

  // Call these before and after the passes. Follow throws Error(kInvalidArgument) for a listed name
  // that is in neither graph.
  void Find(Graph& graph);
  void Follow(Graph& graph, const CompileReport& report);

  const std::set<std::string>& names() const { return names_; }

 private:
  // The owner and index of each graph around a node, and then its id.
  using Place = std::vector<NodeId>;

  static Place PlaceOf(const GraphPath& path, NodeId id);
  void Keep(const Node& node, const std::string& listed_name);
  void FollowFusion(const Fusion& fusion);

  std::string flag_;
  std::set<std::string> listed_;
  std::set<std::string> known_;
  std::map<Place, std::set<std::string>> kept_for_;  // The listed names that each node answers to.
  std::set<std::string> names_;
};

}  // namespace ge
