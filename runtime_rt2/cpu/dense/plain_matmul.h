// The inner loops of PlainMatMul. Each sum takes its terms in order, on every vector target.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

// c = a b, or c += a b, for one strip of columns.
struct PlainBlock {
  static constexpr int64_t kStripBytes = 256;

  StridedMatrix a;
  const std::byte* b;  // Its rows are padded to kStripBytes.
  AnyRows c;
  int64_t rows;
  int64_t depth;
  int64_t bytes;  // Of a row of c.
  bool adds;
};

// Unsigned arithmetic wraps around, and gives the bits of the signed result.
struct PlainKernels {
  void (*float64)(const PlainBlock& block);
  void (*uint32)(const PlainBlock& block);
  void (*uint64)(const PlainBlock& block);
};
RT2_DECLARE_PER_TARGET(PlainKernels, kPlainKernels)

}  // namespace rt2
