#include "compiler/report/pass_history.h"

#include <span>

#include "compiler/passes/pass_runner.h"

namespace ge {
namespace {

// When a fusion is reported, its old nodes may still be there, with open inputs.
void RemoveLeftovers(Rewriter& rewriter) {
  for (const Graph* part : WithSubgraphs(rewriter.graph())) {
    if (!IsAttached(*part)) continue;
    for (Node* node : part->Nodes()) rewriter.RemoveIfUnused(*node);
  }
}

void Replay(const PassHistory::Change& change, size_t edits, std::span<const Fusion> fusions,
            Graph& graph) {
  const auto run = [&](PassContext& context) {
    for (size_t i = 0; i < edits; ++i)
      context.rewriter().Replay(change.journal[i].graph, change.journal[i].change);
    context.report().fusions.assign(fusions.begin(), fusions.end());
    if (edits < change.journal.size()) RemoveLeftovers(context.rewriter());
  };
  PassContext context(graph, change.pass);
  RunAndVerify(run, context, OnError::kSkip);
  graph.FreeRemovedNodes();
}

}  // namespace

void PassHistory::Change::ApplyTo(Graph& graph) const {
  Replay(*this, journal.size(), fusions, graph);
}

void PassHistory::Change::ApplyFirstFusionsTo(Graph& graph, size_t count) const {
  Replay(*this, fusions[count - 1].journal_size, std::span(fusions).first(count), graph);
}

void PassHistory::Add(const PassContext& context) {
  changes_.push_back({context.pass_name(), context.rewriter().journal(), context.report().fusions});
}

std::unique_ptr<Graph> PassHistory::Version(size_t number) const {
  std::unique_ptr<Graph> graph = first_->Clone();
  for (const Change& change : std::span(changes_).first(number)) change.ApplyTo(*graph);
  return graph;
}

}  // namespace ge
