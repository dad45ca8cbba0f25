// Takes a graph from import to the brink of lowering.
#pragma once

#include <memory>
#include <string>

#include "compiler/passes/pass_options.h"
#include "compiler/passes/registry.h"

namespace ge {

class PassExecutor {
 public:
  // Throws for a bad option, such as the name of a pass that does not exist.
  PassExecutor(PassRegistry registry, PassOptions options);
  PassExecutor(const PassExecutor&) = delete;
  PassExecutor& operator=(const PassExecutor&) = delete;
  ~PassExecutor();

  // Best-effort inference, the first phase, inference, and the other phases. The graph is verified
  // and inferred after each pass that changed it. A second call, with a fresh copy of the imported
  // graph, forgets the first. Only rt2::Error is reworded to name the pass.
  void Run(Graph& graph);

  // Prints explanations, and throws if --require_fusion or --verify is not satisfied.
  void Check(const Graph& graph);

  // For the report: a callback that is no pass, such as "infer_meta of Rope".
  void NoteCallback(std::string subject, CacheOutcome outcome);
  // Writes fusion_result.json and the report. `failure` is the message of a build that failed.
  void WriteReports(const std::string& failure = "");

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace ge
