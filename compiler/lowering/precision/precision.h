// The precision stage, which lies between the rewrites and emission. decisions.h has its result.
#pragma once

#include <memory>
#include <span>

#include "compiler/lowering/core/core_builder.h"

namespace ge {

// Takes all core graphs of a model at once, since they share their weights.
void ChoosePrecision(std::span<const std::unique_ptr<Graph>> blocks, CoreContext& context);

}  // namespace ge
