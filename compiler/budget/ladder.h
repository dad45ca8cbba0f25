// The ways to give layers their formats that are worth trying.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "compiler/budget/layers.h"

namespace ge {

// Each layer's noise (sensitivity.h) in each format.
using NoiseTable = std::array<std::vector<double>, kLayerFormats>;

struct Rung {
  std::vector<LayerFormat> formats;  // By layer.
  double noise = 0;
  double cost = 0;
};

// It begins with float32 for all. Each rung is cheaper and noisier than the one before, and has the
// least cost for its noise.
std::vector<Rung> BuildLadder(std::span<const Layer> layers, const NoiseTable& noise);

}  // namespace ge
