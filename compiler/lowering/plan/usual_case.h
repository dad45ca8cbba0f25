// Each open size of an input is a symbol of its own that may be 0, so little can be proved about a
// model as it stands. Nearly every run, though, has equal sizes wherever the exporter gave equal
// names, and no empty input. A model is lowered once more for that case, where it fuses far better.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/lowering/plan/model_interface.h"
#include "compiler/lowering/plan/plan_builder.h"
#include "compiler/ops/core/control_flow.h"

namespace ge {

class UsualCase {
 public:
  // Nothing if it would be no simpler than the general case. A size of a state that starts as 0 may
  // be 0, and one that starts as another number is taken to keep it.
  static std::optional<UsualCase> Of(const Graph& model, std::span<const State> states);

  const std::vector<SubgraphInput>& inputs() const { return inputs_; }

  // Whether a run is usual. It also binds the symbols of inputs(), which hold only if so.
  Register EmitGuard(PlanBuilder& plan) const;

 private:
  // Open sizes that are taken to be equal, and the one that stands for them.
  struct Group {
    Dims members;
    Bounds bounds = {1, kSizeBounds.max};
    Expr size;
  };

  std::vector<Group> groups_;
  std::vector<SubgraphInput> inputs_;
};

}  // namespace ge
