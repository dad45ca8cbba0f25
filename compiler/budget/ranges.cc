#include "compiler/budget/ranges.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <utility>
#include <vector>

namespace ge {
namespace {

constexpr double kSteps = UINT8_MAX;
// The share of a channel's size that moves into the weights. Nearer to 1, a channel that the
// samples left small would have no room to grow.
constexpr auto kStrengths = std::to_array({0.4, 0.6, 0.8});
// For the same reason, no channel counts as smaller than this share of the median.
constexpr double kLeastSize = 1;
// Before a matrix product, gains and shifts take time. So they must cut the expected square of the
// error to this share.
constexpr double kWorthwhile = 0.7;
// The size of one channel is a guess until this many of its numbers were seen. Those of an image
// are much alike.
constexpr double kLeastRows = 128;
constexpr double kLeastPixels = 4096;
constexpr int64_t kSampledOutputs = 32;
// A channel's values span about this many standard deviations.
constexpr double kDeviations = 7;

// One output's weights, by channel of the input.
struct Column {
  std::vector<float> powers;  // The sums of their squares.
  std::vector<float> largest;
};
using Columns = std::vector<Column>;

Columns SampleWeights(std::span<const ConstantProduct> products) {
  Columns columns;
  for (const ConstantProduct& product : products) {
    const std::byte* bytes = product.weights.bytes().data();
    const int64_t count = std::min(product.outputs, kSampledOutputs);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t n = i * product.outputs / count;
      const std::vector<float> zeros(product.channels());
      auto& [powers, largest] = columns.emplace_back(Column{zeros, zeros});
      for (int64_t k = 0; k < product.depth; ++k) {
        const int64_t index =
            product.outputs_first ? (n * product.depth) + k : (k * product.outputs) + n;
        float weight = 0;
        std::memcpy(&weight, bytes + (index * sizeof(float)), sizeof(float));
        const int64_t c = product.FirstChannelOf(n) + (k / product.taps);
        powers[c] += weight * weight;
        largest[c] = std::max(largest[c], std::abs(weight));
      }
    }
  }
  return columns;
}

// Raises what is far below the median, or is not positive.
std::vector<double> Floored(std::vector<double> sizes) {
  std::vector<double> sorted = sizes;
  std::erase_if(sorted, [](double size) { return !(size > 0); });
  std::ranges::sort(sorted);
  const double least = sorted.empty() ? 1 : sorted[sorted.size() / 2] * kLeastSize;
  for (double& size : sizes) size = size > least ? size : least;
  return sizes;
}

QuantizerPair CentredPair(const Statistics& input, std::vector<float> gains) {
  Interval seen;
  for (size_t c = 0; c < gains.size(); ++c) {
    seen.Include({(input.lows[c] - input.means[c]) * gains[c],
                  (input.highs[c] - input.means[c]) * gains[c]});
  }
  QuantizerPair pair = {.range = RangeFor(seen)};
  // Whole steps, so that the many zeros after an activation stay exact.
  const float step = pair.range.scale;
  for (size_t c = 0; c < gains.size(); ++c)
    pair.shifts.push_back(-std::nearbyint(input.means[c] * gains[c] / step) * step);
  pair.gains = std::move(gains);
  return pair;
}

// It keeps the range of the whole, and shrinks no channel: see ScalableSourceOf.
QuantizerPair ImagePair(const Statistics& input, std::vector<float> gains) {
  const Interval whole = input.range;
  double fit = std::numeric_limits<double>::infinity();
  for (size_t c = 0; c < gains.size(); ++c) {
    if (input.highs[c] > 0) fit = std::min(fit, whole.high / input.highs[c] / gains[c]);
    if (input.lows[c] < 0) fit = std::min(fit, whole.low / input.lows[c] / gains[c]);
  }
  if (!std::isfinite(fit)) return {.range = RangeFor(whole)};
  for (float& gain : gains) gain = std::max<float>(gain * fit, 1);
  return {.range = RangeFor(whole), .gains = std::move(gains)};
}

// Of the outputs, up to a constant: the input's rounding through the weights, and the reverse.
double ExpectedSquareError(const QuantizerPair& pair, const Statistics& input,
                           const Columns& columns, int64_t taps) {
  const size_t channels = input.means.size();
  std::vector<float> factors(channels, 1);
  double input_power = 0;
  for (size_t c = 0; c < channels; ++c) {
    if (!pair.gains.empty()) factors[c] /= pair.gains[c];
    input_power += taps * std::pow((input.highs[c] - input.lows[c]) / kDeviations / factors[c], 2);
  }
  double error = 0;
  for (const Column& column : columns) {
    double weight_power = 0;
    float largest = 0;
    for (size_t c = 0; c < channels; ++c) {
      weight_power += column.powers[c] * factors[c] * factors[c];
      largest = std::max(largest, column.largest[c] * factors[c]);
    }
    error += (std::pow(pair.range.scale, 2) * weight_power) +
             (std::pow(largest / INT8_MAX, 2) * input_power);
  }
  return error;
}

std::vector<double> SizesOfChannels(const Statistics& input, bool centred) {
  std::vector<double> sizes;
  for (size_t c = 0; c < input.means.size(); ++c) {
    const float centre = centred ? input.means[c] : 0;
    sizes.push_back(std::max(input.highs[c] - centre, centre - input.lows[c]));
  }
  return Floored(std::move(sizes));
}

std::vector<float> Gains(std::span<const double> input_sizes, std::span<const double> weight_powers,
                         double strength) {
  std::vector<float> gains;
  for (size_t c = 0; c < input_sizes.size(); ++c) {
    gains.push_back(std::pow(weight_powers[c], (1 - strength) / 2) /
                    std::pow(input_sizes[c], strength));
  }
  return gains;
}

}  // namespace

ByteRange RangeFor(Interval seen) {
  seen.Include({0, 0});
  const auto scale = static_cast<float>((seen.high - seen.low) / kSteps);
  if (!std::isnormal(scale)) return {};
  return {scale, static_cast<uint8_t>(std::clamp(std::round(-seen.low / scale), 0.0, kSteps))};
}

QuantizerPair PairBefore(std::span<const ConstantProduct> products, const Statistics& input) {
  const ConstantProduct& first = products[0];
  QuantizerPair best = {.range = RangeFor(input.range)};
  // Shared weights would be stored once for each reader's gains.
  if (std::ranges::any_of(products, &ConstantProduct::shares_weights)) return best;
  if (input.positions < (first.is_conv ? kLeastPixels : kLeastRows)) return best;
  if (first.is_conv && !ScalableSourceOf(first.input())) return best;
  const std::vector<double> input_sizes = SizesOfChannels(input, /*centred=*/!first.is_conv);
  std::vector<double> weight_powers(input_sizes.size(), first.groups > 1 ? 1 : 0);
  // Each group has scales of its own, so its weights hardly mind the gains.
  if (first.groups > 1)
    return ImagePair(input, Gains(input_sizes, weight_powers, kStrengths.back()));

  const Columns columns = SampleWeights(products);
  for (const Column& column : columns)
    std::ranges::transform(weight_powers, column.powers, weight_powers.begin(), std::plus());
  weight_powers = Floored(std::move(weight_powers));
  double least =
      ExpectedSquareError(best, input, columns, first.taps) * (first.is_conv ? 1 : kWorthwhile);
  for (const double strength : kStrengths) {
    QuantizerPair pair = (first.is_conv ? ImagePair : CentredPair)(
        input, Gains(input_sizes, weight_powers, strength));
    if (const double error = ExpectedSquareError(pair, input, columns, first.taps); error < least) {
      least = error;
      best = std::move(pair);
    }
  }
  return best;
}

}  // namespace ge
