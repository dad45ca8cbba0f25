#include "compiler/lowering/schedule.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "compiler/ir/prefetch.h"
#include "compiler/lowering/constants.h"

namespace ge {
namespace {

// Keeps a program's values within the first-level cache, and its operands within the step's limit.
constexpr size_t kLongestChain = 32;
constexpr size_t kNoChain = SIZE_MAX;

bool NeedsNoStep(const Node& node) {
  return node.Is("Data") || node.Is("NetOutput") || node.Is("ShapeValue") ||
         (node.output_count() > 0 && IsConstant(*node.output()));
}

// The one chain that holds all the readers of `value`, if there is one.
size_t ChainOfReaders(const Value& value, std::span<const size_t> chain_of) {
  const std::span<const Use> uses = value.uses();
  const size_t chain = uses.empty() ? kNoChain : chain_of[uses[0].node->id()];
  const auto is_there = [&](const Use& use) { return chain_of[use.node->id()] == chain; };
  return std::ranges::all_of(uses, is_there) ? chain : kNoChain;
}

// A smaller value would be computed again for each element that it is broadcast to.
bool HasRoomFor(const Chain& chain, const Value& value) {
  return chain.size() < kLongestChain && value.dims() == chain.front()->output()->dims();
}

}  // namespace

std::vector<Chain> Schedule(const Graph& graph, bool fuse) {
  // Readers are placed before their producers, and all is reversed at the end.
  std::vector<Node*> nodes = graph.SortedOperations();
  std::ranges::reverse(nodes);
  std::vector<Chain> chains;
  std::vector<size_t> chain_of(graph.id_limit(), kNoChain);
  VisitEach(nodes, [&](const Node& node) {
    if (NeedsNoStep(node)) return;
    const bool fusible = fuse && IsElementwise(node);
    size_t index = fusible ? ChainOfReaders(*node.output(), chain_of) : kNoChain;
    if (index == kNoChain || !HasRoomFor(chains[index], *node.output())) {
      index = chains.size();
      chains.emplace_back();
    }
    chains[index].push_back(&node);
    if (fusible) chain_of[node.id()] = index;
  });
  std::ranges::reverse(chains);
  for (Chain& chain : chains) std::ranges::reverse(chain);
  return chains;
}

}  // namespace ge
