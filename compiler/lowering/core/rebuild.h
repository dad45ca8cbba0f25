// From the graph that passes see to a core graph (core_builder.h), front to back.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "compiler/lowering/core/alternatives.h"
#include "compiler/lowering/core/core_builder.h"
#include "compiler/ops/core/control_flow.h"

namespace ge {

// An output has an unknown rank only if it comes straight from an If.
std::unique_ptr<Graph> BuildCoreGraph(const Graph& source, std::span<const SubgraphInput> inputs,
                                      CoreContext& context);

// Its steps, for a graph that is more than one source.
std::unique_ptr<Graph> NewCoreGraph(const std::string& name, CoreContext& context);
Value* AddCoreInput(CoreBuilder& builder, const SubgraphInput& input, const std::string& name);
// Adds the live nodes of `source` to the builder's graph, and returns its outputs.
std::vector<Alternatives> Inline(CoreBuilder& builder, const Graph& source,
                                 std::span<const Alternatives> inputs);

}  // namespace ge
