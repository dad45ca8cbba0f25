#include "compiler/lowering/state/outcomes.h"

#include <algorithm>

#include "compiler/lowering/core/axes.h"
#include "compiler/lowering/core/constants.h"

namespace ge {
namespace {

void Collect(const Outcome& outcome, std::vector<Outcome>& outcomes) {
  const Value& next = outcome.next();
  const Node& node = next.producer();
  // Only then do the branches deliver the value themselves: see Placement::TakeSink.
  if (!node.Is("If") || next.uses().size() != 1) return outcomes.push_back(outcome);
  const std::span<Value* const> captured = node.inputs().subspan(1);
  const size_t port = std::ranges::find(captured, outcome.past) - captured.begin();
  const bool is_captured = outcome.past != nullptr && port < captured.size();
  for (const size_t index : {0, 1}) {
    Graph& branch = node.subgraph(index);
    Collect({&branch, next.port(), is_captured ? branch.InputNodes()[port]->output() : nullptr,
             outcome.is_exclusive && is_captured && outcome.past->uses().size() == 1},
            outcomes);
  }
}

size_t AxisOf(const Node& node, std::string_view key) {
  return AxisFromStart(node.attr<int64_t>(key), node.output()->rank());
}

// No other node may need what it overwrites. Its axis becomes the outermost in memory, which the
// last one cannot without slowing all that read the state.
bool MayScatterInPlace(const Node& scatter, const Outcome& outcome) {
  const size_t rank = scatter.output()->rank();
  return outcome.is_exclusive && outcome.past->uses().size() == 1 &&
         scatter.input(0)->uses().size() == 1 && scatter.input(1)->dtype() == DataType::kInt64 &&
         (rank == 1 || AxisOf(scatter, "axis") + 1 < rank);
}

}  // namespace

std::vector<Outcome> OutcomesOf(Graph& model, StatePair pair) {
  std::vector<Outcome> outcomes;
  Collect({&model, pair.output, model.InputNodes()[pair.input]->output(), true}, outcomes);
  return outcomes;
}

// For keys and values that a branch of a merged decoder does not change, optimum has it give a
// constant with a batch of 0.
bool Keeps(const Outcome& outcome) {
  const Value& next = outcome.next();
  return &next == outcome.past || (outcome.graph->owner() != nullptr && IsConstant(next) &&
                                   next.rank() == 4 && next.dims()[0] == 0);
}

bool IgnoresPast(const Outcome& outcome) {
  return outcome.past == nullptr || outcome.past->uses().empty();
}

std::optional<InPlaceUpdate> MatchInPlace(const Outcome& outcome) {
  const Value* value = &outcome.next();
  if (outcome.past == nullptr || value == outcome.past) return std::nullopt;
  InPlaceUpdate update;
  if (Node& node = value->producer(); node.Is("ScatterElements")) {
    if (!MayScatterInPlace(node, outcome)) return std::nullopt;
    update = {.scatter = &node, .axis = AxisOf(node, "axis")};
    value = node.input(0);
  }
  if (Node& node = value->producer(); node.Is("ConcatD")) {
    const size_t axis = AxisOf(node, "concat_dim");
    if (update.scatter != nullptr && axis != update.axis) return std::nullopt;
    update = {&node, update.scatter, axis};
    value = node.input(0);
  }
  return value == outcome.past ? std::optional(update) : std::nullopt;
}

}  // namespace ge
