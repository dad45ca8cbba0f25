// The back end's entry point: from a graph to the bytes of an OM file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"
#include "compiler/lowering/plan/defaults.h"
#include "runtime_rt2/format/container.h"

namespace ge {

class RewriteObserver;

struct OmSummary {
  size_t steps = 0;  // Where sizes are open, those of the usual case.
  uint64_t plan_bytes = 0;
  uint64_t weight_bytes = 0;
  std::vector<std::string> copied_states;  // Those that grow, but not in place.
};

// `graph` is verified and its inputs are typed; the bounds of their symbols are the ranges that the
// model accepts. All other types are inferred anew. Weights are computed and handed to `sink` one
// at a time. The bytes depend on nothing but the graph and the options. `observer` hears of the
// rewrites before the first byte. `gear_graphs` are as for LowerModel.
OmSummary WriteOm(const Graph& graph, const LoweringOptions& options,
                  const rt2::OmStream::Sink& sink, RewriteObserver* observer = nullptr,
                  std::span<const std::unique_ptr<Graph>> gear_graphs = {},
                  const Defaults& defaults = {});

std::vector<std::byte> OmBytes(const Graph& graph, const LoweringOptions& options = {},
                               std::span<const std::unique_ptr<Graph>> gear_graphs = {});

}  // namespace ge
