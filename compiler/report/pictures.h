#pragma once

#include <span>
#include <string>
#include <vector>

#include "compiler/passes/pass_context.h"

namespace ge {

struct DrawnNode {
  NodeId id;
  std::string name;
  std::string op;
  std::string result;  // The types of its outputs.
  std::string attributes;
  std::vector<NodeId> inputs;
  bool outside;  // It only feeds the fusion.
};

struct FusionPicture {
  std::string graph;  // Empty for the outermost one.
  std::vector<DrawnNode> before;
  std::vector<DrawnNode> after;
};

// Of nodes that are all still in the graph.
FusionPicture DrawFusion(const Graph& graph, std::span<const NodeId> before,
                         std::span<const NodeId> after);

// One for each fusion of a finished pass whose removed nodes have not been freed. They come from
// the journal, so a pass that the cache replayed has them too. `before` is the graph that it was
// given.
std::vector<FusionPicture> DrawFusions(const Graph& before, const PassContext& context);

}  // namespace ge
