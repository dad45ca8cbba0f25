// A graph cannot run while it holds a custom op whose only body is what a later pass puts in its
// place. So --verify puts those replacements into the earlier versions of the graph.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/passes/fuse_report.h"

namespace ge {

class FallbackBodies {
 public:
  // Collects the bodies from what one pass did to `before`. True if it replaced a custom op.
  bool Learn(const Graph& before, const Journal& journal, std::span<const Fusion> fusions);

  // Returns a copy with those bodies in place. A node has the same id in all versions of a graph.
  std::unique_ptr<Graph> InlineInto(const Graph& graph) const;

 private:
  struct Body {
    GraphPath path;
    NodeId node;
    std::unique_ptr<Graph> graph;
  };

  std::vector<Body> bodies_;
};

}  // namespace ge
