// Running one pass, with the inference and verification around it.
#pragma once

#include <functional>

#include "compiler/ops/inference.h"
#include "compiler/passes/pass_context.h"

namespace ge {

// Infers what it can. Returns kThrow if no node failed, so that a later failure is a pass's doing.
OnError InferBestEffort(Graph& graph);

// Runs a pass and, if it changed the graph, verifies and infers that and keeps its checks
// (check_keeper.h). Each rt2::Error is reworded to name the pass.
void RunAndVerify(const std::function<void(PassContext&)>& run, PassContext& context,
                  OnError on_error);

}  // namespace ge
