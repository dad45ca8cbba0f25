#include "compiler/passes/settle.h"

#include <algorithm>
#include <string>
#include <unordered_set>

#include "compiler/passes/pass.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;

std::unordered_set<Expr, ExprHash> LiveSymbols(const Graph& graph) {
  std::unordered_set<Expr, ExprHash> sizes;
  for (const Node* node : graph.Nodes()) {
    for (const Value* output : node->outputs()) {
      if (output->type().dims) sizes.insert(output->dims().begin(), output->dims().end());
    }
    for (const ElementBinding& read : node->facts().reads) sizes.insert(read.symbol);
  }
  const Dims symbols = SymbolsOf(Dims(sizes.begin(), sizes.end()));
  return {symbols.begin(), symbols.end()};
}

// A size that depends on data is named after the node that binds it, and goes when that node does.
void DropOrphanedChecks(Graph& graph) {
  if (graph.checks().empty()) return;
  const auto live = LiveSymbols(graph);
  std::vector<Check> checks = graph.checks();
  std::erase_if(checks, [&](const Check& check) {
    Dims used = check.values;
    used.push_back(check.condition);
    return !std::ranges::all_of(SymbolsOf(used),
                                [&](Expr symbol) { return live.contains(symbol); });
  });
  graph.SetChecks(std::move(checks));
}

}  // namespace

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

void Settle(Graph& graph, OnError on_error) {
  Verify(graph);
  InferGraph(graph, on_error);
  for (Graph* part : WithSubgraphs(graph)) DropOrphanedChecks(*part);
}

void RunAndSettle(const std::function<void(PassContext&)>& run, PassContext& context,
                  OnError on_error) {
  const std::string name = context.pass_name();
  try {
    run(context);
  } catch (const Error& error) {
    throw Error(error.code(), "pass '{}' failed: {}", name, error.what());
  }
  if (context.rewriter().journal().empty()) return;
  try {
    Settle(context.graph(), on_error);
  } catch (const Error& error) {
    throw Error(error.code(), "pass '{}' left the graph invalid: {}", name, error.what());
  }
}

void RunPassAlone(FusionBasePass& pass, PassContext& context) {
  const OnError on_error = InferBestEffort(context.graph());
  try {
    RunAndSettle([&](PassContext& lent) { pass.Run(lent); }, context, on_error);
  } catch (const Error&) {
    context.rewriter().RollBack(0);
    InferGraph(context.graph(), OnError::kSkip);
    throw;
  }
}

}  // namespace ge
