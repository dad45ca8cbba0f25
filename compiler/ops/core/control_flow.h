// If and Loop.
//
//   If(cond, input*) -> output*           then_branch, else_branch: (input*) -> (output*)
//   Loop(trips?, cond?, carried*, captured*) -> (carried*, scanned*)
//                     body: (trip, cond, carried*, captured*) -> (cond, carried*, scanned*)
//
// A scanned output stacks its value from each trip. As in ONNX, a Loop without a `cond` input
// ignores its body's. An If whose branches disagree on a rank has an output of unknown rank.
#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// Where a Loop's carried values begin, among its inputs and its body's, and its body's outputs.
inline constexpr size_t kFirstCarriedInput = 2;
inline constexpr size_t kFirstCarriedResult = 1;

struct SubgraphInput {
  TensorType type;
  std::optional<Dims> elements;
  const Value* captured = nullptr;  // The outer value, if this is always that.
};

std::vector<SubgraphInput> BranchInputs(const Node& if_node);

size_t CarriedCount(const Node& loop);

// Has `type_body` type the loop's body for these inputs, again and again, until each carried size
// that changes has a symbol of its own. Throws NotYetKnown if a carried rank is unknown or changes.
void InferLoopToFixpoint(
    const Node& loop, const std::function<const Graph&(std::span<const SubgraphInput>)>& type_body);

// The one element of a condition or count, if it is known.
std::optional<Expr> KnownScalar(const Value* value);

}  // namespace ge
