#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/options.h"
#include "compiler/lowering/plan/defaults.h"
#include "compiler/lowering/plan/weights.h"

namespace ge {

// A finished plan, and weights that have their places but have not been computed.
struct LoweredModel {
  std::vector<std::byte> plan;
  WeightSection weights;
  std::vector<std::unique_ptr<Graph>> graphs;  // What the weights are computed from.
  size_t steps = 0;
  std::vector<std::string> copied_states;  // Those that grow, but not in place.
};

class RewriteObserver;

// Runs the stages of lowering, up to the plan. `observer` may be null. `gear_graphs`, if given, run
// in place of `source`, which then only describes the model: one for each gear, or one if it has
// none.
LoweredModel LowerModel(const Graph& source, const LoweringOptions& options,
                        const ConstantEvaluator& evaluator, RewriteObserver* observer = nullptr,
                        std::span<const std::unique_ptr<Graph>> gear_graphs = {},
                        const Defaults& defaults = {});

}  // namespace ge
