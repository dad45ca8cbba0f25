#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"
#include "runtime_rt2/contracts/activation.h"

namespace ge {

struct ActivationMatch {
  rt2::Activation activation;
  Value* result = nullptr;
  std::vector<const Node*> nodes;
};

// The element-wise nodes that alone read `x` and together are an activation that the kernels know.
// It goes by what they compute, so the order of factors and the place of constants do not matter.
std::optional<ActivationMatch> MatchActivation(const Value& x);

}  // namespace ge
