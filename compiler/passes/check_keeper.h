// Keeps a model's run-time checks through a pass, however the pass edits.
//
// A check is an expression over sizes, and a size that depends on data is named after the node that
// binds it. So a check is at risk when the node that demands it goes, and when a binder does. The
// first then becomes a check of the graph. The second is restated in the sizes that the surviving
// nodes see now; where none sees it, the binder is brought back to run for the check's sake. What
// is checked inside an op, such as a Loop, cannot be stated outside it, so then the op comes back.
//
// It looks only at the graph before and after the pass, so a replayed pass gives the same result.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "compiler/passes/fuse_report.h"

namespace ge {

class CheckKeeper {
 public:
  // Call this before the first edit.
  void Remember(Graph& root);
  // Call this after inference, before removed nodes are freed. True if inference must run again.
  // Throws if a check could only be kept by running a custom op that the pass replaced.
  bool Restore(Graph& root, const Journal& journal, std::span<const Fusion> fusions) const;

 private:
  class Scope;

  // Sizes, as one node saw them.
  struct SizeUse {
    enum class Place : uint8_t { kInput, kOutput, kElementsRead };

    NodeId node;
    Place place;
    uint32_t port;
    Dims sizes;
  };
  struct NodeCheck {
    NodeId node;
    Check check;
  };
  // What the live nodes of one graph checked and saw before the pass, producers first.
  struct Snapshot {
    size_t check_count = 0;
    NodeId first_new = 0;
    std::vector<NodeCheck> node_checks;
    std::vector<NodeId> checking_owners;  // Their subgraphs hold checks.
    std::vector<SizeUse> size_uses;
    std::unordered_map<Expr, NodeId, ExprHash> binders;
  };

  void RememberNode(const Node& node, Snapshot& snapshot) const;
  bool DependsOnData(Expr size) const;
  bool HasOtherInterface(const Graph& root) const;

  std::vector<TensorType> input_types_;
  std::vector<TensorType> output_types_;
  std::unordered_set<Expr, ExprHash> input_sizes_;
  std::unordered_map<const Graph*, Snapshot> snapshots_;
};

}  // namespace ge
