// Quantisation and its inverse as they look in a core graph. QuantizeLinear and DequantizeLinear,
// the QLinear ops and the Integer ops all expand to these, so the rewrites need know no others.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "compiler/ir/graph.h"
#include "compiler/lowering/rewrites/match.h"
#include "compiler/ops/builder.h"
#include "runtime_rt2/contracts/rounding.h"

namespace ge {

// (Cast(bytes) - zero) * scale, and then any views of that.
struct Dequantized {
  Value* bytes = nullptr;
  // Both are float32 that broadcast against the bytes, or are null. Unless they are scalars, the
  // only view is one Transpose.
  Value* zero = nullptr;
  Value* scale = nullptr;
  std::vector<const Node*> views;  // In running order.
  bool exclusive = true;  // It has no views, and each value from the bytes on has one reader.

  // The axis of the bytes that becomes this one of the result, where zero or scale is no scalar.
  size_t SourceAxis(size_t axis) const;
  // These add the views for the bytes: of a constant as it is, or of AsUnsigned(bytes).
  Value* ViewedConstant(Builder& builder) const;
  Value* ViewedUnsigned(Builder& builder) const;
};

std::optional<Dequantized> MatchDequantized(Value* value);

// The same with one constant zero point and scale, in terms of AsUnsigned(bytes).
struct PerTensorDequantized {
  Dequantized source;
  int zero = 0;
  float scale = 1;  // Positive.
};

std::optional<PerTensorDequantized> MatchPerTensorDequantized(Value* value);

// result = AsType(rounding(x / scale))
struct Quantizer {
  Value* x = nullptr;
  float scale = 1;  // Positive.
  rt2::Rounding rounding;
  Value* result = nullptr;
  std::vector<const Node*> nodes;

  // Takes in a clamp of x.
  void Clamp(float low, float high);
  int Round(float value) const;  // As a uint8.
  // Adds the nodes that give the uint8 for another x.
  Value* Apply(Builder& builder, Value* other) const;
  // Has the readers of `result` read these bytes.
  void Replace(Builder& builder, Value* unsigned_bytes) const;
};

// The quantiser that begins with `first`, which may be null. It is no candidate unless it rounds.
Matched<Quantizer> MatchQuantizer(const Node* first);
// The quantiser that alone reads `value`.
Matched<Quantizer> MatchQuantizerOf(const Value& value);
// The quantiser that alone reads the result of `node`, with any clamp between them taken in.
Matched<Quantizer> MatchQuantizerAfter(const Node& node);
// Declines a sum of terms with these scales if an rt2::Residual would be inexact.
Decline WhyNoByteSum(const Node& sum, float first_scale, float second_scale,
                     const Quantizer& result);

}  // namespace ge
