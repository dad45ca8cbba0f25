// Rounding weights to 8 bits.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "compiler/budget/product.h"

namespace ge {

// weights / gains = codes * scales, with a gain for each channel of the input and a scale for each
// output. There is no zero point, which would slow the kernels.
struct ByteWeights {
  Tensor codes;  // int8, shaped as the weights.
  std::vector<float> scales;
};

// Rounds each product's weights once, for a graph and all its clones.
class WeightRounder {
 public:
  // `gains` may be empty. The result lasts until that node is rounded with others.
  const ByteWeights& Round(const ConstantProduct& product, std::span<const float> gains);

 private:
  struct Rounded {
    std::vector<float> gains;
    ByteWeights weights;
  };

  std::map<NodeId, Rounded> rounded_;
};

// What to add to the bias so that rounding does not move the mean of any output. `means` are those
// of the input's channels, and `rounded_means` the same after any gains and shifts.
std::vector<float> BiasCorrection(const ConstantProduct& product, const ByteWeights& weights,
                                  std::span<const float> means,
                                  std::span<const float> rounded_means);

}  // namespace ge
