#include "compiler/driver/rewrite_reporter.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "compiler/console/console.h"
#include "compiler/ir/op_def.h"
#include "compiler/report/explanation.h"
#include "runtime_rt2/base/printable.h"
#include "runtime_rt2/base/text.h"

namespace ge {
namespace {

FusionPicture PictureOf(const RewriteFindings::Applied& applied) {
  const Graph& graph = applied.node->graph();
  std::vector<NodeId> before;
  for (const Node* node : applied.replaced) before.push_back(node->id());
  std::vector<NodeId> after;
  for (NodeId id = applied.first_new; id < applied.end_new; ++id) {
    const Node* node = graph.Find(id);
    if (node != nullptr && !node->Is("Const") && !node->Is("ShapeValue")) after.push_back(id);
  }
  // A rewrite that only marks its nodes leaves them in place.
  if (after.empty() && !applied.replaced.back()->output()->uses().empty()) after = before;
  return DrawFusion(graph, before, after);
}

}  // namespace

std::string FlagName(const Rewrite& rewrite, std::span<const std::string> pass_names) {
  const std::string name(rewrite.name);
  return std::ranges::binary_search(pass_names, name) ? "Lowering." + name : name;
}

void RewriteReporter::BeforeAll(Graph& core) {
  settings_.dumper.Dump(core, "CoreGraph", GraphDumper::Level::kMain);
}

PassOutcome& RewriteReporter::AddOutcome(const Rewrite& rewrite) {
  const std::string name = FlagName(rewrite, settings_.pass_names);
  report_.passes.push_back({.name = name,
                            .stage = "lowering",
                            .description = std::string(rewrite.description),
                            .report = {.pass_name = name}});
  return report_.passes.back();
}

void RewriteReporter::SwitchedOff(const Rewrite& rewrite) {
  AddOutcome(rewrite);
  ExplainIfAsked();
}

void RewriteReporter::Before(const Rewrite& rewrite, Graph& core) {
  PassOutcome& outcome = AddOutcome(rewrite);
  outcome.status = PassOutcome::Status::kFailed;
  outcome.nodes_before = outcome.nodes_after = CountNodes(core);
  start_ = std::chrono::steady_clock::now();
}

void RewriteReporter::Found(const RewriteFindings& findings) {
  PassOutcome& outcome = report_.passes.back();
  outcome.seconds =
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  FuseReport& report = outcome.report;
  report.match_times = findings.applied.size() + findings.declined.size();
  outcome.effect_times = findings.applied.size();
  if (settings_.detailed) {
    for (const RewriteFindings::Applied& applied : findings.applied)
      outcome.pictures.push_back(PictureOf(applied));
  }
  if (!settings_.detailed && !settings_.explained.contains(outcome.name)) return;
  const auto label = [this](const Node& node) { return Label(node); };
  for (const Decline& decline : findings.declined)
    report.misses.push_back({Miss::Kind::kRefused, Label(*decline.node), decline.Text(label)});
}

void RewriteReporter::After(Graph& core) {
  PassOutcome& outcome = report_.passes.back();
  outcome.status = PassOutcome::Status::kRan;
  outcome.nodes_after = CountNodes(core);
  ExplainIfAsked();
  FuseReport& report = outcome.report;
  if (report.misses.size() > FuseReport::kMaxMisses) {
    report.omitted_misses = report.misses.size() - FuseReport::kMaxMisses;
    report.misses.resize(FuseReport::kMaxMisses);
  }
  if (outcome.effect_times > 0)
    settings_.dumper.Dump(core, "After_" + outcome.name, GraphDumper::Level::kDetail);
}

void RewriteReporter::AfterAll(std::span<const std::unique_ptr<Graph>> blocks) {
  settings_.dumper.Dump(*blocks.front(), "Lowered", GraphDumper::Level::kMain);
  if (blocks.size() > 1)
    settings_.dumper.Dump(*blocks.back(), "LoweredGeneralBlock", GraphDumper::Level::kDetail);
  settings_.check_counts();
}

void RewriteReporter::ExplainIfAsked() const {
  if (!settings_.explained.contains(report_.passes.back().name)) return;
  for (const std::string& line : Explain(report_.passes.back())) PrintLine(line);
}

// A core node has the name of the node that it came from, but may be only a part of that.
std::string RewriteReporter::Label(const Node& node) {
  if (source_ops_.empty()) IndexOps(settings_.source);
  const auto found = source_ops_.find(node.name());
  if (found == source_ops_.end() || found->second.empty()) return node.Label();
  const std::string_view op = found->second;
  const bool is_part = !node.def().internal && op.find(node.type()) == std::string_view::npos &&
                       !node.type().starts_with(op);
  return rt2::Text("node '{}' ({}{})", rt2::Printable(node.name()),
                   is_part ? node.type() + " in " : "", op);
}

void RewriteReporter::IndexOps(const Graph& source) {
  for (const Node* node : source.Nodes()) {
    std::string_view& op = source_ops_.try_emplace(node->name(), node->type()).first->second;
    if (op != node->type()) op = {};
    for (size_t i = 0; i < node->subgraph_count(); ++i) IndexOps(node->subgraph(i));
  }
}

}  // namespace ge
