// The inner loops of GroupNorm, built once for each vector target.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

// y = (x - means) * factors + shifts, with an entry for each column.
struct ColumnNormalization {
  const float* means = nullptr;
  const float* factors = nullptr;
  const float* shifts = nullptr;  // May be absent.
};

struct GroupNormKernels {
  // For each column, its mean and the sum of the squares of its distances from that.
  void (*measure)(ConstRows x, int64_t rows, int64_t columns, float* means, float* squares);
  void (*normalize)(const ColumnNormalization& how, ConstRows x, int64_t rows, int64_t columns,
                    Rows y);
};

RT2_DECLARE_PER_TARGET(GroupNormKernels, kGroupNormKernels)

}  // namespace rt2
