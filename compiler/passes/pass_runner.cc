#include "compiler/passes/pass_runner.h"

#include <memory>
#include <string>

#include "compiler/passes/check_keeper.h"
#include "compiler/passes/pass.h"
#include "runtime_rt2/base/error.h"

namespace ge {

using rt2::Code;
using rt2::Error;

OnError InferBestEffort(Graph& graph) {
  try {
    InferGraph(graph, OnError::kThrow);
    return OnError::kThrow;
  } catch (const Error& error) {
    if (error.code() == Code::kPluginFailed || error.code() == Code::kNoPython) throw;
  }
  InferGraph(graph, OnError::kSkip);
  return OnError::kSkip;
}

void RunAndVerify(const std::function<void(PassContext&)>& run, PassContext& context,
                  OnError on_error) {
  const std::string name = context.pass_name();
  const auto keeper = std::make_shared<CheckKeeper>();
  context.rewriter().BeforeFirstEdit([keeper](Graph& graph) { keeper->Remember(graph); });
  try {
    run(context);
  } catch (const Error& error) {
    throw Error(error.code(), "pass '{}' failed: {}", name, error.what());
  }
  if (context.rewriter().journal().empty()) return;
  try {
    Graph& graph = context.graph();
    Verify(graph);
    InferGraph(graph, on_error);
    if (keeper->Restore(graph, context.rewriter().journal(), context.report().fusions))
      InferGraph(graph, on_error);
  } catch (const Error& error) {
    throw Error(error.code(), "pass '{}' left the graph invalid: {}", name, error.what());
  }
}

void RunPassAlone(FusionBasePass& pass, PassContext& context) {
  const OnError on_error = InferBestEffort(context.graph());
  try {
    RunAndVerify([&](PassContext& same) { pass.Run(same); }, context, on_error);
  } catch (const Error&) {
    context.rewriter().RollBack(0);
    InferGraph(context.graph(), OnError::kSkip);
    throw;
  }
}

}  // namespace ge
