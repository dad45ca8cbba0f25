// A file holds a weight once for each form in which it is read: as it is, scaled, or joined with
// others. So a rewrite gives a weight a new form only if all its readers in the first block want
// that form, and the general block then reads that form too, even where it would not choose it.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// The forms that the first block chose, by the ConstantKey that the weight had before.
struct WeightForms {
  struct Scale {
    bool divides;
    Tensor factors;  // One, or one for each channel of the result.
  };
  struct Scaled {
    std::string form;
    std::vector<Scale> scales;
  };
  struct Joined {
    const Value* all;  // In the first block.
    int64_t first_column;
  };

  std::map<std::string, Scaled> scaled;
  std::map<std::string, Joined> joined;
};

// Whether it is a constant that is large enough for a second copy to matter.
bool IsLargeWeight(const Value& value);

// For each product that would change its weights, a text that is equal where the results are.
using WantedForms = std::unordered_map<const Node*, std::string>;

// For each of those products whose large weights some node in `graphs` needs in another form, that
// node. A transpose, cast or multiple of a weight counts as a form of it.
std::unordered_map<const Node*, const Node*> FindConflicts(std::span<Graph* const> graphs,
                                                           const WantedForms& wanted);

}  // namespace ge
