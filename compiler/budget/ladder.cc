#include "compiler/budget/ladder.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/budget/costs.h"

namespace ge {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// The prices of noise that are tried, in units of the whole model's cost, as powers of two. The
// first forbids even the least noise, and the last lets any pass.
constexpr int kDearest = 64;
constexpr int kCheapest = -16;
constexpr int kPricesInAnOctave = 8;

constexpr std::array<double, kLayerFormats> kUnreachable = [] {
  std::array<double, kLayerFormats> costs = {};
  costs.fill(kInfinity);
  return costs;
}();

// A layer in one format.
struct Option {
  double noise = 0;
  std::array<double, kLayerFormats> costs = kUnreachable;  // After each format.
};
using Options = std::array<Option, kLayerFormats>;

Options OptionsOf(const Layer& layer, const NoiseTable& noise, size_t index) {
  Options options;
  for (size_t f = 0; f < kLayerFormats; ++f) {
    const auto format = static_cast<LayerFormat>(f);
    if (!layer.Takes(format)) continue;
    options[f].noise = noise[f][index];
    for (size_t before = 0; before < kLayerFormats; ++before) {
      options[f].costs[before] =
          CostOf(layer, format) + ConversionCost(layer, static_cast<LayerFormat>(before), format);
    }
  }
  return options;
}

// The formats with the least cost + price * noise. A layer's cost depends on the format before it,
// so this is a shortest path.
Rung CheapestAt(double price, std::span<const Options> layers) {
  std::array<double, kLayerFormats> totals = kUnreachable;
  totals[0] = 0;
  std::vector<std::array<size_t, kLayerFormats>> befores(layers.size());
  for (size_t i = 0; i < layers.size(); ++i) {
    std::array<double, kLayerFormats> next = kUnreachable;
    for (size_t f = 0; f < kLayerFormats; ++f) {
      const Option& option = layers[i][f];
      for (size_t before = 0; before < kLayerFormats; ++before) {
        const double total = totals[before] + option.costs[before] + (price * option.noise);
        if (total >= next[f]) continue;
        next[f] = total;
        befores[i][f] = before;
      }
    }
    totals = next;
  }
  Rung rung = {std::vector<LayerFormat>(layers.size())};
  size_t format = std::ranges::min_element(totals) - totals.begin();
  for (size_t i = layers.size(); i-- > 0; format = befores[i][format]) {
    rung.formats[i] = static_cast<LayerFormat>(format);
    rung.noise += layers[i][format].noise;
    rung.cost += layers[i][format].costs[befores[i][format]];
  }
  return rung;
}

}  // namespace

std::vector<Rung> BuildLadder(std::span<const Layer> layers, const NoiseTable& noise) {
  std::vector<Options> options;
  Rung exact = {std::vector(layers.size(), LayerFormat::kFloat32)};
  for (const Layer& layer : layers) {
    options.push_back(OptionsOf(layer, noise, options.size()));
    exact.cost += CostOf(layer, LayerFormat::kFloat32);
  }
  std::vector<Rung> ladder = {exact};
  for (int step = kDearest * kPricesInAnOctave; step >= kCheapest * kPricesInAnOctave; --step) {
    Rung rung = CheapestAt(exact.cost * std::exp2(1.0 * step / kPricesInAnOctave), options);
    if (rung.formats != ladder.back().formats && rung.cost < ladder.back().cost)
      ladder.push_back(std::move(rung));
  }
  return ladder;
}

}  // namespace ge
