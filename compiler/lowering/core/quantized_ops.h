// QuantizedConv and QuantizedMatMul: the internal ops for products of bytes with constant weights.
// format/dense.fbs gives their mathematics.
#pragma once

#include <cstddef>

#include "compiler/lowering/core/fused_ops.h"
#include "runtime_rt2/contracts/rounding.h"

namespace ge {

// The inputs that follow those of an epilogue. The weights are a filter or a matrix [n, k], of
// either 8-bit type. Their zeros are int8, for weights that are shifted to int8 too.
enum QuantizedPort : size_t {
  kXZero = kAfter + 1,
  kXScale,
  kOffsets,
  kWeightZeros,
  kScales,
  kQuantizedPorts
};

bool IsQuantized(const Node& product);

// These make the result uint8.
void SetRounding(Attrs& attrs, const rt2::Rounding& rounding);
void SetResidual(Attrs& attrs, const rt2::Residual& residual);
rt2::Rounding RoundingOf(const Node& product);
rt2::Residual ResidualOf(const Node& product);

}  // namespace ge
