// How a model is called: its inputs, outputs, state and gears, as the plan states them.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"
#include "compiler/lowering/plan/defaults.h"
#include "compiler/lowering/plan/plan_builder.h"

namespace ge {

// A tensor that a session keeps: see State in plan.fbs. Inputs are numbered as in the graph.
struct State {
  StatePair pair;
  std::vector<fb::StartSize> start;
  size_t axis = 0;
  fb::Rewind rewind = fb::Rewind::Refuse;
  bool grows = false;
};

// The exporter's name for an axis of a model's input, or "".
std::string DimName(const Node& input, size_t axis);

// The number that an input of the graph has among the plan's, which leave out the state.
uint32_t PlanInputIndex(uint32_t input, std::span<const StatePair> states);

// Also binds the symbols of the inputs. `core` is what `source` became.
PlanInterface DescribeModel(const Graph& source, const Graph& core, const LoweringOptions& options,
                            std::span<const State> states, PlanBuilder& plan);

// Adds the inputs that have a default. `values` are constants of a core graph. Returns the register
// that tells whether a run feeds any.
Register DescribeDefaults(const Defaults& defaults, std::span<Value* const> values,
                          PlanInterface& interface, PlanBuilder& plan);

}  // namespace ge
