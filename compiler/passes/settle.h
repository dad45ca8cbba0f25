// What comes before and after each pass.
#pragma once

#include <functional>

#include "compiler/ops/inference.h"
#include "compiler/passes/pass_context.h"

namespace ge {

// Infers what it can. Returns kThrow if no node failed, so that a later failure is a pass's doing.
OnError InferBestEffort(Graph& graph);

// Verifies and infers a graph that has been edited, and drops the checks on sizes that are gone.
void Settle(Graph& graph, OnError on_error);

// Runs a pass and, if it changed the graph, settles that and keeps its checks (check_keeper.h).
// Each rt2::Error is reworded to name the pass.
void RunAndSettle(const std::function<void(PassContext&)>& run, PassContext& context,
                  OnError on_error);

}  // namespace ge
