#include "compiler/lowering/core/matching.h"

#include <cmath>
#include <utility>

namespace ge {

const Node* MadeBy(const Value* value, std::string_view type) {
  return value != nullptr && value->producer().type() == type ? &value->producer() : nullptr;
}

const Node* OnlyReader(const Value* value, std::string_view type) {
  if (value == nullptr || value->uses().size() != 1) return nullptr;
  const Node* reader = value->uses()[0].node;
  return reader->type() == type ? reader : nullptr;
}

const Node* AnyReader(const Value* value, std::string_view type) {
  if (value == nullptr) return nullptr;
  for (const Use& use : value->uses()) {
    if (use.node->Is(type)) return use.node;
  }
  return nullptr;
}

Value* OtherInput(const Node& node, const Value* value) {
  return node.input(node.input(0) == value ? 1 : 0);
}

int64_t CountOf(std::span<const Expr> dims) { return *Product(dims).constant(); }

std::optional<double> ScalarOf(const Value* value) {
  const Tensor* tensor = value != nullptr ? value->constant() : nullptr;
  if (tensor == nullptr || tensor->count() != 1 || tensor->dtype() != DataType::kFloat) return {};
  return tensor->ToFloats()[0];
}

std::optional<double> ScalarFactor(const Node& node, const Value* value) {
  const bool divides = node.type() == "RealDiv" && node.input(0) == value;
  if ((node.type() != "Mul" && !divides) || node.output()->rank() != value->rank()) return {};
  const std::optional<double> number = ScalarOf(OtherInput(node, value));
  if (!number) return {};
  const double factor = divides ? 1 / *number : *number;
  return std::isnormal(static_cast<float>(factor)) ? std::optional(factor) : std::nullopt;
}

bool RunsAlong(const Value& value, const Dims& dims, size_t axis) {
  if (value.rank() > dims.size()) return false;
  for (size_t own = 0, shared = dims.size() - value.rank(); own < value.rank(); ++own, ++shared) {
    const Expr size = value.dims()[own];
    if (size != 1 && (shared != axis || size != dims[axis])) return false;
  }
  return true;
}

bool SwapsLastAxes(const Node* transpose) {
  if (transpose == nullptr || transpose->output()->rank() < 2) return false;
  const auto rank = static_cast<int64_t>(transpose->output()->rank());
  Ints order = *Constants(*transpose->input(1)->elements());
  std::swap(order[rank - 2], order[rank - 1]);
  for (int64_t axis = 0; axis < rank; ++axis) {
    if (order[axis] != axis && order[axis] != axis - rank) return false;
  }
  return true;
}

}  // namespace ge
