// Inputs that a model accepts, and what it computes from them.
#pragma once

#include <optional>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"
#include "runtime_rt2/base/error.h"
#include "runtime_rt2/model.h"

namespace ge {

struct Trial {
  std::vector<Tensor> inputs;
  std::vector<Tensor> outputs;

  bool IsInconclusive() const;  // Whether no output holds a number.
};

// `model` is `graph`, lowered. These throw Error(kInvalidInput) if it refuses the inputs, and
// Error(kUnsupported) if it draws random numbers that no input silences.
Trial GivenTrial(const Graph& graph, const rt2::Model& model, std::vector<Tensor> inputs);
// Makes two trials, or one for each of several gears.
std::vector<Trial> SeededTrials(const Graph& graph, const rt2::Model& model,
                                const std::optional<Gears>& gears);

bool RefusesInputs(const rt2::Error& error);

}  // namespace ge
