#pragma once

#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// A copy of `node` that reads other values, in the formats in which it read its own, and is to be
// inferred anew.
NodeSpec Reading(const Node& node, std::vector<Value*> inputs);

// Copies nodes of other graphs into one, producers first, with their types and shape info.
class GraphCopier {
 public:
  explicit GraphCopier(Graph& target) : target_(target) {}

  Node& Copy(const Node& node);
  // Readers of `original` will read `copy`.
  void Map(const Value* original, Value* copy) { copies_[original] = copy; }
  Value* CopyFor(const Value* original) const;

 private:
  Graph& target_;
  std::unordered_map<const Value*, Value*> copies_;
};

}  // namespace ge
