#include "compiler/lowering/precision/number_formats.h"

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/source_lines.h"
#include "compiler/lowering/precision/decisions.h"

namespace ge {
namespace {

bool IsMatMul(const Node& node) { return node.Is("BatchMatMulV2") || node.Is("FusedMatMul"); }

bool HasSourceIn(const Node& node, const std::set<std::string>& names) {
  return !names.empty() && std::ranges::any_of(SourceNames(node), [&](const std::string& name) {
    return names.contains(name) || names.contains(WithoutSourceLine(name));
  });
}

// Rounding it would gain nothing, and it is how positions become the angles of a rotary embedding.
bool IsOuterProduct(const Node& node) {
  return IsMatMul(node) && node.input(kX)->dims().back() == 1;
}

}  // namespace

size_t FactorCount(const Node& node) {
  if (node.Is("FusedAttention")) return 3;
  if (IsFloatConv(node)) return IsDepthwise(node) ? 1 : 2;
  return IsMatMul(node) && node.output()->dtype() == DataType::kFloat ? 2 : 0;
}

bool AllowsInt16(const Node& node) {
  const std::optional<DataType> format = NumberFormatOf(node);
  return format == DataType::kFloat16 || format == DataType::kInt16;
}

void ChooseNumberFormats(Graph& graph, const LoweringOptions& options) {
  const bool narrows_all = options.precision != Precision::kOrigin;
  if (!narrows_all && options.int16_nodes.empty()) return;
  const DataType allowed =
      options.precision == Precision::kFloat16 ? DataType::kFloat16 : DataType::kBfloat16;
  for (Node* node : graph.SortedOperations()) {
    if (node->output_count() == 0 || node->Is("Data") || IsConstant(*node->output())) continue;
    if (HasSourceIn(*node, options.kept_nodes) || IsOuterProduct(*node)) {
      SetNumberFormat(*node, DataType::kFloat);
    } else if (FactorCount(*node) > 0 && HasSourceIn(*node, options.int16_nodes)) {
      SetNumberFormat(*node, DataType::kInt16);
    } else if (FactorCount(*node) > 0 && narrows_all) {
      SetNumberFormat(*node, allowed);
    }
  }
}

}  // namespace ge
