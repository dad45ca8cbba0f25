// The matrices that a model's products have packed, so that later readers use the same copy.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "compiler/lowering/core/coded_weights.h"
#include "compiler/lowering/precision/decisions.h"
#include "compiler/lowering/precision/lazy_builder.h"

namespace ge {

// Whether a constant is worth some time in each run, to keep it narrow or to store it once.
bool IsWorthDecoding(const Value& constant);

// A constant matrix, traced back through Reshapes and Transposes.
struct Matrix {
  // `constant` is taken as [rows, all else].
  Matrix(LazyBuilder& builder, Value* constant, int64_t rows);

  Value* base;
  int64_t base_rows;
  int64_t base_columns;
  bool transposed = false;  // Whether the constant is the transpose of the base.
};

struct Packing {
  rt2::Encoding encoding;
  Coding coding;    // Its channels are the packed columns.
  bool transposed;  // Whether what is packed is the transpose of the base.
};

class PackedMatrices {
 public:
  // In the order in which they were added, in any graph of the model.
  std::vector<Packing>& Of(const Matrix& matrix);

 private:
  std::map<std::string, std::vector<Packing>> packings_;
};

// Both add an EncodedWeight that stands for `weight`.
Value* EncodeMatrix(LazyBuilder& builder, Value* weight, const Matrix& matrix,
                    const Packing& packing);
// `weight` is [groups * outputs, inputs, taps...], and is packed as [groups, taps * inputs,
// outputs]. Without groups it is one matrix.
Value* EncodeFilter(LazyBuilder& builder, Value* weight, Value* codes,
                    std::optional<int64_t> groups, rt2::Encoding encoding, const Coding& coding);

}  // namespace ge
