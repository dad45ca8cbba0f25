// Running graphs inside the compiler, with the runtime's own kernels.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/options.h"
#include "runtime_rt2/model.h"

namespace ge {

// `inputs` are in the order of the model's.
std::vector<Tensor> Evaluate(const rt2::Model& model, std::span<const Tensor> inputs,
                             std::vector<rt2::StepRecord>* profile = nullptr);

// The model that an OM of this graph would hold, on the CPU. It does not need the graph afterwards.
std::shared_ptr<const rt2::Model> LoadOnCpu(const Graph& graph, const LoweringOptions& options);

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
