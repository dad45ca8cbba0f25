// Inputs to compare graphs on, in the order of the graph's own.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

using NamedTensors = std::map<std::string, Tensor>;

NamedTensors ReadInputFile(const std::string& path);  // An .npz.
// Throws for a name that is missing or unknown. Floats are rounded for an input of 16 bits.
std::vector<Tensor> InInputOrder(const NamedTensors& tensors, const Graph& graph);

// What to fill one input with.
struct Distribution {
  enum class Kind : uint8_t { kFloats, kIntegers, kMask };

  Kind kind = Kind::kFloats;
  Bounds integers;
  bool operator==(const Distribution&) const = default;
};

// Guesses each input's distribution from how the model reads it and from its name. A model may
// refuse some values, so there are several guesses, the most telling first. `trial` varies what a
// branch may depend on.
std::vector<std::vector<Distribution>> GuessDistributions(const Graph& graph,
                                                          const std::vector<Ints>& shapes,
                                                          size_t trial);

struct SampleOptions {
  size_t trial;
  bool positive;  // These two are about floats, which otherwise have a variance of 1.
  bool outliers;
};

// The values are the same on every machine.
std::vector<Tensor> SeededInputs(const Graph& graph, const std::vector<Ints>& shapes,
                                 const std::vector<Distribution>& distributions,
                                 const SampleOptions& options);

}  // namespace ge
