#include "compiler/budget/costs.h"

#include <algorithm>
#include <array>

namespace ge {
namespace {

using ByFormat = std::array<double, kLayerFormats>;

// Operations in a nanosecond, on two cores with AVX-512 and VNNI. Only their ratios matter.
constexpr ByFormat kProductRates = {440, 790, 1500};
constexpr ByFormat kWinogradRates = {750, 1200, 1500};  // Counted as direct sums.
constexpr ByFormat kDepthwiseRates = {100, 100, 150};
constexpr ByFormat kBlockRates = {300, 400, 650};  // A depthwise filter with products around it.

constexpr ByFormat kWeightBytes = {4, 2, 1};
constexpr double kBytesInANanosecond = 45;
constexpr double kCostOfConvertingAnElement = 0.1;

bool SuitsWinograd(const ConstantProduct& product) {
  constexpr int64_t kTaps = 9;
  constexpr int64_t kLeastChannels = 32;
  if (product.taps != kTaps || product.groups != 1 || product.depth < kTaps * kLeastChannels)
    return false;
  return std::ranges::all_of(product.node->attr<Ints>("strides"), [](int64_t n) { return n == 1; });
}

const ByFormat& RatesOf(const Layer& layer) {
  if (std::ranges::any_of(layer.products, &ConstantProduct::is_depthwise))
    return layer.products.size() == 1 ? kDepthwiseRates : kBlockRates;
  return std::ranges::any_of(layer.products, SuitsWinograd) ? kWinogradRates : kProductRates;
}

}  // namespace

double CostOf(const Layer& layer, LayerFormat format) {
  const auto column = static_cast<size_t>(format);
  double weights = 0;
  for (const ConstantProduct& product : layer.products) weights += product.weights.count();
  // Reading the weights goes on beside the arithmetic.
  return std::max(layer.flops / RatesOf(layer)[column],
                  weights * kWeightBytes[column] / kBytesInANanosecond);
}

// A convolution hands its bytes to the next, and a matrix product always gives floats.
double ConversionCost(const Layer& layer, LayerFormat before, LayerFormat format) {
  const bool is_conv = !layer.products.empty() && layer.products[0].is_conv;
  const bool gets_bytes = is_conv && before == LayerFormat::kInt8;
  const bool wants_bytes = format == LayerFormat::kInt8;
  return gets_bytes != wants_bytes ? layer.input_elements * kCostOfConvertingAnElement : 0;
}

}  // namespace ge
