#include "compiler/onnx/import/trip_weights.h"

#include <algorithm>

#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/core/matching.h"
#include "compiler/onnx/import/sequence.h"

namespace ge::onnx {
namespace {

constexpr int64_t kMostAddedElements = 1 << 18;
constexpr int kLongestRecipe = 32;  // Of a constant from before the loop. It bounds the recursion.

}  // namespace

void TripWeights::AddTrip(const Graph& graph, NodeId first, const Value* index,
                          const Bindings& state) {
  varying_.insert(index);
  for (const Binding& binding : state) {
    if (binding.tensor != nullptr) varying_.insert(binding.tensor);
    if (binding.sequence == nullptr) continue;
    for (const Value* item : binding.sequence->items().value_or(Values())) varying_.insert(item);
  }
  const auto varies = [&](const Value* value) { return varying_.contains(value); };
  std::unordered_set<const Value*> counted;
  int64_t read = 0;
  for (NodeId id = first; id < graph.id_limit(); ++id) {
    const Node* node = graph.Find(id);
    if (node == nullptr || node->removed()) continue;
    const bool is_constant = WillBeConstant(*node);
    if (std::ranges::none_of(node->inputs(), varies)) continue;
    for (Value* input : node->inputs()) {
      if (input == nullptr || !WillBeConstant(input->producer())) continue;
      const bool is_new = varies(input) && input->producer().id() >= first;
      if (is_constant == is_new || !counted.insert(input).second) continue;
      const std::optional<Dims>& dims = model_.TypeOf(*input).dims;
      if (dims && Constants(*dims))
        (is_new ? stored_ : read) += std::min(CountOf(*dims), kSizeBounds.max);
    }
    if (!is_constant) continue;
    for (const Value* output : node->outputs()) varying_.insert(output);
  }
  most_read_ = std::max(most_read_, read);
}

bool TripWeights::Multiplied() const { return stored_ > most_read_ + kMostAddedElements; }

bool TripWeights::WillBeConstant(const Node& node, int depth) {
  if (!IsFoldable(node)) return node.Is("Const");
  if (const auto known = is_constant_.find(&node); known != is_constant_.end())
    return known->second;
  const auto is_constant = [&](const Value* input) {
    return input == nullptr || WillBeConstant(input->producer(), depth + 1);
  };
  const bool result = depth < kLongestRecipe && std::ranges::all_of(node.inputs(), is_constant);
  return is_constant_[&node] = result;
}

}  // namespace ge::onnx
