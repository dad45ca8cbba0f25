// Decides which of a model's inputs with a default a run may feed.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/lowering/core/options.h"
#include "compiler/lowering/plan/defaults.h"

namespace ge {

class DefaultInputs {
 public:
  struct Stages {
    // The model with these as inputs.
    std::function<std::unique_ptr<Graph>(const std::vector<std::string>& names)> import;
    // Takes it to the brink of lowering. Null if only the model's own graph can get there.
    std::function<void(Graph&)> prepare;
  };

  // As ImportOptions::on_default.
  void Note(const std::string& name, std::optional<Tensor> value);
  // One that the model needs at compile time stays a constant, with a note.
  Defaults Choose(const Graph& model, const Stages& stages, const LoweringOptions& options) const;

 private:
  std::vector<std::string> names_;
  std::unordered_map<std::string, Tensor> values_;
  std::vector<std::string> weights_;
};

}  // namespace ge
