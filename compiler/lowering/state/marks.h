// Which nodes update a state where it lies. The marks are attributes, so dumps show them.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "compiler/ir/graph.h"
#include "compiler/lowering/plan/model_interface.h"

namespace ge {

// For a core graph that is ready to be emitted. Returns whether the state is ever copied to grow.
bool MarkStateUpdates(Graph& model, const State& state, uint32_t index);

// The state that a Concat appends to, or a scatter writes into.
std::optional<uint32_t> UpdatedState(const Node& node);
// The outputs of a graph that are state and need no delivery, since they lie where they belong.
std::span<const int64_t> OutputsInPlace(const Graph& graph);

}  // namespace ge
