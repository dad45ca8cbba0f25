// If and Loop in a core graph. Their subgraphs are core graphs too, and their conditions and trip
// counts are scalars with known elements.
#pragma once

#include <vector>

#include "compiler/lowering/core/core_builder.h"

namespace ge {

bool HasUnbuiltSubgraphs(const Node& node);

// Adds what stands for such a node. An If that can only go one way becomes that branch.
std::vector<Value*> BuildControlFlow(CoreBuilder& builder, const Node& node);

}  // namespace ge
