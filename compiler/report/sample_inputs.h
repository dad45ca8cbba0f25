// Inputs to compare graphs on, in the order of the graph's own.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

using NamedTensors = std::map<std::string, Tensor>;

NamedTensors ReadInputFile(const std::string& path);  // An .npz.
// Throws for a name that is missing or unknown.
std::vector<Tensor> InInputOrder(const NamedTensors& tensors, const Graph& graph);

// A model may refuse some sizes or indices, so there are several guesses at what it takes. Each is
// the same on every machine. `trial` varies the values, and flips each single bool.
size_t SeededGuessCount();
std::vector<Tensor> SeededInputs(const Graph& graph, size_t guess, size_t trial, bool positive);

}  // namespace ge
