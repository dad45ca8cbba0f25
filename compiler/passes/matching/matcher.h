// Finds the ways in which one pattern matches at one node, by backtracking from its first output.
// It looks at ops and edges only; whether a match may be replaced is for the caller to decide.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compiler/passes/matching/pattern.h"

namespace ge {

// Why a node of the graph is not what the pattern has in that place.
struct Mismatch {
  enum class Kind : uint8_t {
    kOpType,
    kInputCount,
    kOutputCount,
    kAttribute,
    kOutputPort,
    kOtherTensor,  // The pattern uses one tensor twice, and the graph two.
    kTaken,        // The reverse.
    kNoSuchOutput,
  };

  Kind kind;
  const Node* pattern;
  const Node* node;
  size_t progress = 0;  // How many nodes had matched.
  bool alone = false;   // Everything else matches.
};

// Where a pattern's node was written, or else its name.
std::string SourceOf(const Node& pattern_node);

class Matcher {
 public:
  // An op that the pattern's first output may come from, and the alternatives that lead to it.
  struct Root {
    const Value* value;
    std::vector<const Node*> choices;
  };
  using Visit = std::function<bool(const Match&)>;

  // Throws Error(kInvalidGraph) for a pattern that cannot be matched.
  Matcher(const Pattern& pattern, MatcherConfig config);

  const std::vector<Root>& roots() const { return roots_; }  // In order of preference.
  size_t op_count() const { return op_count_; }
  size_t depth() const { return depth_; }

  // Visits matches until `visit` returns true, which it must if it has changed any edge.
  bool ForEachMatch(const Root& root, Node& node, const Visit& visit);
  // During a visit: the node that a node of the pattern matched, or null.
  Node* Matched(const Node& pattern_node) const { return nodes_[pattern_node.id()]; }
  const std::vector<Node*>& pattern_nodes() const { return pattern_nodes_; }

  // The one mismatch that prevents a match, or else the one found furthest in. Nothing if it
  // matches.
  std::optional<Mismatch> Diagnose(const Root& root, Node& node);

 private:
  struct Goal {
    const Value* pattern;
    Value* value;
    const Goal* next;
  };

  void Validate() const;
  void AddRoots(const Value& value, std::vector<const Node*> choices);
  Value* Bound(const Value& pattern) const;
  std::optional<Mismatch::Kind> Compare(const Value& pattern, const Value& value) const;
  bool Fail(Mismatch::Kind kind, const Node& pattern, const Node& node);
  bool Solve(const Goal* goal);
  bool SolveChoice(const Goal& goal);
  bool SolveOp(const Goal& goal);
  bool SolveInputs(const Node& pattern, Node& node, const Goal* next);
  bool SolveOtherOutputs();
  std::vector<Value*> Candidates(const Value& output, bool or_any) const;
  Match MakeMatch() const;

  const Pattern& pattern_;
  MatcherConfig config_;
  std::vector<Node*> pattern_nodes_;
  std::vector<Root> roots_;
  size_t op_count_ = 0;
  size_t depth_ = 0;
  size_t input_count_ = 0;

  // The search. Both tables are by id in the pattern; Data and AnyOf nodes are bound to values.
  std::vector<Node*> nodes_;
  std::vector<Value*> values_;
  const Node* start_ = nullptr;
  const Visit* visit_ = nullptr;
  size_t progress_ = 0;
  size_t steps_ = 0;
  bool may_forgive_ = false;
  std::optional<Mismatch> forgiven_;
  std::optional<Mismatch> furthest_;
};

}  // namespace ge
