// How a model is called: its inputs, outputs and gears, as the plan states them.
#pragma once

#include <cstddef>
#include <string>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"
#include "compiler/lowering/plan/plan_builder.h"

namespace ge {

// The exporter's name for an axis of a model's input, or "".
std::string DimName(const Node& input, size_t axis);

// Also binds the symbols of the inputs. `core` is what `source` became.
PlanInterface DescribeModel(const Graph& source, const Graph& core, const LoweringOptions& options,
                            PlanBuilder& plan);

}  // namespace ge
