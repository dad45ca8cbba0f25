// How a tensor, a sequence or an optional enters or leaves a subgraph, which takes only tensors.
#pragma once

#include <cstddef>
#include <optional>
#include <span>

#include "compiler/onnx/import/site.h"

namespace ge::onnx {

class Passage {
 public:
  explicit Passage(const Binding& binding);

  // One that also suits what `other` does.
  Passage Widened(const Site& site, const Passage& other) const;

  // Appends the tensors that stand for `binding`.
  void Send(const Site& site, const Binding& binding, Values& tensors) const;
  // The reverse, from the front of `tensors`.
  Binding Receive(const Site& site, std::span<Value* const>& tensors) const;

  bool operator==(const Passage&) const = default;

 private:
  bool may_be_absent_ = false;
  bool is_tensor_ = true;
  std::optional<size_t> items_;  // They pass one by one if their number is fixed, and else packed.
};

}  // namespace ge::onnx
