// Parts of a graph that are replaced as a whole. Failures are Error(kInvalidGraph) unless stated.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

class Rewriter;

// Input and output i of a replacement stand for inputs[i] and outputs[i].
struct Region {
  std::vector<Node*> nodes;    // Not empty. A Const among them stays while it has other readers.
  std::vector<Value*> inputs;  // Null for one that is absent.
  std::vector<Value*> outputs;
};

Region RegionOf(Node& node);

// The nodes between a boundary's outputs and its inputs, each given as its readers in the region.
// Throws unless they are in one graph, hold no Data, and are read outside only through `outputs`.
Region RegionWithin(std::span<const std::vector<Use>> inputs, std::vector<Value*> outputs);

bool IsConst(const Node& node);

// A reader outside the region of a value that is neither one of its outputs nor a Const.
std::optional<Use> FindOutsideReader(const Region& region);

// A node on a path that leaves `nodes` and comes back, or null if there is no such path.
const Node* FindCycle(Rewriter& rewriter, std::span<Node* const> nodes);

struct FuseCheck {
  bool ok = true;
  std::string reason;
};

// Whether the nodes could become one. It edits nothing, and throws only for a removed node. Outside
// a pass, any Rewriter over their graph will do.
FuseCheck CanFuse(Rewriter& rewriter, std::span<Node* const> nodes);

}  // namespace ge
