#include "compiler/budget/quantization.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "compiler/budget/ranges.h"
#include "compiler/lowering/core/matching.h"

namespace ge {
namespace {

// The products of a layer, with matrix products that read the same rows together.
std::vector<std::vector<ConstantProduct>> BySharedInput(const Layer& layer) {
  std::vector<std::vector<ConstantProduct>> groups;
  for (const ConstantProduct& product : layer.products) {
    const auto group = std::ranges::find_if(groups, [&](const auto& others) {
      return !product.is_conv && !others[0].is_conv && &others[0].input() == &product.input();
    });
    (group != groups.end() ? *group : groups.emplace_back()).push_back(product);
  }
  return groups;
}

}  // namespace

Quantization::Quantization(const Graph& graph, const LoweringOptions& lowering,
                           std::span<Layer> layers, std::span<const Sample> samples, bool for_npu,
                           WeightRounder& rounder)
    : graph_(graph), lowering_(lowering), for_npu_(for_npu) {
  std::vector<const Layer*> candidates;
  std::vector<Observation> observations;
  for (const Layer& layer : layers) {
    if (!layer.products.empty()) candidates.push_back(&layer);
    for (const std::vector<ConstantProduct>& siblings : BySharedInput(layer))
      observations.push_back({&siblings[0].input(), siblings[0].channel_axis()});
  }
  for (const ByteTensor& tensor : TensorsOf(candidates)) {
    if (std::ranges::count(observations, tensor.value, &Observation::value) == 0)
      observations.push_back(
          {tensor.value, tensor.value->rank() > 3 ? 1 : tensor.value->rank() - 1});
  }
  const std::vector<std::optional<Statistics>> statistics =
      Calibrate(graph, lowering, observations, samples);
  for (size_t i = 0; i < observations.size(); ++i) {
    if (statistics[i]) seen_[observations[i].value] = statistics[i]->range;
  }

  auto next = statistics.begin();
  for (Layer& layer : layers) {
    layer.takes_int8 = !layer.products.empty();
    for (const std::vector<ConstantProduct>& siblings : BySharedInput(layer)) {
      const std::optional<Statistics>& input = *next++;
      if (!input || !Prepare(siblings, *input, rounder)) {
        layer.takes_int8 = false;
        layer.note = "8 bits cannot hold the NaNs or infinities of its input or weights";
      } else if (layer.input_elements == 0) {
        layer.input_elements = input->elements;
      }
    }
  }
  std::erase_if(candidates, [](const Layer* layer) { return !layer->takes_int8; });
  for (QuantizerPair& pair : PairsFor(candidates)) {
    const auto is_product = [&](const auto& reader) { return roundings_.contains(reader.node); };
    const Node& reader = *graph.Find(pair.readers[0].node);
    const auto maker = roundings_.find(reader.input(pair.readers[0].port)->producer().id());
    if (maker != roundings_.end() && std::ranges::none_of(pair.readers, is_product))
      maker->second.result = std::move(pair);
  }
}

bool Quantization::Prepare(std::span<const ConstantProduct> siblings, const Statistics& input,
                           WeightRounder& rounder) {
  QuantizerPair pair = PairBefore(siblings, input);
  for (const ConstantProduct& product : siblings) pair.readers.push_back({product.node->id(), 0});
  std::vector<float> rounded_means = input.means;
  for (size_t c = 0; c < pair.gains.size(); ++c)
    rounded_means[c] =
        (input.means[c] * pair.gains[c]) + (pair.shifts.empty() ? 0 : pair.shifts[c]);
  for (const ConstantProduct& product : siblings) {
    const ByteWeights& weights = rounder.Round(product, pair.gains);
    std::vector<float> correction = BiasCorrection(product, weights, input.means, rounded_means);
    if (!std::ranges::all_of(correction, [](float term) { return std::isfinite(term); }))
      return false;
    roundings_[product.node->id()] = {pair, &weights, std::move(correction)};
  }
  return true;
}

std::vector<ByteTensor> Quantization::TensorsOf(std::span<const Layer* const> layers) const {
  std::vector<const ConstantProduct*> products;
  for (const Layer* layer : layers) {
    for (const ConstantProduct& product : layer->products) products.push_back(&product);
  }
  return FindByteTensors(graph_, products, lowering_.kept_nodes, for_npu_);
}

// Where a ReLU follows a sum, a term that is too low to be made up for by the other gives 0 anyway.
Interval Quantization::LimitsOfTerm(const Value& term) const {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const Node* sum = OnlyReader(&term, "Add");
  if (sum == nullptr || OnlyReader(sum->output(), "Relu") == nullptr)
    return {-kInfinity, kInfinity};
  const auto other = seen_.find(OtherInput(*sum, &term));
  return {other != seen_.end() ? -other->second.high : -kInfinity, kInfinity};
}

// A tensor with no range stays in floats.
std::vector<QuantizerPair> Quantization::PairsFor(std::span<const Layer* const> layers) const {
  std::map<const Value*, const QuantizerPair*> scaled;
  for (const Layer* layer : layers) {
    for (const ConstantProduct& product : layer->products) {
      const QuantizerPair& pair = RoundingOf(*product.node).input;
      if (pair.ScalesAnImage()) scaled[&product.input()] = &pair;
    }
  }
  const std::vector<ByteTensor> tensors = TensorsOf(layers);
  std::vector<Interval> families(tensors.size());
  for (const ByteTensor& tensor : tensors) {
    if (!seen_.contains(tensor.value)) continue;
    families[tensor.family].Include(
        seen_.at(tensor.value).Within(tensor.limits).Within(LimitsOfTerm(*tensor.value)));
  }
  std::vector<QuantizerPair> pairs;
  for (const ByteTensor& tensor : tensors) {
    if (scaled.contains(tensor.value)) {
      pairs.push_back(*scaled.at(tensor.value));
    } else if (seen_.contains(tensor.value)) {
      pairs.push_back({tensor.readers, RangeFor(families[tensor.family])});
    }
  }
  return pairs;
}

void Quantization::Choose(std::span<const Layer* const> layers, Choice& choice) const {
  choice.integer_biases = for_npu_;
  choice.pairs = PairsFor(layers);
  for (const Layer* layer : layers) {
    for (const ConstantProduct& product : layer->products) {
      const NodeId id = product.node->id();
      const Rounding& rounding = roundings_.at(id);
      choice.products.push_back({id, rounding.correction});
      if (!product.is_conv && rounding.input.readers[0].node == id)
        choice.pairs.push_back(rounding.input);
    }
  }
}

}  // namespace ge
