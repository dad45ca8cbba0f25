#include "compiler/partition/operations.h"

#include <algorithm>

#include "compiler/ir/op_def.h"
#include "compiler/lowering/core/constants.h"
#include "compiler/partition/arithmetic.h"
#include "compiler/partition/folding.h"

namespace ge {
namespace {

bool IsFixed(const Value* value) { return value == nullptr || HasFixedShape(*value); }

bool IsEmpty(const Value* value) { return value != nullptr && FixedBytes(*value) == 0; }

// A quantiser's range may stand in for one of these.
bool IsClamp(const Node& node) {
  return node.Is("Relu") || node.Is("Relu6") || node.Is("ClipByValue");
}

}  // namespace

Operations::Operations(const Graph& graph) : graph_(graph), constant_(graph.id_limit()) {
  std::vector<const Node*> groups(graph.id_limit());
  for (const Node* node : graph.Nodes()) {
    if (node->Is("Data") || node == graph.net_output()) continue;
    constant_[node->id()] = ComputesConstants(*node);
    if (constant_[node->id()] || (node->output_count() == 1 && IsDequantized(*node->output())))
      continue;
    groups[node->id()] = GroupOf(*node, groups);
    Operation& operation = operations_.emplace_back(
        Operation{.node = node, .multiply_adds = MultiplyAdds(*node), .group = groups[node->id()]});
    for (Value* input : node->inputs()) {
      if (input == nullptr || IsConstant(*input)) continue;
      operation.reads.push_back(IsDequantized(*input) ? input->producer().input(0) : input);
    }
  }
}

bool Operations::IsDequantized(const Value& value) const {
  const Node& node = value.producer();
  if (!node.Is("DequantizeLinear") || !IsFoldable(node) || !HasConstantParameters(node))
    return false;
  // Only the graph's outputs read a dequantiser that is one of them.
  return IsConstant(*node.input(0)) || value.uses().front().node != graph_.net_output();
}

bool Operations::ComputesConstants(const Node& node) const {
  if (node.Is("Const")) return node.control_inputs().empty();
  return IsFoldable(node) && node.input(0) != nullptr && IsConstant(*node.input(0)) &&
         HasConstantParameters(node) && std::ranges::all_of(node.outputs(), IsFixed);
}

bool Operations::HasConstantParameters(const Node& node) const {
  return std::ranges::all_of(node.inputs().subspan(1), [this](const Value* input) {
    return input == nullptr || IsConstant(*input);
  });
}

const Node* Operations::GroupOf(const Node& node, const std::vector<const Node*>& groups) const {
  const auto is_dequantized = [this](const Value* x) { return x != nullptr && IsDequantized(*x); };
  if (std::ranges::any_of(node.inputs(), is_dequantized)) return &node;
  const bool is_quantizer = node.Is("QuantizeLinear");
  if ((!is_quantizer && !IsClamp(node)) || !HasConstantParameters(node)) return nullptr;
  const Node& producer = node.input(0)->producer();
  if (producer.Is("QuantizeLinear")) return nullptr;
  const auto is_quantized = [](const Use& use) { return use.node->Is("QuantizeLinear"); };
  const bool joins = is_quantizer || (node.input(0)->uses().size() == 1 &&
                                      std::ranges::all_of(node.output()->uses(), is_quantized));
  return joins ? groups[producer.id()] : nullptr;
}

std::string Obstacle(const Node& node) {
  if (node.def().custom != nullptr)
    return "it is a custom op; a DecomposePass can replace it with built-in ops";
  if (node.subgraph_count() > 0) return "it is control flow";
  if (node.def().has_side_effects) return "it gives other results each time";
  const ShapeInfo& info = node.shape_info();
  const auto holds_sizes = [](const Value* output) {
    return output->constant() == nullptr && output->elements() && !output->uses().empty();
  };
  if (!std::ranges::all_of(node.inputs(), IsFixed) ||
      !std::ranges::all_of(node.outputs(), IsFixed) || !info.checks.empty() ||
      !info.reads.empty() || !info.result_sizes.empty() ||
      std::ranges::any_of(node.outputs(), holds_sizes))
    return "its sizes depend on the data";
  if (!node.control_inputs().empty() || !node.control_outputs().empty())
    return "it has a control edge";
  if (std::ranges::any_of(node.outputs(), IsEmpty) ||
      std::ranges::any_of(node.inputs(), [](const Value* input) {
        return IsEmpty(input) && input->constant() == nullptr;
      }))
    return "one of its tensors is empty";
  return "";
}

}  // namespace ge
