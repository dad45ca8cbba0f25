#include "compiler/lowering/emit/schedule.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <ranges>
#include <span>

#include "compiler/ir/prefetch.h"
#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/core_builder.h"
#include "compiler/lowering/emit/in_place.h"
#include "compiler/lowering/state/marks.h"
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

// No edge shows what depends on a symbol or an effect, so nothing may overtake such a node.
bool IsBarrier(const Node* node) { return BindsSymbols(*node) || HasEffects(*node); }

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
    if (IsBarrier(node)) least = wait;
  }
  std::ranges::stable_sort(nodes, {}, [&](const Node* node) { return waits[node->id()]; });
}

void HastenOverwrittenPlaces(const Graph& graph, std::vector<Node*>& nodes) {
  std::vector<bool> early(graph.id_limit());
  for (const Node* node : std::views::reverse(nodes)) {
    if (!early[node->id()] && !GivesOverwrittenPlaces(*node)) continue;
    // Only what merely computes may overtake other nodes.
    if (UpdatedState(*node) || node->subgraph_count() > 0) return;
    early[node->id()] = true;
    for (const Value* input : node->inputs()) {
      if (input != nullptr) early[input->producer().id()] = true;
    }
  }
  const auto barrier = std::ranges::find_if(nodes, IsBarrier);
  std::stable_partition(nodes.begin(), barrier,
                        [&](const Node* node) { return early[node->id()]; });
}

}  // namespace

bool GivesOverwrittenPlaces(const Node& node) {
  const auto overwrites = [](const Use& use) {
    return use.port == 1 && IsScatter(*use.node) && UpdatedState(*use.node);
  };
  if (node.output_count() != 1 || node.Is("BroadcastTo")) return false;
  return std::ranges::any_of(node.output()->uses(), [&](const Use& use) {
    return overwrites(use) || (use.port == 0 && use.node->Is("BroadcastTo") &&
                               std::ranges::any_of(use.node->output()->uses(), overwrites));
  });
}

std::vector<Chain> Schedule(const Graph& graph, bool fuse, const std::vector<bool>& updates) {
  std::vector<Node*> nodes = graph.SortedOperations();
  if (!OutputsInPlace(graph).empty()) HastenOverwrittenPlaces(graph, nodes);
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
