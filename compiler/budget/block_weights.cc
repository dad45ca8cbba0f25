#include "compiler/budget/block_weights.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <utility>
#include <vector>

#include "compiler/budget/costs.h"
#include "runtime_rt2/base/integers.h"

namespace ge {
namespace {

// Fewer stay in a core's cache from run to run.
constexpr int64_t kFewestWeights = 1 << 18;
constexpr int64_t kBlockSize = 32;
constexpr size_t kBiasPort = 2;

const float* FloatsOf(const Tensor& aligned) {
  return reinterpret_cast<const float*>(aligned.bytes().data());
}

bool IsFinite(const Tensor& weights) {
  const Tensor aligned = weights.Aligned();
  return std::all_of(FloatsOf(aligned), FloatsOf(aligned) + aligned.count(),
                     [](float weight) { return std::isfinite(weight); });
}

// Returns the scale. The largest weight gets the lowest code, which has no counterpart above the
// middle, and so all codes are in use.
float RoundBlock(const float* weights, int64_t stride, int64_t count, int64_t bits, std::byte* to) {
  const auto middle = static_cast<float>(1 << (bits - 1));
  float largest = 0;
  for (int64_t k = 0; k < count; ++k) {
    if (std::abs(weights[k * stride]) > std::abs(largest)) largest = weights[k * stride];
  }
  const float scale = largest / -middle;
  const float factor = std::isnormal(scale) ? 1 / scale : 0;
  for (int64_t k = 0; k < count; ++k) {
    const float code = std::min(weights[k * stride] * factor + middle + 0.5F, 2 * middle - 1);
    to[k * bits / 8] |= static_cast<std::byte>(static_cast<int>(code) << (k * bits % 8));
  }
  return scale;
}

}  // namespace

int64_t BlockBits(LayerFormat format) {
  return format == LayerFormat::kWeights4 ? 4 : format == LayerFormat::kWeights8 ? 8 : 0;
}

bool SuitsBlockWeights(const Layer& layer) {
  int64_t count = 0;
  for (const ConstantProduct& product : layer.products) count += product.weights.count();
  return count >= kFewestWeights && WaitsForMemory(layer) &&
         std::ranges::all_of(layer.products, [](const ConstantProduct& product) {
           return !product.is_conv && product.depth >= kBlockSize && IsFinite(product.weights);
         });
}

void SetBlockWeights(Node& node, const ConstantProduct& product, int64_t bits) {
  const Tensor weights = product.weights.Aligned();
  const float* first = FloatsOf(weights);
  const int64_t blocks = rt2::DivideUp(product.depth, kBlockSize);
  const int64_t block_bytes = kBlockSize * bits / 8;
  const int64_t output_stride = product.outputs_first ? product.depth : 1;
  const int64_t stride = product.outputs_first ? 1 : product.outputs;
  std::vector<std::byte> codes(product.outputs * blocks * block_bytes);
  std::vector<double> scales(product.outputs * blocks);
  for (int64_t k = 0; k < product.depth; k += kBlockSize) {
    for (int64_t output = 0; output < product.outputs; ++output) {
      const int64_t block = output * blocks + k / kBlockSize;
      scales[block] =
          RoundBlock(first + output * output_stride + k * stride, stride,
                     std::min(kBlockSize, product.depth - k), bits, &codes[block * block_bytes]);
    }
  }
  Graph& graph = node.graph();
  const Ints shape = {product.outputs, blocks, block_bytes};
  std::vector<Value*> inputs = {
      node.input(0), graph.AddConst({DataType::kUint8, shape, std::move(codes)}),
      graph.AddConst(Tensor::FromFloats(DataType::kFloat, {product.outputs, blocks}, scales))};
  if (node.input(kBiasPort) != nullptr) {
    const Tensor bias = product.node->input(kBiasPort)->constant()->Reshaped({product.outputs});
    inputs.insert(inputs.end(), {nullptr, nullptr, graph.AddConst(bias)});
  }
  // Beside the error of 4-bit weights, that of 8-bit activations hardly counts.
  const int64_t accuracy_level = bits == 4 ? 4 : 0;
  Node& narrow = graph.AddNode({.type = "MatMulNBits",
                                .inputs = std::move(inputs),
                                .attrs = {{"K", product.depth},
                                          {"N", product.outputs},
                                          {"bits", bits},
                                          {"block_size", kBlockSize},
                                          {"accuracy_level", accuracy_level}},
                                .name = node.name()});
  graph.ReplaceUses(*node.output(), *narrow.output());
  graph.RemoveNode(node);
}

}  // namespace ge
