#pragma once

#include <cstddef>
#include <unordered_map>

#include "compiler/ir/graph.h"

namespace ge {

// Finds nodes of one graph that compute the same thing. Remembered nodes may be edited or removed,
// but not freed.
class EqualNodes {
 public:
  // An earlier node with the same op, inputs and attributes, or else null, and `node` is
  // remembered. A node with effects, control edges or subgraphs equals no other.
  Node* FindOrRemember(Node& node);

 private:
  std::unordered_multimap<size_t, Node*> by_hash_;
};

}  // namespace ge
