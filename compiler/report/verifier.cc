#include "compiler/report/verifier.h"

#include <algorithm>
#include <span>
#include <utility>

#include "compiler/passes/settle.h"
#include "compiler/report/baseline.h"
#include "compiler/report/explanation.h"
#include "compiler/report/journal_player.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;

// When a fusion is reported, its old nodes may still be there, with open inputs.
void RemoveLeftovers(Graph& graph) {
  Rewriter rewriter(graph);
  for (const Graph* part : WithSubgraphs(graph)) {
    if (!IsAttached(*part)) continue;
    for (Node* node : part->Nodes()) rewriter.RemoveIfUnused(*node);
  }
}

std::string Labels(const Graph& graph, std::span<const NodeId> ids) {
  constexpr size_t kMost = 6;
  if (ids.empty()) return "nothing";
  const std::string shown = rt2::Join(ids.first(std::min(ids.size(), kMost)), ", ",
                                      [&](NodeId id) { return NodeAt(graph, id).Label(); });
  return ids.size() > kMost ? Text("{} and {} more", shown, ids.size() - kMost) : shown;
}

}  // namespace

Verifier::Verifier(std::string input_file) : input_file_(std::move(input_file)) {
  if (!input_file_.empty()) inputs_ = ReadInputFile(input_file_);
}

void Verifier::Note(std::shared_ptr<const Graph> graph, const PassContext* context) {
  Version& version = versions_.emplace_back(std::move(graph));
  if (context == nullptr) return;
  version.pass = context->pass_name();
  version.journal = context->rewriter().journal();
  version.fusions = context->report().fusions;
}

// Nothing if the graph cannot be lowered; `obstacle` then says why, unless it already does.
std::optional<Baseline> Verifier::TryBaseline(const Graph& graph, std::string& obstacle) const {
  try {
    return Baseline(*bodies_.LendTo(graph),
                    inputs_ ? std::optional(InInputOrder(*inputs_, graph)) : std::nullopt);
  } catch (const Error& error) {
    if (error.code() != Code::kInvalidInput && error.code() != Code::kInvalidArgument) {
      if (obstacle.empty()) obstacle = error.what();
      return std::nullopt;
    }
    if (inputs_) throw Error(error.code(), "--verify={}: {}", input_file_, error.what());
    throw Error(error.code(), "--verify: {}; give it real ones with --verify=FILE.npz",
                error.what());
  }
}

// The imported graph, if it runs by itself or with lent bodies, and else the first that does.
Baseline Verifier::FirstThatRuns(size_t& version, std::string& caveats) {
  std::string obstacle;
  version = 0;
  std::optional<Baseline> baseline = TryBaseline(*versions_.front().graph, obstacle);
  if (baseline) return *std::move(baseline);
  for (size_t i = 1; i < versions_.size(); ++i) {
    if (!bodies_.Learn(*versions_[i - 1].graph, versions_[i].journal, versions_[i].fusions))
      continue;
    caveats +=
        Text("\nNote: what pass '{}' puts in the place of custom ops is taken as their meaning.",
             versions_[i].pass);
  }
  while (!(baseline = TryBaseline(*versions_[version].graph, obstacle))) {
    if (++version == versions_.size()) throw Error(Code::kUnsupported, "{}", obstacle);
  }
  if (version > 0) {
    caveats += Text(
        "\nWarning: the comparison starts after pass '{}', so it and the passes before it are not "
        "verified. The graph could not be run until then: {}",
        versions_[version].pass, obstacle);
  }
  return *std::move(baseline);
}

std::string Verifier::Check() {
  size_t first = 0;
  std::string caveats;
  const Baseline baseline = FirstThatRuns(first, caveats);
  if (const auto difference = baseline.Compare(*versions_.back().graph, {.optimize = true})) {
    throw Error(Code::kPluginFailed, "--verify: {}", Blame(baseline, first, *difference));
  }
  std::string verdict = Text("Verified: the outputs are unchanged on {}.",
                             inputs_ ? "the inputs in " + input_file_
                                     : Counted(baseline.trial_count(), "seeded input set"));
  verdict += caveats;
  if (baseline.has_only_nan()) {
    verdict +=
        "\nWarning: every output was NaN, so this proves little; try --verify=FILE.npz with real "
        "inputs.";
  }
  return verdict;
}

std::string Verifier::Blame(const Baseline& baseline, size_t first,
                            const std::string& difference) const {
  if (baseline.Compare(*bodies_.LendTo(*versions_[first].graph))) {
    return "the model gives other outputs each time it runs, so it cannot be compared with itself";
  }
  for (size_t version = first + 1; version < versions_.size(); ++version) {
    std::optional<std::string> found;
    try {
      found = baseline.Compare(*bodies_.LendTo(*versions_[version].graph));
    } catch (const Error&) {
      continue;  // It holds an op that a later pass replaces.
    }
    if (!found) continue;
    return Text("pass '{}' changed the answer: {}.{}", versions_[version].pass, *found,
                BlameFusion(baseline, version));
  }
  return Text("the passes keep the answer, but omkit's own fusions in lowering change it: {}",
              difference);
}

std::string Verifier::BlameFusion(const Baseline& baseline, size_t version) const {
  const Graph& before = *versions_[version - 1].graph;
  const Version& after = versions_[version];
  const auto is_still_right = [&](const Fusion& fusion) {
    JournalPlayer player(before, after.journal);
    player.PlayUntil(fusion.journal_size);
    RemoveLeftovers(player.graph());
    Settle(player.graph(), OnError::kThrow);
    return !baseline.Compare(*bodies_.LendTo(player.graph()));
  };
  try {
    const auto culprit = std::ranges::partition_point(after.fusions, is_still_right);
    if (culprit == after.fusions.end())
      return " The cause is an edit that it did not report as a fusion.";
    JournalPlayer player(before, after.journal);
    player.PlayUntil(culprit->journal_size);
    const Graph& part = GraphAt(player.graph(), culprit->graph);
    return Text(" The first wrong fusion is number {} of {}, which replaced {} with {}.",
                culprit - after.fusions.begin() + 1, after.fusions.size(),
                Labels(part, culprit->before), Labels(part, culprit->after));
  } catch (const Error& error) {
    return Text(
        " Its fusions cannot be tried one by one, as the graph does not run between them: {}",
        error.what());
  }
}

}  // namespace ge
