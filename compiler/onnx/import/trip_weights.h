// The weights that unrolling a loop would add to the file. What a trip computes from constants and
// its counter or its state becomes a constant of its own once the loop is unrolled.
#pragma once

#include <cstdint>
#include <unordered_map>
#include <unordered_set>

#include "compiler/onnx/import/scope.h"

namespace ge::onnx {

class TripWeights {
 public:
  explicit TripWeights(ModelContext& model) : model_(model) {}

  // A trip's nodes are those from `first` on.
  void AddTrip(const Graph& graph, NodeId first, const Value* index, const Bindings& state);
  // They are many more than they are computed from. Slices of a stack of layers are not.
  bool Multiplied() const;

 private:
  bool WillBeConstant(const Node& node, int depth = 0);  // Once lowering has folded it.

  ModelContext& model_;
  std::unordered_map<const Node*, bool> is_constant_;
  std::unordered_set<const Value*> varying_;
  int64_t stored_ = 0;     // Elements, in all trips.
  int64_t most_read_ = 0;  // In one trip.
};

}  // namespace ge::onnx
