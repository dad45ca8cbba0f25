// Running graphs inside the compiler, with the runtime's own kernels.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/constants.h"
#include "runtime_rt2/model.h"

namespace ge {

// `inputs` are in the order of the model's.
std::vector<Tensor> Evaluate(const rt2::Model& model, std::span<const Tensor> inputs);

// The outputs of a foldable node that reads only constants. Nothing if running it fails, as on an
// index out of range: that is an error only if a run reaches the node.
std::optional<std::vector<Tensor>> Fold(const Node& node);
// Likewise, where each input is the only output of its producer, and has the contents that
// `contents` gives.
using Contents = std::function<const Tensor*(const Value&)>;
std::optional<std::vector<Tensor>> Fold(const Node& node, const Contents& contents);

// The value of anything that IsConstant (constants.h).
Tensor ComputeConstant(const Value& value);

inline constexpr ConstantEvaluator kEvaluator = {Fold, ComputeConstant};

}  // namespace ge
