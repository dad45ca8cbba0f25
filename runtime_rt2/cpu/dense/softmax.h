// The softmax of a block of rows, for the Softmax step and for attention.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

// The scores are (keep ? scale * x : fill) + bias, and their weights go to y, which may be x.
struct SoftmaxBlock {
  ConstRows x;
  Rows y;
  int64_t rows = 0;
  int64_t size = 0;
  float scale = 1;
  ConstRows bias;
  RowsOf<const uint8_t> keep;
  float fill = 0;
};

// Of the parts of a row so far.
struct RunningRow {
  float largest;
  float sum;  // Of the weights. It is 0 while every score is -infinity.
};

// A softmax that takes its rows a part at a time. It divides by their sums only at the end, and
// then not the weights but what has been made of them.
struct OnlineSoftmax {
  RunningRow* running = nullptr;
  Rows results;
  int64_t result_size = 0;
  bool continues = false;  // If not, `running` and `results` hold nothing yet.
  bool guard_nan = false;  // Weights that are NaN count as 0.
  int top_exponent = 0;    // The largest score weighs 2 to this power,
  int least_exponent = 0;  // and weights below 2 to this one are 0.

  OnlineSoftmax From(int64_t row) const {
    OnlineSoftmax rest = *this;
    rest.running += row;
    rest.results = results.At(row, 0);
    return rest;
  }
};

struct SoftmaxKernels {
  void (*softmax)(const SoftmaxBlock& block);
  // For a block with no scale and no masks, whose y is not its x.
  void (*log_softmax)(const SoftmaxBlock& block);
  // Writes the weights of the next part, and restates the results so far in their terms. The rows
  // of x and y have room for whole panels.
  void (*weigh)(const SoftmaxBlock& block, const OnlineSoftmax& online);
  void (*finish)(const OnlineSoftmax& online, int64_t rows);
};
RT2_DECLARE_PER_TARGET(SoftmaxKernels, kSoftmaxKernels)

// Of the least normal float32.
inline constexpr int kLeastExponent = -126;

}  // namespace rt2
