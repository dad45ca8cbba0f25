#pragma once

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// Finds the common subexpressions of one graph. Remembered nodes may be edited or removed, but not
// freed.
class EqualNodes {
 public:
  // An earlier node with the same op, inputs and attributes, or else null, and `node` is
  // remembered. A node with effects, control edges or subgraphs equals no other.
  Node* FindOrRemember(Node& node);

 private:
  Node* FindAmongReaders(const Value& input, const Node& node) const;
  Node* FindByHash(const Node& node);

  std::vector<bool> remembered_;  // By id.
  // Most nodes have an input with few readers, among which any duplicate is. So nodes are hashed
  // only when one comes that has not: those with inputs, and those without.
  std::vector<Node*> unhashed_[2];
  std::unordered_multimap<size_t, Node*> by_hash_;
};

}  // namespace ge
