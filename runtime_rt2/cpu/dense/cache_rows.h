// Attention's two products for a few queries, on keys and values where they lie.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

// The keys or the values of some tokens, a row for each.
struct CacheRows {
  ConstAnyRows rows;
  int64_t count = 0;
  int64_t size = 0;
  // Rows like these that will be read next. They are prefetched, and need not exist.
  ConstAnyRows upcoming;
};

// For one type of the rows.
struct CacheRowKernels {
  // scores = scale * q keys'. The rows of `scores` have room for whole panels.
  void (*score)(ConstRows q, int64_t queries, const CacheRows& keys, float scale, Rows scores);
  // y = weights values, or y += that.
  void (*mix)(ConstRows weights, int64_t queries, const CacheRows& values, Rows y, bool adds);
  void (*widen)(const CacheRows& rows, Rows y);
};

struct CacheKernels {
  CacheRowKernels float32;
  CacheRowKernels float16;
  CacheRowKernels bfloat16;

  const CacheRowKernels& For(DataType dtype) const {
    if (dtype == DataType::kFloat) return float32;
    return dtype == DataType::kFloat16 ? float16 : bfloat16;
  }
};
RT2_DECLARE_PER_TARGET(CacheKernels, kCacheKernels)

}  // namespace rt2
