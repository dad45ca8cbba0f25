#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/options.h"

namespace ge {

// What an inferred graph computes when nothing in it is fused, for holding other graphs against.
class Baseline {
 public:
  // Without `inputs` it uses two seeded sets. Throws Error(kInvalidInput) if the graph refuses
  // them, and another Error if it cannot be lowered.
  explicit Baseline(const Graph& graph,
                    const std::optional<std::vector<Tensor>>& inputs = std::nullopt);

  // How the graph's outputs differ by more than rounding, if they do.
  std::optional<std::string> Compare(const Graph& graph,
                                     const LoweringOptions& options = {.optimize = false}) const;

  size_t trial_count() const { return trials_.size(); }
  bool has_only_nan() const;  // Then agreeing with it proves little.

 private:
  struct Trial {
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
  };

  void AddTrial(const Graph& graph, std::vector<Tensor> inputs);
  void AddSeededTrials(const Graph& graph);

  std::vector<std::string> output_names_;
  double tolerance_;
  std::vector<Trial> trials_;
};

}  // namespace ge
