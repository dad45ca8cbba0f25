// The nodes that follow a product or convolution, each the only reader of the one before it.
#pragma once

#include <cstddef>
#include <vector>

#include "compiler/lowering/core/core_builder.h"

namespace ge {

class ProductTail {
 public:
  explicit ProductTail(const Node& product) : nodes{&product} {}

  const Node& product() const { return *nodes.front(); }
  Value* result() const { return nodes.back()->output(); }
  size_t channel_axis() const;  // Of the result.
  Expr channels() const { return result()->dims()[channel_axis()]; }

  // Whether it is a constant with one value for each channel of the result, or one for all.
  bool IsChannelConstant(const Value& value) const;

  // These append the next node, if it is of their kind.
  // Exporters flatten the rows for Gemm, and restore them before the activation.
  bool TakeReshape();
  Value* TakeBias();  // Returns what it adds, or null.

  // For appliers. `bias` may be null, and `shift` is a channel constant.
  Value* AsVector(Builder& builder, Value* constant) const;
  Value* Shifted(Builder& builder, Value* bias, Value* shift) const;
  // Puts a fused product in the place of all the nodes.
  void Replace(CoreBuilder& builder, NodeSpec fused) const;

  std::vector<const Node*> nodes;  // From the product on.
};

}  // namespace ge
