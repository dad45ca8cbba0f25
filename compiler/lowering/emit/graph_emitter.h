// Lowers one core graph into the current block of a plan.
#pragma once

#include <cstddef>
#include <deque>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"
#include "compiler/lowering/emit/chain.h"
#include "compiler/lowering/emit/in_place.h"
#include "compiler/lowering/emit/placement.h"
#include "compiler/lowering/plan/plan_builder.h"

namespace ge {

class GraphEmitter {
 public:
  using Swaps = std::vector<std::pair<BufferId, BufferId>>;

  // There is an entry of `sinks` for each output of the graph. Each of `owned_inputs` has a
  // variable to itself, which the graph may overwrite (see in_place.h).
  GraphEmitter(PlanBuilder& plan, const LoweringOptions& options, const Graph& graph,
               std::vector<OutputSink> sinks, std::vector<size_t> owned_inputs = {});

  // The symbols in the inputs' types are bound. An input that nothing reads may be absent. The
  // outputs are in their sinks once the caller has made the swaps that this returns.
  Swaps Emit(std::span<const View> inputs);

  PlanBuilder& plan() const { return plan_; }
  const LoweringOptions& options() const { return options_; }
  Placement& placement() { return placement_; }
  OwnedBuffers& owned() { return owned_; }

  // A value's first view is where it was produced, and the others are copies in other layouts.
  const std::vector<View>& ViewsOf(const Value& value);
  void AddView(const Value& value, View view);

  // Whether `node` may overwrite the buffer of that input. If so, the parts of it that are read
  // later have been copied away, so views of the other inputs must be taken afterwards.
  bool TakeOver(const Node& node, size_t port);

  // Also adds the checks that have been waiting for the symbols.
  void Bind(std::span<const Expr> symbols, std::span<const Register> values);

 private:
  void Lower(const Chain& chain);
  void KeepFloat32(const Chain& chain);
  std::vector<View>& KnownViews(const Value& value);
  void ReadElements(const Node& node);
  void AddChecksOnceKnown(std::span<const size_t> indices);
  Swaps DeliverOutputs();

  PlanBuilder& plan_;
  const LoweringOptions& options_;
  const Graph& graph_;
  std::vector<size_t> owned_inputs_;
  std::vector<bool> updates_;
  OwnedBuffers owned_;
  Placement placement_;
  std::vector<size_t> first_value_;  // By node id: where its outputs begin in views_.
  std::deque<std::vector<View>> views_;
  std::unordered_map<Expr, std::vector<size_t>, ExprHash> checks_waiting_for_;
  std::unordered_set<Expr, ExprHash> checked_;
};

}  // namespace ge
