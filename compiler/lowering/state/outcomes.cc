#include "compiler/lowering/state/outcomes.h"

#include <algorithm>
#include <unordered_set>

#include "compiler/lowering/core/axes.h"
#include "compiler/lowering/core/constants.h"

namespace ge {
namespace {

void Collect(const StateOutcome& outcome, std::vector<StateOutcome>& outcomes) {
  const Value& next = outcome.next();
  const Node& node = next.producer();
  // Only then do the branches deliver the value themselves: see Placement::TakeSink.
  if (!node.Is("If") || next.uses().size() != 1) return outcomes.push_back(outcome);
  const std::span<Value* const> captured = node.inputs().subspan(1);
  const size_t port = std::ranges::find(captured, outcome.past) - captured.begin();
  const bool is_captured = outcome.past != nullptr && port < captured.size();
  for (const size_t index : {0, 1}) {
    Graph& branch = node.subgraph(index);
    Collect(
        {&branch, next.port(), is_captured ? branch.InputNodes()[port]->output() : nullptr,
         outcome.is_exclusive && is_captured && outcome.past->uses().size() == 1, outcome.input},
        outcomes);
  }
}

size_t AxisOf(const Node& node, std::string_view key) {
  return AxisFromStart(node.attr<int64_t>(key), node.output()->rank());
}

// No other node may need what it overwrites. Its axis becomes the outermost in memory, which the
// last one cannot without slowing all that read the state.
bool MayScatterInPlace(const Node& scatter, const StateOutcome& outcome) {
  const size_t rank = scatter.output()->rank();
  return outcome.is_exclusive && outcome.past->uses().size() == 1 &&
         scatter.input(0)->uses().size() == 1 && scatter.input(1)->dtype() == DataType::kInt64 &&
         (rank == 1 || AxisOf(scatter, "axis") + 1 < rank);
}

// For keys and values that a branch of a merged decoder does not change, optimum has it give a
// constant with a batch of 0.
bool IsStandIn(const Value& value) {
  return IsConstant(value) && value.rank() == 4 && value.dims()[0] == 0;
}

// The model's inputs whose elements reach `value`, which may lie in a branch.
std::unordered_set<const Node*> InputsBehind(const Value& value) {
  std::unordered_set<const Node*> inputs;
  std::unordered_set<const Node*> seen;
  for (std::vector<const Value*> open = {&value}; !open.empty();) {
    const Value* next = open.back();
    open.pop_back();
    if (next == nullptr || !seen.insert(&next->producer()).second) continue;
    const Node& node = next->producer();
    if (!node.Is("Data")) {
      open.insert(open.end(), node.inputs().begin(), node.inputs().end());
    } else if (const Node* choice = node.graph().owner()) {
      open.push_back(choice->input(1 + node.attr<int64_t>("index")));
    } else {
      inputs.insert(&node);
    }
  }
  return inputs;
}

}  // namespace

std::vector<StateOutcome> OutcomesOf(Graph& model, StatePair pair) {
  std::vector<StateOutcome> outcomes;
  const Node* input = model.InputNodes()[pair.input];
  Collect({&model, pair.output, input->output(), true, input}, outcomes);
  return outcomes;
}

bool Keeps(const StateOutcome& outcome) {
  const Value& next = outcome.next();
  return &next == outcome.past || (outcome.graph->owner() != nullptr && IsStandIn(next));
}

bool TakesStandIn(const StateOutcome& outcome) {
  const Value* value = &outcome.next();
  while (value != nullptr && !value->producer().Is("If")) value = value->producer().input(0);
  const auto gives_one = [&](size_t branch) {
    return IsStandIn(*value->producer().subgraph(branch).outputs()[value->port()]);
  };
  return value != nullptr && (gives_one(0) || gives_one(1));
}

bool IgnoresPast(const StateOutcome& outcome) {
  return !InputsBehind(outcome.next()).contains(outcome.input);
}

bool InPlaceUpdate::OnlyAppends() const {
  if (concat == nullptr || scatter == nullptr) return concat != nullptr;
  const auto is_blank = [](const Value* part) { return InputsBehind(*part).empty(); };
  return scatter->attr<std::string>("reduction") == "none" &&
         std::ranges::all_of(concat->inputs().subspan(1), is_blank);
}

std::optional<InPlaceUpdate> MatchInPlace(const StateOutcome& outcome) {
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
