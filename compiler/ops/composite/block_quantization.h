// Weights that are quantised in blocks. Every op that has them expands to DequantizeBlocks, which
// lowering keeps as codes.
#pragma once

#include <cstddef>
#include <cstdint>

#include "compiler/ops/array.h"

namespace ge {

// The inputs of DequantizeBlocks, whose result is [rows, depth] with the blocks along each row.
enum BlockPort : size_t {
  kBlockCodes,   // Bytes [rows, any], each with 8 / bits codes, from the low bits up.
  kBlockScales,  // [rows, blocks]
  kBlockZeros,  // Floats like the scales, or bytes like the codes. If absent, the attribute `zero`.
  kBlockOrder,  // [depth]. If present, column i has the codes of column order[i].
};

// Lowering computes a constant of so many elements at once, and so by its formula.
inline constexpr int64_t kMostFoldedCodes = 1024;

namespace composite {

// Whether it is known at compile time, also where lowering has not computed it yet.
bool IsFixed(const Value& value);

// (x - zeros) * scales for bytes x, with blocks along `axis`. `zero` stands in for absent zeros.
Array DequantizedInBlocks(Array x, Array scales, Array zeros, int64_t axis, int64_t block_size,
                          DataType dtype, int64_t bits = 8, int64_t zero = 0);

}  // namespace composite
}  // namespace ge
