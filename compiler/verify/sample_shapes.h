// Input shapes that a model accepts, found by solving the checks that it would make at run time.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"

namespace ge {

class SampleShapes {
 public:
  struct Condition {
    Expr holds;
    bool required;  // Otherwise it is a branch's, or only keeps a tensor from being trivial.
  };

  // `graph` must outlive it. Throws if it cannot be lowered.
  SampleShapes(const Graph& graph, std::optional<Gears> gears);

  // Not all that a model requires shows in its checks, so there are several places to start from.
  static size_t GuessCount();
  // Returns a shape for each input. If the checks cannot all be met, the model will say which.
  std::vector<Ints> Solve(size_t guess, size_t gear) const;

 private:
  void AddConditions(Graph& core);

  const Graph& graph_;
  std::optional<Gears> gears_;
  std::vector<Condition> conditions_;  // The required ones first, in the order of their ops.
};

}  // namespace ge
