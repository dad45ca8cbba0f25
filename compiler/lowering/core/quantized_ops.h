// The internal ops of quantised networks: QuantizedConv and QuantizedMatMul for products of bytes
// with constant weights, and FusedQuantize, MapBytes, CombineBytes and QuantizedMean.
// format/dense.fbs gives their mathematics.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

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

// Also makes a product's result uint8.
void SetRounding(Attrs& attrs, const rt2::Rounding& rounding);
void SetResidual(Attrs& attrs, const rt2::Residual& residual);
rt2::Rounding RoundingOf(const Node& node);
rt2::Residual ResidualOf(const Node& node);

// An entry for each uint8. That of a product may be empty.
using ByteTable = std::vector<int64_t>;
ByteTable IdentityTable();
const ByteTable& TableOf(const Node& node);
// Unless it is 0, a product rounds only after the whole epilogue of floats.
float DivisorOf(const Node& node);

}  // namespace ge
