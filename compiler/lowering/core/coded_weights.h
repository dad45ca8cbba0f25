// A float constant as the narrowest tensor that it is computed from. A weight that the model widens
// or dequantises can then be stored as the model stores it, whatever views lie between.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "compiler/lowering/core/core_builder.h"

namespace ge {

// value = round((code - zero) * scale / divisor) * gain, in float32.
struct Coding {
  struct Channel {
    float zero = 0;  // A value of the codes' type, which is then an integer type.
    float scale = 1;
    float divisor = 1;  // Never before a rounding. A product's encoding merges it with the scale.
    float gain = 1;     // Only after a rounding. Otherwise it is part of the scale.

    bool operator==(const Channel&) const = default;
  };

  DataType codes = DataType::kFloat;
  DataType rounding = DataType::kFloat;  // A 16-bit float where bytes are dequantised to one.
  std::optional<size_t> axis;            // That of the channels. Without one, there is one channel.
  std::vector<Channel> channels = {{}};
  // False once one number stands for several, which may round the other way.
  bool exact = true;

  // One field of each channel. Empty if they all have its default.
  std::vector<double> Each(float Channel::* field) const;
};

// Whether a constant is computed from large tensors of a narrower type. It is quick, and spares
// most weights the two below.
bool HasNarrowSource(const Value& constant);

// Where nothing narrower is found, a constant is its own codes.
Coding CodingOf(const Value& constant, const ConstantEvaluator& evaluator);
// The codes, with the constant's dims. This adds the nodes that rearrange them.
Value* CodesOf(CoreBuilder& builder, Value* constant);

}  // namespace ge
