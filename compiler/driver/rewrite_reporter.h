// Shows lowering's rewrites as passes: in the report, in dumps and on the console.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>

#include "compiler/lowering/rewrites/rewrites.h"
#include "compiler/report/compile_report.h"
#include "compiler/report/dumps.h"

namespace ge {

// What flags and reports call a rewrite. A user's pass keeps its name, so the rewrite of the same
// name gets a prefix. `pass_names` are sorted.
std::string FlagName(const Rewrite& rewrite, std::span<const std::string> pass_names);

class RewriteReporter final : public RewriteObserver {
 public:
  struct Settings {
    const Graph& source;  // What is being lowered.
    std::span<const std::string> pass_names;
    const std::set<std::string>& explained;
    bool detailed;  // Whether the report is written, and so needs pictures and reasons.
    const GraphDumper& dumper;
    std::function<void()> check_counts;  // Called once they are all in the report.
  };

  RewriteReporter(Settings settings, CompileReport& report)
      : settings_(std::move(settings)), report_(report) {}

 private:
  void BeforeAll(Graph& core) override;
  void SwitchedOff(const Rewrite& rewrite) override;
  void Before(const Rewrite& rewrite, Graph& core) override;
  void Found(const RewriteFindings& findings) override;
  void After(Graph& core) override;
  void AfterAll(std::span<const std::unique_ptr<Graph>> blocks) override;

  PassOutcome& AddOutcome(const Rewrite& rewrite);
  void ExplainIfAsked() const;
  std::string Label(const Node& node);
  void IndexOps(const Graph& source);

  Settings settings_;
  CompileReport& report_;
  std::chrono::steady_clock::time_point start_;
  // The ops of the source's nodes, by name, once a label is needed. Empty if a name has several.
  std::unordered_map<std::string_view, std::string_view> source_ops_;
};

}  // namespace ge
