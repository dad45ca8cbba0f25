#include "compiler/lowering/rewrites/product_tail.h"

#include <utility>

#include "compiler/lowering/core/fused_ops.h"
#include "compiler/lowering/core/matching.h"

namespace ge {

size_t ProductTail::channel_axis() const { return IsConv(product()) ? 1 : result()->rank() - 1; }

bool ProductTail::IsChannelConstant(const Value& value) const {
  return IsConstant(value) && channels().is_constant() &&
         RunsAlong(value, result()->dims(), channel_axis());
}

bool ProductTail::TakeReshape() {
  const Node* reshape = IsConv(product()) ? nullptr : OnlyReader(result(), "Reshape");
  if (reshape == nullptr || reshape->output()->rank() == 0 ||
      reshape->output()->dims().back() != channels())
    return false;
  nodes.push_back(reshape);
  return true;
}

Value* ProductTail::TakeBias() {
  const Node* add = OnlyReader(result(), "Add");
  Value* shift = add != nullptr ? OtherInput(*add, result()) : nullptr;
  if (shift == nullptr || !IsChannelConstant(*shift)) return nullptr;
  nodes.push_back(add);
  return shift;
}

Value* ProductTail::AsVector(Builder& builder, Value* constant) const {
  return builder.BroadcastTo(builder.Reshape(constant, {Product(constant->dims())}), {channels()});
}

Value* ProductTail::Shifted(Builder& builder, Value* bias, Value* shift) const {
  Value* vector = AsVector(builder, shift);
  return bias == nullptr ? vector : builder.Op("Add", {bias, vector});
}

void ProductTail::Replace(CoreBuilder& builder, NodeSpec fused) const {
  Value* value = AddFused(builder, std::move(fused), product().output()->dims(), nodes);
  builder.graph().ReplaceUses(*result(), *builder.Reshape(value, result()->dims()));
}

}  // namespace ge
