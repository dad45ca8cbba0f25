#include "compiler/lowering/precision/storage.h"

#include <cstddef>
#include <optional>

#include "compiler/ir/op_def.h"
#include "compiler/lowering/precision/decisions.h"
#include "compiler/lowering/precision/number_formats.h"

namespace ge {
namespace {

constexpr size_t kAttentionBias = 3;

// A tensor that is asked for in two types stays float32.
void Ask(const Value* value, DataType storage) {
  if (value == nullptr || value->dtype() != DataType::kFloat || WeightFormatOf(*value)) return;
  SetStorage(*value, StorageOf(*value).value_or(storage) == storage ? storage : DataType::kFloat);
}

// Whether it must find all of its operands as they were computed.
bool NeedsFloat32(const Node& node) {
  if (node.subgraph_count() > 0) return false;  // The nodes inside speak for themselves.
  return NumberFormatOf(node) == DataType::kFloat || node.def().custom != nullptr ||
         node.Is("BitCast");
}

}  // namespace

void ChooseStorage(const Graph& graph) {
  for (const Node* node : graph.SortedOperations()) {
    for (const ElementBinding& size : node->shape_info().reads)
      Ask(node->input(size.input), DataType::kFloat);
    if (node->Is("SoftmaxV2") || node->Is("LogSoftmaxV2")) Ask(node->input(0), DataType::kFloat);
    if (node->Is("FusedAttention")) Ask(node->input(kAttentionBias), DataType::kFloat);
    if (NeedsFloat32(*node)) {
      for (const Value* input : node->inputs()) Ask(input, DataType::kFloat);
      for (const Value* output : node->outputs()) Ask(output, DataType::kFloat);
    } else if (const std::optional<DataType> format = NumberFormatOf(*node)) {
      for (size_t port = 0; port < FactorCount(*node); ++port) Ask(node->input(port), *format);
      if (FactorCount(*node) > 0) Ask(node->output(), *format);
    }
  }
}

}  // namespace ge
