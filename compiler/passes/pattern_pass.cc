// How PatternFusionPass and DecomposePass walk a graph and call their hooks.
#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "compiler/ir/op_def.h"
#include "compiler/ir/prefetch.h"
#include "compiler/passes/editing/node_order.h"
#include "compiler/passes/matching/differences.h"
#include "compiler/passes/matching/matcher.h"
#include "compiler/passes/near_misses.h"
#include "compiler/passes/pass.h"
#include "compiler/passes/replace.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

using rt2::Code;
using rt2::Error;
using rt2::Text;

// Also removes what only the inputs that the replacement ignores were needed for.
std::vector<Node*> ReplaceMatch(PassContext& context, const Region& region, const Node& root,
                                const Graph& replacement) {
  std::vector<Node*> added;
  try {
    added = ReplaceRegion(context.rewriter(), region, replacement);
  } catch (const Error& error) {
    throw Error(error.code(), "replacing {}: {}", root.Label(), error.what());
  }
  context.RecordFusion(region.nodes, added);
  for (const Value* input : region.inputs) {
    if (input != nullptr) context.rewriter().RemoveIfUnused(input->producer());
  }
  return added;
}

void PrepareForHooks(PassContext& context) {
  context.ForgetReads();
  context.set_error_message("");
  context.rewriter().RefreshTypes();
}

Miss Declined(const Node& root, std::string_view what_happened, const PassContext& context) {
  const std::string& message = context.error_message();
  return {Miss::Kind::kRefused, root.Label(),
          Text("{}{}{}", what_happened, message.empty() ? "" : ": ", message)};
}

constexpr std::string_view kRequirementsNotMet = "meet_requirements returned false";
constexpr std::string_view kNoReplacement = "replacement returned nothing";

const Node& PatternNodeOf(const Node& node, const Matcher& matcher) {
  return **std::ranges::find(matcher.pattern_nodes(), &node,
                             [&](const Node* pattern) { return matcher.Matched(*pattern); });
}

// A value that is made inside a match may be read outside only as one of the pattern's outputs.
std::optional<Miss> FindLeak(const Match& match, const Matcher& matcher) {
  const auto refusal = [&](const Node& node, const std::string& reason) {
    return Miss{Miss::Kind::kRefused, node.Label(), reason, SourceOf(PatternNodeOf(node, matcher))};
  };
  for (const Value* input : match.region.inputs) {
    if (input == nullptr || input->constant() != nullptr) continue;
    if (std::ranges::count(match.region.nodes, &input->producer()) == 0) continue;
    return refusal(input->producer(), "its result would also be an input of the pattern");
  }
  const std::optional<Use> use = FindOutsideReader(match.region);
  if (!use) return std::nullopt;
  const Node& reader = *use->node;
  return refusal(reader.input(use->port)->producer(),
                 Text("its result is also {}, but is not an output of the pattern",
                      &reader == reader.graph().net_output() ? "an output of the graph"
                                                             : "read by " + reader.Label()));
}

// Every node of a match with one output leads to that output, and FindLeak has shown that no other
// value is read outside. So only a control edge could lead out of it and back in.
bool MayCloseCycle(const Region& region) {
  return region.outputs.size() != 1 || std::ranges::any_of(region.nodes, [](const Node* node) {
           return !node->control_outputs().empty();
         });
}

std::optional<Use> MatchedReader(const Node& pattern, const Matcher& matcher) {
  const Node& node = *matcher.Matched(pattern);
  if (!IsConst(node)) return std::nullopt;
  for (const Node* candidate : matcher.pattern_nodes()) {
    Node* reader = matcher.Matched(*candidate);
    if (reader == nullptr) continue;
    for (uint32_t port = 0; port < reader->inputs().size(); ++port) {
      if (reader->input(port) == node.output()) return Use{reader, port};
    }
  }
  return std::nullopt;
}

std::optional<Miss> FindUnread(const Matcher& matcher, const PassContext& context) {
  for (const Node* pattern : matcher.pattern_nodes()) {
    const Node* node = matcher.Matched(*pattern);
    if (node == nullptr) continue;
    const auto was_read = [&](std::string_view key) { return context.WasRead(*node, key); };
    const auto key =
        FindUnreadDifference(*pattern, *node, MatchedReader(*pattern, matcher), was_read);
    if (!key) continue;
    return Miss{Miss::Kind::kUnreadDifference, node->Label(),
                DescribeDifference(*pattern, *node, *key) + ", and no hook read it",
                SourceOf(*pattern)};
  }
  return std::nullopt;
}

// Producers first. Most passes find nothing in a given graph, which then need not be sorted.
std::vector<Node*> SortedNodesOfTypes(const Graph& graph, std::span<const std::string> types) {
  std::vector<Node*> nodes;
  for (const std::string& type : std::set(types.begin(), types.end())) {
    for (Node* node : graph.Nodes(type)) nodes.push_back(node);
  }
  if (nodes.size() < 2) return nodes;
  std::vector<bool> wanted(graph.id_limit());
  for (const Node* node : std::exchange(nodes, {})) wanted[node->id()] = true;
  for (const NodeId id : graph.SortedIds()) {
    if (wanted[id]) nodes.push_back(graph.Find(id));
  }
  return nodes;
}

// Runs one pattern pass over one graph, leaving its subgraphs aside.
class PatternSweep {
 public:
  PatternSweep(PatternFusionPass& pass, const MatcherConfig& config, std::span<Matcher> matchers,
               Graph& graph, PassContext& context)
      : pass_(pass),
        config_(config),
        matchers_(matchers),
        graph_(graph),
        context_(context),
        first_new_(graph.id_limit()),
        budget_(1000 + 16 * graph.node_count()) {
    for (const Matcher& matcher : matchers) {
      for (const Matcher::Root& root : matcher.roots())
        root_types_.push_back(root.value->producer().type());
    }
  }

  // Most passes are done after one sweep, which the second confirms. For the others, chains of
  // rewrites are followed where they happen, so that few sweeps cover the whole graph.
  void Run() {
    const bool fused = Sweep(PossibleRoots());
    touched_.clear();
    while (fused && Sweep(PossibleRoots())) {
      while (!touched_.empty()) Sweep(TakeWorklist());
    }
    for (auto& [root, miss] : refusals_) {
      if (!NodeAt(graph_, root).removed()) context_.ReportMiss(std::move(miss));
    }
  }

  bool IsNew(const Node* node) const { return node->id() >= first_new_; }

 private:
  std::vector<Node*> PossibleRoots() const { return SortedNodesOfTypes(graph_, root_types_); }

  bool Sweep(std::span<Node* const> nodes) {
    std::unordered_map<std::string_view, std::vector<Node*>> by_type;
    for (Node* node : nodes) by_type[node->type()].push_back(node);
    const size_t fusions = context_.report().fusions.size();
    for (Matcher& matcher : matchers_) {
      for (const Matcher::Root& root : matcher.roots()) {
        VisitEach(by_type[root.value->producer().type()], [&](Node& node) {
          if (!node.removed()) TryAt(node, matcher, root);
        });
      }
    }
    return context_.report().fusions.size() > fusions;
  }

  // The nodes at which the latest replacements may have made a match.
  std::vector<Node*> TakeWorklist() {
    const size_t depth = std::ranges::max_element(matchers_, {}, &Matcher::depth)->depth();
    std::vector<Node*> nodes;
    std::unordered_set<const Node*> seen;
    const auto add = [&](Node& node) {
      if (!node.removed() && seen.insert(&node).second) nodes.push_back(&node);
    };
    for (Node* node : std::exchange(touched_, {})) add(*node);
    for (size_t step = 1, next = 0; step < depth; ++step) {
      for (const size_t end = nodes.size(); next < end; ++next) ForEachSuccessor(*nodes[next], add);
    }
    return SortAmongThemselves(nodes);
  }

  // A match that is turned down is offered again with its operands swapped or its next alternative.
  void TryAt(Node& node, Matcher& matcher, const Matcher::Root& root) {
    bool counted = false;
    matcher.ForEachMatch(root, node, [&](const Match& match) {
      const std::vector<Node*>& nodes = match.region.nodes;
      if (std::ranges::all_of(nodes, [&](const Node* part) { return IsNew(part); })) return false;
      if (std::optional<Miss> leak = FindLeak(match, matcher))
        return Refuse(node, *std::move(leak));
      std::vector<const void*> identity = {match.pattern};
      identity.insert(identity.end(), nodes.begin(), nodes.end());
      identity.insert(identity.end(), match.region.inputs.begin(), match.region.inputs.end());
      if (declined_.contains(identity)) return false;
      if (!std::exchange(counted, true)) ++context_.report().match_times;
      const size_t edits = context_.rewriter().journal().size();
      if (Offer(match, matcher, node)) return true;
      declined_.insert(std::move(identity));
      return context_.rewriter().journal().size() != edits;
    });
  }

  bool Offer(const Match& match, const Matcher& matcher, const Node& root) {
    PrepareForHooks(context_);
    if (!pass_.MeetRequirements(match, context_)) {
      return Refuse(root, Declined(root, kRequirementsNotMet, context_));
    }
    if (const Node* between = MayCloseCycle(match.region)
                                  ? FindCycle(context_.rewriter(), match.region.nodes)
                                  : nullptr) {
      return Refuse(root, {Miss::Kind::kRefused, root.Label(),
                           Text("fusing would close a cycle through {}", between->Label())});
    }
    const std::shared_ptr<const Graph> replacement = pass_.Replacement(match, context_);
    if (replacement == nullptr) return Refuse(root, Declined(root, kNoReplacement, context_));
    if (!config_.ignore_unread_differences) {
      if (std::optional<Miss> miss = FindUnread(matcher, context_))
        return Refuse(root, *std::move(miss));
    }
    Replace(match.region, root, *replacement);
    return true;
  }

  void Replace(const Region& region, const Node& root, const Graph& replacement) {
    if (budget_-- == 0) {
      throw Error(Code::kLimitExceeded,
                  "the rewrite seems endless, and was stopped at {}: its replacements keep making "
                  "new matches",
                  root.Label());
    }
    for (const Value* output : region.outputs) {
      for (const Use& use : output->uses()) touched_.push_back(use.node);
    }
    for (Node* node : ReplaceMatch(context_, region, root, replacement)) touched_.push_back(node);
  }

  // A later sweep may still replace the root, so refusals wait until the end. Always false.
  bool Refuse(const Node& root, Miss miss) {
    const auto [entry, is_first] = refusals_.try_emplace(root.id(), miss);
    if (!is_first && miss.kind > entry->second.kind) entry->second = std::move(miss);
    return false;
  }

  PatternFusionPass& pass_;
  const MatcherConfig& config_;
  std::span<Matcher> matchers_;
  Graph& graph_;
  PassContext& context_;
  std::vector<std::string> root_types_;
  NodeId first_new_;
  size_t budget_;
  std::vector<Node*> touched_;
  std::set<std::vector<const void*>> declined_;  // So that no hook sees a match twice.
  std::map<NodeId, Miss> refusals_;              // By root.
};

void Decompose(DecomposePass& pass, Node& node, PassContext& context) {
  ++context.report().match_times;
  PrepareForHooks(context);
  if (!pass.MeetRequirements(node, context)) {
    context.ReportMiss(Declined(node, kRequirementsNotMet, context));
  } else if (const std::shared_ptr<const Graph> replacement = pass.Replacement(node, context)) {
    ReplaceMatch(context, RegionOf(node), node, *replacement);
  } else {
    context.ReportMiss(Declined(node, kNoReplacement, context));
  }
}

}  // namespace

bool PatternFusionPass::MeetRequirements(const Match& /*match*/, PassContext& /*context*/) {
  return true;
}

void PatternFusionPass::Run(PassContext& context) {
  const std::vector<Pattern> patterns = Patterns();
  std::vector<Matcher> matchers;
  for (const Pattern& pattern : patterns) matchers.emplace_back(pattern, config_);
  std::vector<Node*> left_alone;
  for (Graph* graph : WithSubgraphs(context.graph())) {
    if (!IsAttached(*graph)) continue;
    PatternSweep sweep(*this, config_, matchers, *graph, context);
    sweep.Run();
    if (!context.explaining()) continue;
    for (Node* node : graph->SortedNodes()) {
      if (!sweep.IsNew(node)) left_alone.push_back(node);
    }
  }
  ExplainPatterns(matchers, left_alone, context);
}

bool DecomposePass::MeetRequirements(Node& /*node*/, PassContext& /*context*/) { return true; }

void DecomposePass::Run(PassContext& context) {
  for (const Graph* graph : WithSubgraphs(context.graph())) {
    if (!IsAttached(*graph)) continue;
    if (context.explaining()) ExplainOpTypes(op_types_, graph->SortedNodes(), context);
    for (Node* node : SortedNodesOfTypes(*graph, op_types_)) {
      if (!node->removed()) Decompose(*this, *node, context);
    }
  }
}

}  // namespace ge
