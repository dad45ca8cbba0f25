#include "compiler/budget/costs.h"

#include <algorithm>
#include <array>
#include <functional>
#include <numeric>

namespace ge {
namespace {

using ByFormat = std::array<double, kLayerFormats>;

// Operations in a nanosecond, fitted to `omrun --profile` on two cores with AVX-512 and VNNI. Only
// their ratios matter. Convolutions have no block-quantised weights.
constexpr ByFormat kProductRates = {470, 920, 400, 1900, 1400};
constexpr ByFormat kDepthwiseRates = {140, 140, 0, 140, 0};
// These are counted as direct sums. A small image wastes much of its tiles.
constexpr ByFormat kWinogradRates = {1100, 2100, 0, 2600, 0};
constexpr ByFormat kSmallWinogradRates = {750, 1400, 0, 1900, 0};
constexpr double kLeastWinogradPixels = 100;
constexpr double kLeastLargePixels = 400;

// Nanoseconds for each element.
constexpr ByFormat kOutputCosts = {0.07, 0.08, 0.07, 0.035, 0.07};
constexpr double kConversionCost = 0.1;

constexpr ByFormat kWeightBytes = {4, 2, 1.125, 1, 0.625};
constexpr double kBytesInANanosecond = 60;

int64_t StrideOf(const ConstantProduct& conv) {
  const Ints& strides = conv.node->attr<Ints>("strides");
  return std::accumulate(strides.begin(), strides.end(), int64_t{1}, std::multiplies());
}

const ByFormat& RatesOf(const ConstantProduct& product, double rows) {
  constexpr int64_t kTaps = 9;
  constexpr int64_t kLeastChannels = 32;
  if (product.is_depthwise()) return kDepthwiseRates;
  if (product.taps != kTaps || product.depth < kTaps * kLeastChannels || StrideOf(product) != 1 ||
      rows < kLeastWinogradPixels)
    return kProductRates;
  return rows < kLeastLargePixels ? kSmallWinogradRates : kWinogradRates;
}

// Beside the others of its layer. They all have the same rows, or pixels, unless one has a stride.
double ShareOfRows(const ConstantProduct& product) {
  return product.is_conv ? 1.0 / StrideOf(product) : 1;
}

}  // namespace

bool WaitsForMemory(const Layer& layer) {
  double weights = 0;
  for (const ConstantProduct& product : layer.products) weights += product.weights.count();
  return weights * kWeightBytes[0] / kBytesInANanosecond > layer.flops / kProductRates[0];
}

double CostOf(const Layer& layer, LayerFormat format) {
  const auto column = static_cast<size_t>(format);
  if (layer.products.empty()) return layer.flops / kProductRates[column];
  double flops_of_a_row = 0;
  for (const ConstantProduct& product : layer.products)
    flops_of_a_row += 2 * ShareOfRows(product) * product.weights.count();
  double cost = 0;
  for (const ConstantProduct& product : layer.products) {
    const double rows = layer.flops / flops_of_a_row * ShareOfRows(product);
    const double weights = product.weights.count();
    // Reading the weights goes on beside the arithmetic.
    cost += std::max(2 * rows * weights / RatesOf(product, rows)[column],
                     weights * kWeightBytes[column] / kBytesInANanosecond);
    // What a depthwise filter reads from its own step never leaves the cache.
    const bool stays = layer.products.back().is_depthwise() && !product.is_depthwise();
    cost += rows * product.outputs *
            (stays ? kOutputCosts[static_cast<size_t>(LayerFormat::kInt8)] : kOutputCosts[column]);
  }
  return cost;
}

// A convolution hands its bytes to the next, and a matrix product always gives floats.
double ConversionCost(const Layer& layer, LayerFormat before, LayerFormat format) {
  const bool is_conv = !layer.products.empty() && layer.products[0].is_conv;
  const bool gets_bytes = is_conv && before == LayerFormat::kInt8;
  const bool wants_bytes = format == LayerFormat::kInt8;
  return gets_bytes != wants_bytes ? layer.input_elements * kConversionCost : 0;
}

}  // namespace ge
