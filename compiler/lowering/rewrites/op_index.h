#pragma once

#include <tsl/robin_map.h>

#include <span>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// The nodes of a growing graph by their op, so that no rewrite need sweep over all of them.
class OpIndex {
 public:
  explicit OpIndex(const Graph& graph) : graph_(graph) {}

  // Appends the live nodes of these ops, oldest first.
  void Find(std::span<const OpDef* const> ops, std::vector<Node*>& nodes);

 private:
  const Graph& graph_;
  NodeId indexed_ = 0;  // The first id that has not been seen.
  tsl::robin_map<const OpDef*, std::vector<NodeId>> ids_;
};

}  // namespace ge
