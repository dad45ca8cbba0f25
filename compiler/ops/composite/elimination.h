// What the ops that run Gaussian elimination on square matrices share.
#pragma once

#include <cstdint>

#include "compiler/ops/formula.h"

namespace ge::composite {

// The number of rows of x's matrices, which must be square.
inline int64_t RowsToEliminate(Expansion& op, const Array& x) {
  // The elimination is unrolled, so this bounds the size of the graph.
  constexpr int64_t kMaxRows = 512;
  const int64_t size = x.fixed_dim(-1);
  op.Require(Equal(x.dim(-2), size), "its matrices have {} rows and {} columns", {x.dim(-2), size});
  if (size > kMaxRows)
    op.Fail(Code::kLimitExceeded, "its matrices have {} rows; the limit is {}", size, kMaxRows);
  return size;
}

}  // namespace ge::composite
