// The inner loops of reductions and searches, over float32 unless they say otherwise.
#pragma once

#include <cstdint>

#include "runtime_rt2/base/element.h"
#include "runtime_rt2/format/steps_generated.h"
#include "runtime_rt2/simd/dispatch.h"
#include "runtime_rt2/simd/tile.h"

namespace rt2 {

// Returns visit(combine), where combine(a, b) is the step of `op`: Sum, Prod, Max or Min.
template <class T, class Visitor>
auto VisitCombiner(fb::ReduceOp op, Visitor visit) {
  if (op == fb::ReduceOp::Prod) return visit([](T a, T b) { return Product(a, b); });
  if (op == fb::ReduceOp::Max) return visit([](T a, T b) { return Larger(a, b); });
  if (op == fb::ReduceOp::Min) return visit([](T a, T b) { return Smaller(a, b); });
  return visit([](T a, T b) { return Sum(a, b); });
}

struct FoldKernels {
  // Combines each row of a float32 tile into its total, by Sum, Max or Min. It does all rows alike
  // if the tile is contiguous in either direction, and else none, and returns whether it did.
  bool (*fold_rows)(fb::ReduceOp op, Tile tile, int64_t rows, int64_t columns, double* totals);
  // These two take tiles whose columns are contiguous, and return how many leading rows they
  // have done. The running sums of each row.
  int64_t (*cumulate_rows)(Tile x, Tile y, int64_t rows, int64_t columns, double* totals);
  // The last column of each row that holds that row's `wanted` value, or NaN.
  int64_t (*locate_in_rows)(Tile x, int64_t rows, int32_t columns, const float* wanted,
                            int32_t* found);
  // How many leading elements of x have sign * x < bound. NaN has not.
  int64_t (*count_below)(const float* x, int64_t count, float sign, float bound);
  // The rest take tiles whose rows are contiguous. y += x.
  void (*add_to_rows)(Tile x, Tile y, int64_t rows, int64_t columns);
  // Add each row of float64, or of 64-bit integers, to its total of the same type.
  void (*sum_doubles)(Tile x, int64_t rows, int64_t columns, void* totals);
  void (*sum_integers)(Tile x, int64_t rows, int64_t columns, void* totals);
  // The largest magnitude, or NaN if there is one.
  float (*largest_magnitude)(Tile x, int64_t rows, int64_t columns);
  // The largest Euclidean norm of a row over the least that is not 0. It is 0 if all are.
  float (*spread_of_norms)(Tile x, int64_t rows, int64_t columns);
};
RT2_DECLARE_PER_TARGET(FoldKernels, kFoldKernels)

}  // namespace rt2
