#include "compiler/lowering/rewrites/op_index.h"

#include <algorithm>

namespace ge {

void OpIndex::Find(std::span<const OpDef* const> ops, std::vector<Node*>& nodes) {
  for (; indexed_ < graph_.id_limit(); ++indexed_) {
    if (const OpDef* op = graph_.DefOf(indexed_)) ids_[op].push_back(indexed_);
  }
  std::vector<NodeId> ids;
  for (const OpDef* op : ops) {
    const auto found = ids_.find(op);
    if (found == ids_.end()) continue;
    const auto added = ids.insert(ids.end(), found->second.begin(), found->second.end());
    std::inplace_merge(ids.begin(), added, ids.end());
  }
  for (const NodeId id : ids) {
    if (graph_.DefOf(id) != nullptr) nodes.push_back(graph_.Find(id));
  }
}

}  // namespace ge
