#include "compiler/lowering/state/marks.h"

#include <string_view>

#include "compiler/lowering/state/outcomes.h"

namespace ge {
namespace {

constexpr std::string_view kUpdatedState = "_updated_state";
constexpr std::string_view kOutputsInPlace = "_outputs_in_place";  // Of the NetOutput.

void MarkInPlace(const StateOutcome& outcome) {
  const std::span<const int64_t> before = OutputsInPlace(*outcome.graph);
  Ints outputs(before.begin(), before.end());
  outputs.push_back(static_cast<int64_t>(outcome.output));
  outcome.graph->SetAttr(*outcome.graph->net_output(), kOutputsInPlace, outputs);
}

}  // namespace

bool MarkStateUpdates(Graph& model, const State& state, uint32_t index) {
  bool copied = false;
  for (const StateOutcome& outcome : OutcomesOf(model, state.pair)) {
    const std::optional<InPlaceUpdate> update = MatchInPlace(outcome);
    if (Keeps(outcome)) {
      MarkInPlace(outcome);
    } else if (update && update->axis == state.axis) {
      MarkInPlace(outcome);
      for (Node* node : {update->concat, update->scatter}) {
        if (node != nullptr) outcome.graph->SetAttr(*node, kUpdatedState, int64_t{index});
      }
    } else {
      copied |= state.grows && !IgnoresPast(outcome);
    }
  }
  return copied;
}

std::optional<uint32_t> UpdatedState(const Node& node) {
  const auto* index = std::get_if<int64_t>(node.FindAttr(kUpdatedState));
  return index != nullptr ? std::optional<uint32_t>(*index) : std::nullopt;
}

std::span<const int64_t> OutputsInPlace(const Graph& graph) {
  const auto* outputs = std::get_if<Ints>(graph.net_output()->FindAttr(kOutputsInPlace));
  return outputs != nullptr ? *outputs : std::span<const int64_t>();
}

}  // namespace ge
