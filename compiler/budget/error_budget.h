// --max_error: gives each layer of a graph the narrowest format that its budget allows.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compiler/budget/measure.h"
#include "compiler/budget/options.h"
#include "compiler/budget/samples.h"
#include "compiler/caching/caching_host.h"
#include "compiler/lowering/core/options.h"
#include "compiler/report/compile_report.h"
#include "compiler/report/progress.h"

namespace ge {

class ErrorBudget {
 public:
  // Nothing if no flag asks for one. Throws if the flags do not fit together, or if the samples are
  // too few or cannot be read.
  static std::optional<ErrorBudget> From(const BudgetOptions& options,
                                         const std::string& precision_mode, bool for_npu);

  // Edits the graph, which is ready to be lowered, and the options for that. Prints the outcome.
  BudgetOutcome Spend(Graph& graph, LoweringOptions& lowering, CachingHost& host,
                      Progress& progress) const;

 private:
  ErrorBudget(double max_error, const BudgetOptions& options, bool for_npu);

  cache::Digest KeyOf(Graph& graph, const LoweringOptions& lowering) const;
  std::string Summary(const BudgetOutcome& outcome) const;

  double max_error_;
  bool for_npu_;
  std::optional<UserMeasure> measure_;
  Samples samples_;
};

}  // namespace ge
