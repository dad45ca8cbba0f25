#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/rewrites/match.h"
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

// The same for the activation of `x` that `curve` is part of, whatever else reads `x`.
Matched<ActivationMatch> MatchActivationThrough(const Value& x, const Node& curve);

// Where MatchActivation finds none: no candidate, unless `x` goes through a curve.
Decline WhyNoActivation(const Value& x);
// A node that applies a curve, such as Relu, Tanh or Erf, to a polynomial of `x`. It may be null.
const Node* FindCurve(const Value& x);

}  // namespace ge
