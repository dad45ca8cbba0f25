// Groups the nodes that depend on values with alternatives (alternatives.h). A region is built once
// for each alternative, as one piece, so its nodes still fuse and know each other's sizes. It ends
// where another open rank begins or comes in, which keeps the copies from multiplying.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

bool SqueezesAll(const Node& node);  // A Squeeze that has no axes.

class RankRegions {
 public:
  using HasAlternatives = std::function<bool(const Value*)>;
  using Build = std::function<void(std::span<Node* const>)>;

  RankRegions(HasAlternatives has_alternatives, Build build);

  // Offered each node, producers first. False if it belongs to no region: all that it reads has
  // then been built.
  bool Takes(Node& node);
  void BuildAll();

 private:
  struct Region {
    std::vector<Node*> nodes;
    bool has_effects = false;
  };

  void Add(Node& node, size_t region);
  void Close(size_t region);

  HasAlternatives has_alternatives_;
  Build build_;
  std::map<size_t, Region> open_;
  // The region that computes a value, or that reads its alternatives. It may be closed.
  std::unordered_map<const Value*, size_t> region_of_;
  size_t count_ = 0;
};

}  // namespace ge
