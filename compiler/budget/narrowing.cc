#include "compiler/budget/narrowing.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "compiler/budget/block_weights.h"
#include "compiler/ops/inference.h"
#include "compiler/ops/liveness.h"
#include "runtime_rt2/base/error.h"

namespace ge {
namespace {

// Lowering adds a bias up to this size to the integer sums.
constexpr double kLargestIntegerBias = 1 << 24;

void RequireFit(bool fits) {
  if (fits) return;
  throw rt2::Error(
      rt2::Code::kIo,
      "--max_error: the cached choice does not fit the model; use --cache_mode=refresh");
}

Value* Vector(Graph& graph, DataType dtype, std::span<const float> numbers) {
  const std::vector<double> wide(numbers.begin(), numbers.end());
  return graph.AddConst(Tensor::FromFloats(dtype, {std::ssize(wide)}, wide));
}

Value* ForChannelsOf(const Value& image, std::span<const float> numbers) {
  Ints shape(image.rank() - 1, 1);
  shape[0] = std::ssize(numbers);
  const std::vector<double> wide(numbers.begin(), numbers.end());
  return image.producer().graph().AddConst(Tensor::FromFloats(DataType::kFloat, shape, wide));
}

Value* Scalar(Graph& graph, DataType dtype, double number) {
  return graph.AddConst(Tensor::FromFloats(dtype, {}, std::span(&number, 1)));
}

Value* Op(Graph& graph, std::string type, std::string name, std::vector<Value*> inputs,
          Attrs attrs = {}) {
  return graph
      .AddNode({.type = std::move(type),
                .inputs = std::move(inputs),
                .attrs = std::move(attrs),
                .name = std::move(name)})
      .output();
}

Value* Dequantized(Graph& graph, std::string name, Value* codes, std::span<const float> scales,
                   int64_t axis) {
  const std::vector<float> zeros(scales.size());
  return Op(graph, "DequantizeLinear", std::move(name),
            {codes, Vector(graph, DataType::kFloat, scales), Vector(graph, codes->dtype(), zeros)},
            {{"axis", axis}});
}

Value* Bias(const Node& node, std::span<const float> bias, std::span<const float> weight_scales,
            float input_scale) {
  Graph& graph = node.graph();
  std::vector<float> scales;
  std::vector<float> codes;
  for (size_t n = 0; n < bias.size(); ++n) {
    scales.push_back(weight_scales[n] * input_scale);
    if (!(std::abs(bias[n]) < scales[n] * kLargestIntegerBias))
      return Vector(graph, DataType::kFloat, bias);
    codes.push_back(std::nearbyint(bias[n] / scales[n]));
  }
  return Dequantized(graph, node.name() + "/bias", Vector(graph, DataType::kInt32, codes), scales,
                     0);
}

ConstantProduct ProductAt(NodeId id, const Graph& graph) {
  std::optional<ConstantProduct> product;
  if (Node* node = graph.Find(id)) product = MatchConstantProduct(*node);
  RequireFit(product.has_value());
  return *std::move(product);
}

Value& InputOf(const QuantizerPair& pair, const Graph& graph) {
  Value* x = nullptr;
  for (const auto [id, port] : pair.readers) {
    Value* input = graph.Find(id) != nullptr ? graph.Find(id)->input(port) : nullptr;
    RequireFit(input != nullptr && (x == nullptr || x == input));
    x = input;
  }
  RequireFit(x != nullptr);
  return *x;
}

// An image's gains cost nothing, as they become a part of the convolution that gives it.
std::map<NodeId, std::span<const float>> GainsOfResults(const Choice& choice, const Graph& graph) {
  std::map<NodeId, std::span<const float>> gains;
  for (const QuantizerPair& pair : choice.pairs) {
    if (!pair.ScalesAnImage()) continue;
    const std::optional<ConstantProduct> source = ScalableSourceOf(InputOf(pair, graph));
    RequireFit(source && source->outputs == std::ssize(pair.gains));
    gains[source->node->id()] = pair.gains;
  }
  return gains;
}

void InsertPair(QuantizerPair pair, Graph& graph) {
  if (pair.ScalesAnImage()) pair.gains.clear();
  Value* rounded = AddQuantizerPair(InputOf(pair, graph), pair);
  for (const auto [id, port] : pair.readers) graph.SetInput(*graph.Find(id), port, rounded);
}

// Lowering moves the product into the convolution's weights.
void ScaleResult(Node& conv, std::span<const float> gains) {
  Value* result = conv.output();
  const Use reader = result->uses()[0];
  Graph& graph = conv.graph();
  graph.SetInput(*reader.node, reader.port,
                 Op(graph, "Mul", conv.name() + "/gain", {result, ForChannelsOf(*result, gains)}));
}

}  // namespace

Value* AddQuantizerPair(Value& x, const QuantizerPair& pair) {
  Graph& graph = x.producer().graph();
  const std::string& name = x.producer().name();
  Value* value = &x;
  if (pair.ScalesAnImage()) {
    value = Op(graph, "Mul", name + "/gain", {value, ForChannelsOf(x, pair.gains)});
  } else if (!pair.gains.empty()) {
    value = Op(graph, "Mul", name + "/gain", {value, Vector(graph, DataType::kFloat, pair.gains)});
    value =
        Op(graph, "Add", name + "/shift", {value, Vector(graph, DataType::kFloat, pair.shifts)});
  }
  Value* scale = Scalar(graph, DataType::kFloat, pair.range.scale);
  Value* zero = Scalar(graph, DataType::kUint8, pair.range.zero);
  Value* bytes = Op(graph, "QuantizeLinear", name + "/quantize", {value, scale, zero});
  return Op(graph, "DequantizeLinear", name + "/dequantize", {bytes, scale, zero});
}

void SetByteWeights(Node& node, const ConstantProduct& product, const ByteWeights& weights,
                    std::span<const float> bias, float input_scale) {
  Graph& graph = node.graph();
  graph.SetInput(node, 1,
                 Dequantized(graph, node.name() + "/weights", graph.AddConst(weights.codes),
                             weights.scales, product.outputs_first ? 0 : 1));
  if (!product.is_conv) graph.SetAttr(node, TransposeAttr(node, 1), product.outputs_first);
  graph.SetInput(node, 2, Bias(node, bias, weights.scales, input_scale));
}

void ApplyChoice(const Choice& choice, WeightRounder& rounder, Graph& graph,
                 LoweringOptions& lowering) {
  lowering.int16_nodes = choice.int16_nodes;
  if (choice.products.empty() && choice.block_products.empty()) return;
  std::vector<ConstantProduct> products;
  for (const auto& [id, correction] : choice.products) {
    products.push_back(ProductAt(id, graph));
    RequireFit(products.back().outputs == std::ssize(correction));
  }
  std::vector<ConstantProduct> in_blocks;
  for (const auto [id, bits] : choice.block_products) {
    in_blocks.push_back(ProductAt(id, graph));
    RequireFit(!in_blocks.back().is_conv && (bits == 4 || bits == 8));
  }
  std::map<NodeId, std::span<const float>> result_gains = GainsOfResults(choice, graph);
  std::map<NodeId, const QuantizerPair*> last_before;
  for (const QuantizerPair& pair : choice.pairs) {
    InsertPair(pair, graph);
    for (const auto [id, port] : pair.readers) last_before[id] = &pair;
  }
  for (size_t i = 0; i < products.size(); ++i) {
    const ConstantProduct& product = products[i];
    const QuantizerPair* pair = last_before[product.node->id()];
    RequireFit(pair != nullptr &&
               (pair->gains.empty() || std::ssize(pair->gains) == product.channels()));
    ByteWeights weights = rounder.Round(product, pair->gains);
    std::vector<float> bias = product.Bias();
    std::ranges::transform(bias, choice.products[i].correction, bias.begin(), std::plus());
    if (const auto gains = result_gains.extract(product.node->id())) {
      for (std::vector<float>* terms : {&weights.scales, &bias})
        std::ranges::transform(*terms, gains.mapped(), terms->begin(), std::multiplies());
    }
    SetByteWeights(*product.node, product, weights, bias,
                   choice.integer_biases ? pair->range.scale : 0);
    if (product.bias_add != nullptr) graph.ReplaceUses(product.result(), *product.node->output());
  }
  for (const auto& [id, gains] : result_gains) ScaleResult(*graph.Find(id), gains);
  for (size_t i = 0; i < in_blocks.size(); ++i)
    SetBlockWeights(*in_blocks[i].node, in_blocks[i], choice.block_products[i].bits);
  for (Node* node : FindLiveNodes(graph).dead) graph.RemoveNode(*node);
  graph.FreeRemovedNodes();
  InferGraph(graph);
}

}  // namespace ge
