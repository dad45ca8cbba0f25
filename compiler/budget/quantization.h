// How each layer would be rounded to 8 bits, whichever others are.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "compiler/budget/byte_weights.h"
#include "compiler/budget/calibration.h"
#include "compiler/budget/choice.h"
#include "compiler/budget/layers.h"
#include "compiler/budget/regions.h"

namespace ge {

class Quantization {
 public:
  // Calibrates, and marks the layers that can take 8 bits. `for_npu` asks for the stricter QDQ
  // that vendors' tools match.
  Quantization(const Graph& graph, const LoweringOptions& lowering, std::span<Layer> layers,
               std::span<const Sample> samples, bool for_npu, WeightRounder& rounder);

  // Adds to `choice` what gives these layers 8 bits.
  void Choose(std::span<const Layer* const> layers, Choice& choice) const;

  // What one product rounds.
  struct Rounding {
    QuantizerPair input;
    const ByteWeights* weights = nullptr;
    std::vector<float> correction;
    // Where its result is rounded too, and not as another layer's input.
    std::optional<QuantizerPair> result;
  };
  const Rounding& RoundingOf(const Node& product) const { return roundings_.at(product.id()); }

 private:
  std::vector<ByteTensor> TensorsOf(std::span<const Layer* const> layers) const;
  std::vector<QuantizerPair> PairsFor(std::span<const Layer* const> layers) const;
  Interval LimitsOfTerm(const Value& term) const;
  bool Prepare(std::span<const ConstantProduct> siblings, const Statistics& input,
               WeightRounder& rounder);

  const Graph& graph_;
  const LoweringOptions& lowering_;
  bool for_npu_;
  std::map<const Value*, Interval> seen_;
  std::map<NodeId, Rounding> roundings_;
};

}  // namespace ge
