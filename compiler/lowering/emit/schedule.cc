#include "compiler/lowering/emit/schedule.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "compiler/ir/prefetch.h"
#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/core_builder.h"
#include "compiler/ops/liveness.h"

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

// Sorts by how many updates a node must wait for, itself included.
void DelayUpdates(std::vector<Node*>& nodes, const std::vector<bool>& updates) {
  std::vector<size_t> waits(updates.size());
  size_t least = 0;
  for (const Node* node : nodes) {
    size_t& wait = waits[node->id()];
    wait = least;
    for (const Value* input : node->inputs()) {
      if (input != nullptr) wait = std::max(wait, waits[input->producer().id()]);
    }
    if (updates[node->id()]) ++wait;
    // No edge shows what depends on a symbol or an effect, so nothing may overtake such a node.
    if (BindsSymbols(*node) || HasEffects(*node)) least = wait;
  }
  std::ranges::stable_sort(nodes, {}, [&](const Node* node) { return waits[node->id()]; });
}

}  // namespace

std::vector<Chain> Schedule(const Graph& graph, bool fuse, const std::vector<bool>& updates) {
  std::vector<Node*> nodes = graph.SortedOperations();
  if (!updates.empty()) DelayUpdates(nodes, updates);
  // Readers are placed before their producers, and all is reversed at the end.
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
