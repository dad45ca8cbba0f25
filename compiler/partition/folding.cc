#include "compiler/partition/folding.h"

#include <algorithm>

#include "compiler/lowering/core/constants.h"
#include "compiler/lowering/evaluate.h"

namespace ge {
namespace {

double FixedCount(const Value& value) {
  double count = 1;
  for (const Expr size : value.dims()) count *= static_cast<double>(size.constant().value());
  return count;
}

}  // namespace

bool HasFixedShape(const Value& value) {
  return value.type().known() && std::ranges::all_of(value.dims(), &Expr::is_constant);
}

double FixedBytes(const Value& value) {
  return FixedCount(value) * static_cast<double>(SizeOf(value.dtype()));
}

std::optional<std::vector<Tensor>> KnownResults(const Node& node, double most_elements) {
  if ((!IsFoldable(node) && !node.Is("ShapeValue")) || node.Is("DequantizeLinear"))
    return std::nullopt;
  const Value& first = *node.output();
  const std::optional<Dims> elements = node.output_count() == 1 ? first.elements() : std::nullopt;
  if (const std::optional<Ints> values = elements ? Constants(*elements) : std::nullopt)
    return std::vector{Tensor::FromInts(first.dtype(), *Constants(first.dims()), *values)};
  if (node.Is("ShapeValue")) return std::nullopt;

  double read = 0;
  for (const Value* input : node.inputs()) {
    if (input == nullptr) continue;
    if (input->constant() == nullptr) return std::nullopt;
    read += FixedCount(*input);
  }
  double written = 0;
  for (const Value* output : node.outputs()) {
    if (!output->type().known()) return std::nullopt;
    written += HasFixedShape(*output) ? FixedCount(*output) : read;
  }
  return written <= most_elements ? Fold(node) : std::nullopt;
}

}  // namespace ge
