// Copies of blocks into the layouts that micro-kernels read.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

struct PackingKernels {
  void (*copy_rows)(ConstAnyRows from, int64_t rows, int64_t bytes, AnyRows to);
};

RT2_DECLARE_PER_TARGET(PackingKernels, kPackingKernels)

void CopyRows(ConstAnyRows from, int64_t rows, int64_t bytes, AnyRows to);
void CopyMatrix(const StridedMatrix& matrix, int64_t rows, int64_t columns, AnyRows to);

// Writes a matrix of 32-bit elements as Encoding::kPanels, with a row of `panels` for each.
void PackPanels(const StridedMatrix& matrix, int64_t depth, int64_t columns, AnyRows panels);

}  // namespace rt2
