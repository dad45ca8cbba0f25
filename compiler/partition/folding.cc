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

std::optional<Tensor> KnownFromSizes(const Value& value) {
  const std::optional<Dims> elements =
      value.constant() == nullptr ? value.elements() : std::nullopt;
  const std::optional<Ints> values = elements ? Constants(*elements) : std::nullopt;
  if (!values) return std::nullopt;
  return Tensor::FromInts(value.dtype(), *Constants(value.dims()), *values);
}

std::optional<std::vector<Tensor>> KnownResults(const Node& node, double most_elements) {
  if ((!IsFoldable(node) && !node.Is("ShapeValue")) || node.Is("DequantizeLinear"))
    return std::nullopt;
  if (const auto tensor = node.output_count() == 1 ? KnownFromSizes(*node.output()) : std::nullopt)
    return std::vector{*tensor};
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
