// A model of how long layers take, in nanoseconds. Timing them would make builds differ.
#pragma once

#include "compiler/budget/layers.h"

namespace ge {

// Whether reading its float32 weights takes longer than multiplying them.
bool WaitsForMemory(const Layer& layer);

double CostOf(const Layer& layer, LayerFormat format);

// Of converting the layer's input, if the layer before it has the format `before`.
double ConversionCost(const Layer& layer, LayerFormat before, LayerFormat format);

}  // namespace ge
