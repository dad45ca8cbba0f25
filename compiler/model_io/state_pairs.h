// The flag --state: which outputs a session feeds back to which inputs.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"

namespace ge {

// `flag` is "INPUT:OUTPUT;...", where a * on both sides stands for the same text.
std::vector<StatePair> PairStates(std::string_view flag, const Graph& graph);

// A value for the flag, if the graph has inputs named past... and outputs named present...; else
// "".
std::string SuggestedState(const Graph& graph);

}  // namespace ge
