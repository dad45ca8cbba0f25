#include "compiler/passes/executor.h"

#include <utility>

#include "compiler/passes/settle.h"

namespace ge {

class PassExecutor::State {
 public:
  PassRegistry registry;
  PassOptions options;
};

PassExecutor::PassExecutor(PassRegistry registry, PassOptions options)
    : state_(std::make_unique<State>(std::move(registry), std::move(options))) {}
PassExecutor::~PassExecutor() = default;

void PassExecutor::Run(Graph& graph) {
  OnError on_error = InferBestEffort(graph);
  for (const PassDef& pass : state_->registry.passes()) {
    if (pass.phase != Phase::kBeforeInferShape &&
        std::exchange(on_error, OnError::kThrow) == OnError::kSkip) {
      InferGraph(graph);
    }
    PassContext context(graph, pass.name, state_->options.values);
    RunAndSettle(pass.run, context, on_error);
    graph.FreeRemovedNodes();
  }
  if (on_error == OnError::kSkip) InferGraph(graph);
}

void PassExecutor::Check(const Graph& /*graph*/) {}
void PassExecutor::NoteCallback(std::string /*subject*/, CacheOutcome /*outcome*/) {}
void PassExecutor::WriteReports(const std::string& /*failure*/) {}

}  // namespace ge
