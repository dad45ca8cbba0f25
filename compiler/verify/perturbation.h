// A model amplifies rounding where it quantises, compares or cancels, and no fixed tolerance can
// allow for that. Running it with other rounding shows by how much.
#pragma once

#include <cstddef>
#include <memory>

#include "compiler/ir/graph.h"

namespace ge {

inline constexpr size_t kPerturbations = 4;

// A copy in which each op's result loses its last bits. Exact values, such as those of masks, stay
// exact, and equal ones equal. Where an even variant rounds up the next one rounds down, so a value
// near a tie crosses it in one of them.
std::unique_ptr<Graph> WithPerturbedRounding(const Graph& graph, size_t variant);

}  // namespace ge
