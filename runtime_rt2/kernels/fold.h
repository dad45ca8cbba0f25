// The inner loop of Reduce.
#pragma once

#include <cstdint>

#include "runtime_rt2/format/steps_generated.h"
#include "runtime_rt2/kernels/dispatch.h"
#include "runtime_rt2/kernels/element.h"
#include "runtime_rt2/kernels/tile.h"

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
  // Combines each row of a float32 tile into its total, by Sum, Max or Min. It works if the tile
  // is contiguous in either direction, and returns the number of leading rows that it has done.
  int64_t (*fold_rows)(fb::ReduceOp op, Tile tile, int64_t rows, int64_t columns, double* totals);
};
RT2_DECLARE_PER_TARGET(FoldKernels, kFoldKernels)

}  // namespace rt2
