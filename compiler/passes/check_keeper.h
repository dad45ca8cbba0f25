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
  // Before the first edit. Without it, checks on sizes that are gone are just dropped.
  void Remember(Graph& root);
  // After inference, and before removed nodes are freed. True if the graph must be inferred again.
  // Throws if a check could only be kept by running a custom op that the pass replaced.
  bool Restore(Graph& root, const Journal& journal, std::span<const Fusion> fusions) const;

 private:
  class Scope;

  // Sizes, as one node saw them.
  struct Sighting {
    enum class Place : uint8_t { kInput, kOutput, kElementsRead };

    NodeId node;
    Place place;
    uint32_t port;
    Dims sizes;
  };
  struct Demand {
    NodeId node;
    Check check;
  };
  // Of the live nodes of one graph, producers first.
  struct Memory {
    size_t check_count = 0;
    NodeId first_new = 0;
    std::vector<Demand> demands;
    std::vector<NodeId> checking_owners;  // Their subgraphs hold checks.
    std::vector<Sighting> sightings;
    std::unordered_map<Expr, NodeId, ExprHash> binders;
  };

  void RememberNode(const Node& node, Memory& memory) const;
  bool DependsOnData(Expr size) const;
  bool HasOtherInterface(const Graph& root) const;

  std::vector<TensorType> input_types_;
  std::vector<TensorType> output_types_;
  std::unordered_set<Expr, ExprHash> input_sizes_;
  std::unordered_map<const Graph*, Memory> memories_;
};

}  // namespace ge
