// Takes a graph from import to the brink of lowering, and keeps the report of the whole compile.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "compiler/driver/rewrite_reporter.h"
#include "compiler/ops/inference.h"
#include "compiler/passes/pass_options.h"
#include "compiler/passes/registry.h"
#include "compiler/passes/switches.h"
#include "compiler/report/compile_report.h"
#include "compiler/report/dumps.h"
#include "compiler/report/progress.h"
#include "compiler/verify/verifier.h"

namespace ge {

class PassExecutor {
 public:
  // Throws for a bad option, such as the name of a pass that does not exist.
  PassExecutor(PassRegistry registry, PassOptions options, Progress& progress);

  // Best-effort inference, the first phase, inference, and the other phases. The graph is verified
  // and inferred after each pass that changed it.
  void Run(Graph& graph);
  // The same for another form of the model, of which nothing is reported, dumped or verified.
  void RunUnreported(Graph& graph);

  // For lowering `graph`: the rewrites that are switched off, and what reports on the others.
  const std::set<std::string>& rewrites_off() const { return rewrites_off_; }
  RewriteReporter ReporterFor(const Graph& graph);

  // These throw if --require_fusion, for what has run so far, or --verify, is not satisfied.
  void CheckRequiredFusions() const;
  void VerifyOm(const WrittenOm& om);

  void NoteVerified(const std::string& text);  // Prints it too.
  void NoteNpu(NpuOutcome outcome) { report_.npu = std::move(outcome); }

  const CompileReport& report() const { return report_; }

  void NoteCache(std::vector<CacheOutcome> outcomes) { report_.cache = std::move(outcomes); }
  void NoteBudget(BudgetOutcome outcome) { report_.budget = std::move(outcome); }
  // Writes fusion_result.json and the report. `failure` is the message of a build that failed.
  void WriteReports(const std::string& failure = "");

 private:
  void RunPass(const PassDef& pass, Graph& graph, OnError on_error);
  void TakeSnapshot(const Graph& graph);

  PassRegistry registry_;
  PassOptions options_;
  Progress& progress_;
  std::vector<std::string> pass_names_;  // Sorted.
  std::vector<std::string> names_;       // Likewise, with those of the rewrites.
  PassSwitches switches_;
  std::set<std::string> rewrites_off_;
  std::set<std::string> explained_;
  std::map<std::string, size_t> required_fusions_;
  GraphDumper dumper_;
  std::optional<Verifier> verifier_;
  std::shared_ptr<const Graph> snapshot_;  // Kept only for --report.
  CompileReport report_;
  uint64_t revision_ = 0;  // See PassContext::revision.
};

}  // namespace ge
