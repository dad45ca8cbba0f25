// The nodes that can be given 8-bit weights.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"

namespace ge {

// A convolution or matrix product of float32, whose weights and bias are constants.
struct ConstantProduct {
  Node* node = nullptr;
  Node* bias_add = nullptr;  // An Add after it that gives a bias.
  bool is_conv = false;

  // A matrix [outputs, depth], or [depth, outputs] unless `outputs_first`.
  Tensor weights;
  bool outputs_first = true;
  int64_t outputs = 0;
  int64_t depth = 0;
  int64_t groups = 1;
  int64_t taps = 1;  // Neighbours along the depth that read one channel.

  Value& input() const { return *node->input(0); }
  Value& result() const { return *(bias_add != nullptr ? bias_add : node)->output(); }
  size_t channel_axis() const { return is_conv ? 1 : input().rank() - 1; }
  int64_t channels() const { return groups * (depth / taps); }  // Of the input.
  bool is_depthwise() const { return groups > 1 && depth == taps; }
  bool shares_weights() const;
  // Of the input, the first that this output reads.
  int64_t FirstChannelOf(int64_t output) const {
    return output / (outputs / groups) * (depth / taps);
  }

  std::vector<float> Bias() const;  // With that of `bias_add`.
};

std::optional<ConstantProduct> MatchConstantProduct(Node& node);

// The convolution that gives `x`, if a gain of 1 or more on its channels passes through what lies
// between them: a ReLU, or a ReLU6 whose limit a quantiser after it would set anyway.
std::optional<ConstantProduct> ScalableSourceOf(const Value& x);

// The attribute by which a matrix product transposes this factor.
const char* TransposeAttr(const Node& product, size_t port);

}  // namespace ge
