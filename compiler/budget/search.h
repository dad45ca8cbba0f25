// Finds the cheapest formats that keep a model within its budget.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "compiler/budget/byte_weights.h"
#include "compiler/budget/choice.h"
#include "compiler/budget/measure.h"
#include "compiler/budget/samples.h"
#include "compiler/lowering/core/options.h"

namespace ge {

struct SearchRequest {
  Graph& graph;  // It is not changed.
  const LoweringOptions& lowering;
  double max_error;
  const Samples& samples;
  const UserMeasure* measure;  // Null for the built-in one.
  PluginHost& host;
  bool for_npu;
  std::function<void(const std::string&)> show_progress;
};

// The result, applied by ApplyChoice, has been run on every sample and was within the budget.
Choice Search(const SearchRequest& request, WeightRounder& rounder);

// "3 layers in 8 bits, 2 in 16 and 1 in float32"
std::string FormatCounts(std::span<const BudgetOutcome::Layer> layers);

}  // namespace ge
