#include "compiler/driver/pass_executor.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <chrono>
#include <utility>

#include "compiler/console/console.h"
#include "compiler/passes/pass_runner.h"
#include "compiler/report/explanation.h"
#include "compiler/report/report_files.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;

struct Stage {
  Phase phase;
  const char* name;
  const char* dump;  // GE's name for the graph after it.
};

constexpr std::array<Stage, 6> kStages = {{
    {Phase::kBeforeInferShape, "BEFORE_INFER_SHAPE", "RunCustomPassBeforeInfershape"},
    {Phase::kAfterInferShape, "AFTER_INFER_SHAPE", "RunCustomPass_AfterInferShape"},
    {Phase::kBuiltinFusion, "built-in fusion", "AfterBuiltinFusion"},
    {Phase::kAfterBuiltinFusionPass, "AFTER_BUILTIN_FUSION_PASS",
     "RunCustomPassAfterBuiltinFusionPass"},
    {Phase::kBuiltinCleanUp, "built-in clean-up", "AfterBuiltinCleanUp"},
    {Phase::kAfterOriginGraphOptimize, "AFTER_ORIGIN_GRAPH_OPTIMIZE",
     "RunCustomPassAfterOriginGraphOptimize"},
}};

std::pair<std::string, size_t> ParseRequirement(const std::string& text,
                                                std::span<const std::string> names) {
  const std::string where = Text("--require_fusion={}", text);
  const size_t colon = text.rfind(':');
  const char* end = text.data() + text.size();
  size_t count = 0;
  const auto [stop, error] =
      std::from_chars(colon != std::string::npos ? &text[colon + 1] : end, end, count);
  if (error != std::errc() || stop != end) {
    throw Error(Code::kInvalidArgument,
                "{}: it must be PASS:N, where N is the least number of fusions", where);
  }
  RequirePassNamed(text.substr(0, colon), names, where);
  return {text.substr(0, colon), count};
}

uint64_t NewRevision() {
  static std::atomic<uint64_t> last = 0;
  return ++last;
}

std::vector<std::string> WithRewrites(const std::vector<std::string>& pass_names) {
  std::vector<std::string> names = pass_names;
  for (const Rewrite& rewrite : Rewrites()) names.push_back(FlagName(rewrite, pass_names));
  std::ranges::sort(names);
  return names;
}

}  // namespace

PassExecutor::PassExecutor(PassRegistry registry, PassOptions options, Progress& progress)
    : registry_(std::move(registry)),
      options_(std::move(options)),
      progress_(progress),
      pass_names_(registry_.SortedNames()),
      names_(WithRewrites(pass_names_)),
      switches_(options_, names_),
      explained_(options_.explain.begin(), options_.explain.end()) {
  for (const std::string& name : options_.explain) RequirePassNamed(name, names_, "--explain");
  for (const std::string& text : options_.require_fusion) {
    const auto [name, count] = ParseRequirement(text, names_);
    required_fusions_[name] = std::max(required_fusions_[name], count);
  }
  for (const Rewrite& rewrite : Rewrites()) {
    const std::string name = FlagName(rewrite, pass_names_);
    if (switches_.IsOnByName(name)) continue;
    if (rewrite.required) {
      throw Error(Code::kInvalidArgument,
                  "'{}' cannot be switched off, as results depend on it; remove its switch", name);
    }
    rewrites_off_.emplace(rewrite.name);
  }
  if (!options_.report.empty()) RequireReportSuffix(options_.report);
  if (options_.verify) verifier_.emplace(*options_.verify, options_.verify_tolerance);
}

void PassExecutor::Run(Graph& graph) {
  report_.model = graph.name();
  progress_.Show("inferring shapes");
  OnError on_error = InferBestEffort(graph);
  TakeSnapshot(graph);
  if (verifier_) verifier_->NoteImported(graph);
  dumper_.Dump(graph, "PreRunBegin", GraphDumper::Level::kFirst);
  for (const Stage& stage : kStages) {
    revision_ = NewRevision();
    for (const PassDef& pass : registry_.passes()) {
      if (pass.phase != stage.phase) continue;
      report_.passes.push_back({.name = pass.name, .stage = stage.name, .origin = pass.origin});
      if (switches_.IsOn(pass.name)) RunPass(pass, graph, on_error);
      const PassOutcome& outcome = report_.passes.back();
      for (const std::string& line :
           explained_.contains(pass.name) ? Explain(outcome) : Warnings(outcome))
        PrintLine(line);
    }
    dumper_.Dump(graph, stage.dump, GraphDumper::Level::kMain);
    if (std::exchange(on_error, OnError::kThrow) == OnError::kSkip) InferGraph(graph);
  }
  dumper_.Dump(graph, "Build", GraphDumper::Level::kLast);
  if (verifier_) verifier_->NoteFinal(graph);
}

void PassExecutor::RunUnreported(Graph& graph) {
  OnError on_error = InferBestEffort(graph);
  for (const Stage& stage : kStages) {
    for (const PassDef& pass : registry_.passes()) {
      if (pass.phase != stage.phase || !switches_.IsOn(pass.name)) continue;
      PassContext context(graph, pass.name, options_.values, false);
      context.set_revision(NewRevision());
      RunAndVerify(pass.run, context, on_error);
      graph.FreeRemovedNodes();
    }
    if (std::exchange(on_error, OnError::kThrow) == OnError::kSkip) InferGraph(graph);
  }
}

void PassExecutor::RunPass(const PassDef& pass, Graph& graph, OnError on_error) {
  progress_.Show(
      Text("running pass {} of {}, '{}'", report_.passes.size(), pass_names_.size(), pass.name));
  PassOutcome& outcome = report_.passes.back();
  outcome.status = PassOutcome::Status::kFailed;
  outcome.nodes_before = outcome.nodes_after = CountNodes(graph);
  PassContext context(graph, pass.name, options_.values, explained_.contains(pass.name));
  context.set_revision(revision_);
  const auto start = std::chrono::steady_clock::now();
  RunAndVerify(pass.run, context, on_error);
  outcome.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  outcome.status = PassOutcome::Status::kRan;
  if (!options_.report.empty()) outcome.pictures = DrawFusions(*snapshot_, context);
  if (!context.rewriter().journal().empty()) {
    graph.FreeRemovedNodes();
    revision_ = NewRevision();
    outcome.nodes_after = CountNodes(graph);
    TakeSnapshot(graph);
    if (verifier_) verifier_->NotePass(context);
    dumper_.Dump(graph, "After_" + pass.name, GraphDumper::Level::kDetail);
  }
  outcome.report = std::move(context.report());
  outcome.effect_times = outcome.report.fusions.size();
}

void PassExecutor::TakeSnapshot(const Graph& graph) {
  if (!options_.report.empty()) snapshot_ = graph.Clone();
}

void PassExecutor::CheckRequiredFusions() const {
  for (const PassOutcome& outcome : report_.passes) {
    const auto required = required_fusions_.find(outcome.name);
    if (required == required_fusions_.end()) continue;
    const auto& [name, least] = *required;
    const size_t made = outcome.effect_times;
    if (made >= least) continue;
    const std::string hint = outcome.status == PassOutcome::Status::kOff
                                 ? "it is switched off"
                                 : Text("--explain={} tells why", name);
    throw Error(Code::kPluginFailed, "--require_fusion={}:{}: pass '{}' made {}; {}", name, least,
                name, Counted(made, "fusion"), hint);
  }
}

RewriteReporter PassExecutor::ReporterFor(const Graph& graph) {
  return {{.source = graph,
           .pass_names = pass_names_,
           .explained = explained_,
           .detailed = !options_.report.empty(),
           .dumper = dumper_,
           .check_counts = [this] { CheckRequiredFusions(); }},
          report_};
}

void PassExecutor::VerifyOm(const WrittenOm& om) {
  progress_.Show("verifying");
  NoteVerified(verifier_->Check(om));
}

void PassExecutor::NoteVerified(const std::string& text) {
  report_.verification += (report_.verification.empty() ? "" : "\n") + text;
  PrintLine(text);
}

void PassExecutor::WriteReports(const std::string& failure) {
  report_.failure = failure;
  // Neither a folder that cannot be written, nor a second failure, should hide what happened.
  const auto warn = [](const Error& error) { PrintLine(Text("Warning: {}", error.what())); };
  try {
    if (options_.export_compile_stat > (failure.empty() ? 0 : 1)) WriteFusionResult(report_);
  } catch (const Error& error) {
    warn(error);
  }
  try {
    if (!options_.report.empty()) WriteReport(report_, options_.report);
  } catch (const Error& error) {
    if (failure.empty()) throw;
    warn(error);
  }
}

}  // namespace ge
