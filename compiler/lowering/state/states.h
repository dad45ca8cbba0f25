#pragma once

#include <span>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/plan/model_interface.h"

namespace ge {

// How each state starts, lies in memory and is rewound. `core` is what `source` became, for any
// sizes. Throws if an output could not be fed to its input.
std::vector<State> FindStates(const Graph& source, Graph& core, std::span<const StatePair> pairs);

}  // namespace ge
