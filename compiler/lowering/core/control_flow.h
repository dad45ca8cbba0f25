// If and Loop in a core graph. Their subgraphs are core graphs too, and their conditions and trip
// counts are scalars with known elements.
#pragma once

#include <span>
#include <vector>

#include "compiler/lowering/core/alternatives.h"
#include "compiler/lowering/core/core_builder.h"

namespace ge {

bool HasUnbuiltSubgraphs(const Node& node);

// These add what stands for such a node, which may be of another graph, reading `inputs`. An If
// that can only go one way becomes that branch.
std::vector<Alternatives> AddIf(CoreBuilder& builder, const Node& node,
                                std::span<Value* const> inputs);
std::vector<Alternatives> AddLoop(CoreBuilder& builder, const Node& node,
                                  std::span<Value* const> inputs);
// Either of them, for a node of the builder's own graph.
std::vector<Value*> BuildControlFlow(CoreBuilder& builder, const Node& node);

Expr ReadScalar(CoreBuilder& builder, Value* value, DataType dtype);

}  // namespace ge
