// What a run makes of a state, read off a core graph.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/core/options.h"

namespace ge {

// A graph that decides a state's next value: the model's, or a branch of the If that gives it.
struct StateOutcome {
  Graph* graph;
  size_t output;
  Value* past;        // The state's present value there. Null if the branch does not take it.
  bool is_exclusive;  // Nothing outside this graph reads it.
  const Node* input;  // The model's input that it stands for.

  Value& next() const { return *graph->outputs()[output]; }
};

std::vector<StateOutcome> OutcomesOf(Graph& model, StatePair pair);

// Whether the state stays as it is.
bool Keeps(const StateOutcome& outcome);
bool IgnoresPast(const StateOutcome& outcome);
// Whether it is made from what a branch gives in place of a cache that it leaves alone.
bool TakesStandIn(const StateOutcome& outcome);

// An update that can be made where the state lies: an append, a scatter, or both in that order.
struct InPlaceUpdate {
  Node* concat = nullptr;
  Node* scatter = nullptr;
  size_t axis = 0;

  // The scatter of GroupQueryAttention fills the blank rows that the Concat adds, or padding.
  bool OnlyAppends() const;
};
std::optional<InPlaceUpdate> MatchInPlace(const StateOutcome& outcome);

}  // namespace ge
