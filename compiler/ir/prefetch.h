// Prefetching for loops over all the nodes of a graph, which may be far larger than the caches.
#pragma once

#include <cstddef>
#include <span>

#include "compiler/ir/graph.h"

namespace ge {

// Asks for the nodes that come soon after nodes[index], and then for what they point to.
void PrefetchAfter(std::span<const Node* const> nodes, size_t index);

// Calls visit(node) for each. A visit must not free the nodes after it.
template <class Visitor>
void VisitEach(std::span<Node* const> nodes, Visitor visit) {
  for (size_t index = 0; index < nodes.size(); ++index) {
    PrefetchAfter(nodes, index);
    visit(*nodes[index]);
  }
}

}  // namespace ge
