// A Concat that goes on where an earlier one ended, as in densely connected networks, takes that
// one's result as its first part. Placement can then make the two share their memory.
#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

#include "compiler/lowering/core/axes.h"
#include "compiler/lowering/rewrites/rewrite_functions.h"

namespace ge {
namespace {

// A Concat as the model has it, though it may have been nested since.
struct Concat {
  const Node* node = nullptr;
  std::vector<Value*> parts;
  Value* result = nullptr;
};

struct Nesting {
  std::vector<const Node*> nodes;
  std::vector<Value*> parts;
};

size_t AxisOf(const Node& concat) {
  return AxisFromStart(concat.attr<int64_t>("concat_dim"), concat.output()->rank());
}

Matched<Nesting> MatchNesting(const Concat& later, const Concat& earlier) {
  const auto rest = std::ranges::mismatch(later.parts, earlier.parts).in1;
  const int64_t shared = rest - later.parts.begin();
  if (shared < 2 || rest == later.parts.end()) return kNoCandidate;
  if (shared < std::ssize(earlier.parts)) {
    return Decline{later.node,
                   "only its first {} parts are those of {}, which has {}",
                   {shared, earlier.node, std::ssize(earlier.parts)}};
  }
  Nesting match = {{later.node}, {earlier.result}};
  match.parts.insert(match.parts.end(), rest, later.parts.end());
  return match;
}

Value* Nest(CoreBuilder& builder, const Nesting& match) {
  Value& result = *match.nodes[0]->output();
  // Open sizes may come out in another spelling, which readers would not expect.
  Value* nested =
      builder.Reshape(builder.Concat(match.parts, AxisOf(*match.nodes[0])), result.dims());
  builder.graph().ReplaceUses(result, *nested);
  return nested;
}

}  // namespace

void NestConcats(RewriteRun& run) {
  if (run.Nodes({"ConcatD"}).size() < 2) return;
  for (const Graph* graph : run.graphs()) {
    if (graph->Nodes("ConcatD").size() < 2) continue;
    std::map<std::tuple<NodeId, uint32_t, size_t>, Concat> latest;  // By first part and axis.
    for (const Node* node : graph->SortedOperations()) {
      if (!node->Is("ConcatD") || IsConstant(*node->output())) continue;
      Concat concat = {node, {node->inputs().begin(), node->inputs().end()}, node->output()};
      const Value& first = *concat.parts[0];
      Concat& earlier = latest[{first.producer().id(), first.port(), AxisOf(*node)}];
      run.Take(*node, MatchNesting(concat, earlier),
               [&](CoreBuilder& builder, const Nesting& match) {
                 concat.result = Nest(builder, match);
               });
      earlier = std::move(concat);
    }
  }
}

}  // namespace ge
