// From the graph that passes see to a core graph (core_builder.h), front to back.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "compiler/lowering/core/core_builder.h"
#include "compiler/ops/core/control_flow.h"

namespace ge {

// An attribute of an If whose branches each end in a copy of the rest of the graph.
inline constexpr std::string_view kSplitByRank = "_split_by_rank";

// An output has an unknown rank only if it comes straight from an If.
std::unique_ptr<Graph> BuildCoreGraph(const Graph& source, std::span<const SubgraphInput> inputs,
                                      CoreContext& context);

// Adds the live nodes of `source` to the builder's graph, and returns its outputs.
std::vector<Value*> Inline(CoreBuilder& builder, const Graph& source,
                           std::span<Value* const> inputs);

}  // namespace ge
