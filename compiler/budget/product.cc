#include "compiler/budget/product.h"

#include <string>

#include "compiler/lowering/core/matching.h"
#include "compiler/ops/composite/image_layout.h"

namespace ge {
namespace {

// A deeper sum could overflow 32 bits, so lowering would leave it in floats.
constexpr int64_t kMaxDepth = 32767;
constexpr size_t kWeightsPort = 1;
constexpr size_t kBiasPort = 2;

bool IsVector(const Value* value, int64_t size) {
  const Tensor* tensor = value->constant();
  return tensor != nullptr && tensor->count() == size && !tensor->shape().empty() &&
         tensor->shape().back() == size;
}

bool TakeFilter(ConstantProduct& product) {
  const Node& node = *product.node;
  const Tensor* filter = node.input(kWeightsPort)->constant();
  if (filter == nullptr || filter->count() == 0) return false;
  if (node.Is("Conv2D")) {
    const Format format = node.input_format(kWeightsPort);
    if (composite::DataFormatOf(node) != "NCHW") return false;
    if (format != Format::kNchw && format != Format::kNd) return false;
  }
  product.is_conv = true;
  product.weights = *filter;
  product.outputs = filter->shape()[0];
  product.groups = node.attr<int64_t>(node.Is("Conv2D") ? "groups" : "group");
  product.taps = filter->count() / product.outputs / filter->shape()[1];
  return true;
}

bool TakeMatrix(ConstantProduct& product) {
  const Node& node = *product.node;
  if (node.attr<bool>(TransposeAttr(node, 0)) || product.input().rank() < 2) return false;
  product.outputs_first = node.attr<bool>(TransposeAttr(node, kWeightsPort));
  const Value* matrix = node.input(kWeightsPort);
  // Constant folding leaves this Transpose where an embedding reads the same table.
  if (const Node* turn = MadeBy(matrix, "Transpose");
      turn != nullptr && turn->input(1) != nullptr && turn->input(1)->elements() == Dims{1, 0}) {
    matrix = turn->input(0);
    product.outputs_first = !product.outputs_first;
  }
  const Tensor* weights = matrix->constant();
  if (weights == nullptr || weights->shape().size() != 2 || weights->count() == 0) return false;
  product.weights = *weights;
  product.outputs = weights->shape()[product.outputs_first ? 0 : 1];
  if (OnlyReader(node.output(), "Add") != nullptr) {
    Node& add = *node.output()->uses()[0].node;
    if (IsVector(OtherInput(add, node.output()), product.outputs) &&
        add.output()->type().dims == node.output()->type().dims && add.control_inputs().empty() &&
        add.control_outputs().empty()) {
      product.bias_add = &add;
    }
  }
  return true;
}

}  // namespace

const char* TransposeAttr(const Node& product, size_t port) {
  if (product.Is("BatchMatMulV2")) return port == 0 ? "adj_x1" : "adj_x2";
  return port == 0 ? "transpose_x1" : "transpose_x2";
}

bool ConstantProduct::shares_weights() const {
  const Value& own = *node->input(kWeightsPort);
  return own.uses().size() > 1;
}

std::vector<float> ConstantProduct::Bias() const {
  std::vector<float> bias(outputs);
  const Value* added = bias_add != nullptr ? OtherInput(*bias_add, node->output()) : nullptr;
  for (const Value* term : {static_cast<const Value*>(node->input(kBiasPort)), added}) {
    if (term == nullptr) continue;
    const std::vector<double> numbers = term->constant()->ToFloats();
    for (size_t i = 0; i < bias.size(); ++i) bias[i] += static_cast<float>(numbers[i]);
  }
  return bias;
}

std::optional<ConstantProduct> MatchConstantProduct(Node& node) {
  const bool is_conv = node.Is("Conv2D") || node.Is("Conv");
  if (!is_conv && !node.Is("BatchMatMulV2") && !node.Is("MatMulV2") && !node.Is("MatMul"))
    return std::nullopt;
  ConstantProduct product = {.node = &node};
  if (node.output()->dtype() != DataType::kFloat || !product.input().type().known() ||
      product.input().constant() != nullptr) {
    return std::nullopt;
  }
  if (!(is_conv ? TakeFilter(product) : TakeMatrix(product))) return std::nullopt;
  product.depth = product.weights.count() / product.outputs;
  const Value* bias = node.input(kBiasPort);
  if (product.depth > kMaxDepth || (bias != nullptr && !IsVector(bias, product.outputs)))
    return std::nullopt;
  return product;
}

std::optional<ConstantProduct> ScalableSourceOf(const Value& x) {
  Node* node = &x.producer();
  if (node->Is("Relu") ||
      (node->Is("ClipByValue") && ScalarOf(node->input(1)) == 0 && ScalarOf(node->input(2)) > 0)) {
    node = &node->input(0)->producer();
  }
  std::optional<ConstantProduct> source = MatchConstantProduct(*node);
  if (!source || !source->is_conv || x.uses().size() != 1 || node->output()->uses().size() != 1)
    return std::nullopt;
  return source;
}

}  // namespace ge
