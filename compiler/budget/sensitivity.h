// How much each layer's rounding moves the outputs.
#pragma once

#include <span>
#include <vector>

#include "compiler/budget/layers.h"
#include "compiler/budget/quantization.h"
#include "compiler/budget/samples.h"

namespace ge {

// How far the greatest error usually lies above the root of its mean square.
inline constexpr double kUsualPeak = 5;

// How many samples MeasureNoise can be given, in a time that a user will wait for.
size_t AffordableSamples(std::span<const Layer> layers);

// For each layer, about the mean square of the error when it alone is narrow, in squares of the
// outputs' ranges. Those of several layers roughly add up. It is 0 only for a layer that cannot be
// narrow. `quantization` is for kInt8.
std::vector<double> MeasureNoise(const Graph& graph, const LoweringOptions& lowering,
                                 std::span<const Layer> layers, LayerFormat format,
                                 const Quantization* quantization, std::span<const Sample> samples);

}  // namespace ge
