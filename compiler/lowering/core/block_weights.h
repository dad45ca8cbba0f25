// A float matrix as the block-quantised weights that it is computed from, whatever transposes,
// scales and joins lie between.
#pragma once

#include <cstddef>
#include <optional>
#include <string>

#include "compiler/lowering/core/core_builder.h"

namespace ge {

struct BlockWeights {
  // Of the matrix: each index of it is a row of the codes, and the blocks run along the other.
  size_t channel_axis = 0;
  bool exact = true;            // False once a scale has joined those of the blocks.
  std::string form;             // Equal for weights that can be joined.
  const Node* first = nullptr;  // The DequantizeBlocks of the first channels.
};

std::optional<BlockWeights> BlockWeightsOf(const Value& matrix);

// For a DequantizeBlocks: the fewest bits that hold its codes. This may read them all.
int StoredBits(const Node& weights);
// What is added to its codes and zero points to make them unsigned in so many bits.
int CodeShift(const Node& weights, int bits);
// The narrowest type that holds all these scales or zero points exactly. This may read them all.
DataType StoredFloats(const Value& numbers);

// For a matrix that has them: one DequantizeBlocks that gives it, or its transpose.
Value* AsOneDequantization(CoreBuilder& builder, Value* matrix);

}  // namespace ge
