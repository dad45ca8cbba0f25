// One run of one rewrite over one block: a core graph with all its subgraphs.
//
// A rewrite is a matcher, which only reads, and an applier, which adds nodes with the builder and
// moves readers with Graph::ReplaceUses:
//
//   struct Twice { std::vector<const Node*> nodes; ... };  // `nodes` are those that it replaces.
//   Matched<Twice> MatchTwice(const Node& add);
//   void ApplyTwice(CoreBuilder& builder, const Twice& match);
//   void FuseTwice(RewriteRun& run) { run.ForEach({"Add"}, MatchTwice, ApplyTwice); }
//
// The block has no dead nodes when a run starts, and those that it leaves are removed after it.
#pragma once

#include <initializer_list>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "compiler/ir/prefetch.h"
#include "compiler/lowering/core/core_builder.h"
#include "compiler/lowering/rewrites/match.h"
#include "compiler/lowering/rewrites/op_index.h"
#include "compiler/lowering/rewrites/weight_forms.h"

namespace ge {

// What a run found. Its nodes keep their edges until the dead ones are removed.
struct RewriteFindings {
  struct Applied {
    const Node* node;  // The one that the matcher was given.
    std::vector<const Node*> replaced;
    NodeId first_new;  // The ids of the nodes that were added for it.
    NodeId end_new;
  };

  std::vector<Applied> applied;
  std::vector<Decline> declined;
};

// A block while it is being rewritten.
struct RewrittenBlock {
  Graph& graph;
  CoreContext& context;
  // Whether it is the general block of two, which takes the forms of its weights from the first.
  bool follows = false;
  WeightForms& weight_forms;
  std::unordered_map<const Graph*, OpIndex> indices;
  std::unordered_map<const Graph*, CoreBuilder> builders;  // For the graphs that have changed.
};

class RewriteRun {
 public:
  explicit RewriteRun(RewrittenBlock& block) : block_(block), graphs_(WithSubgraphs(block.graph)) {}

  const std::vector<Graph*>& graphs() const { return graphs_; }
  const ConstantEvaluator& evaluator() const { return block_.context.evaluator; }
  const LoweringOptions& options() const { return block_.context.options; }
  bool follows() const { return block_.follows; }
  WeightForms& weight_forms() const { return block_.weight_forms; }

  // The nodes of these types whose results are not constants: graph by graph, oldest first.
  std::vector<Node*> Nodes(std::initializer_list<std::string_view> types) const;

  // Each match is applied before the next node is looked at.
  template <class Matcher, class Applier>
  void ForEach(std::initializer_list<std::string_view> types, Matcher matcher, Applier applier) {
    VisitEach(Nodes(types), [&](const Node& node) { Take(node, matcher(node), applier); });
  }

  // Applies what was matched at `node`, or reports why nothing was.
  template <class Match, class Applier>
  void Take(const Node& node, const Matched<Match>& match, Applier applier) {
    if (!match) return Report(match.decline());
    const NodeId first_new = node.graph().id_limit();
    applier(BuilderAt(node), *match);
    findings_.applied.push_back({&node, match->nodes, first_new, node.graph().id_limit()});
  }

  void Report(const Decline& decline) {
    if (decline) findings_.declined.push_back(decline);
  }

  // The graphs to which matches were applied.
  std::vector<Graph*> ChangedGraphs() const;
  // Each place counts once, though an If of unequal ranks copies all that follows it.
  RewriteFindings DistinctFindings() &&;

 private:
  CoreBuilder& BuilderAt(const Node& node);

  RewrittenBlock& block_;
  std::vector<Graph*> graphs_;
  RewriteFindings findings_;
};

}  // namespace ge
