#include "compiler/lowering/precision/number_formats.h"

#include <algorithm>
#include <string>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/precision/decisions.h"

namespace ge {
namespace {

bool IsMatMul(const Node& node) { return node.Is("BatchMatMulV2") || node.Is("FusedMatMul"); }

bool IsKept(const Node& node, const LoweringOptions& options) {
  return !options.kept_nodes.empty() &&
         std::ranges::any_of(SourceNames(node), [&](const std::string& name) {
           return options.kept_nodes.contains(name);
         });
}

// Rounding it would gain nothing, and it is how positions become the angles of a rotary embedding.
bool IsOuterProduct(const Node& node) {
  return IsMatMul(node) && node.input(kX)->dims().back() == 1;
}

}  // namespace

size_t FactorCount(const Node& node) {
  if (node.Is("FusedAttention")) return 3;
  const bool is_conv = node.Is("Conv") || node.Is("FusedConv") || node.Is("FusedConvWithMeans");
  if ((!is_conv && !IsMatMul(node)) || node.output()->dtype() != DataType::kFloat) return 0;
  return is_conv && IsDepthwise(node) ? 1 : 2;
}

void ChooseNumberFormats(Graph& graph, const LoweringOptions& options) {
  if (options.precision == Precision::kOrigin) return;
  const DataType allowed =
      options.precision == Precision::kFloat16 ? DataType::kFloat16 : DataType::kBfloat16;
  for (Node* node : graph.SortedOperations()) {
    if (node->output_count() == 0 || node->Is("Data") || IsConstant(*node->output())) continue;
    if (IsKept(*node, options) || IsOuterProduct(*node)) {
      SetNumberFormat(*node, DataType::kFloat);
    } else if (FactorCount(*node) > 0) {
      SetNumberFormat(*node, allowed);
    }
  }
}

}  // namespace ge
