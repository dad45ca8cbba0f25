// What turns the codes of encodings/code_panels.h into weights. BlockCoding in format/dense.fbs
// defines the arithmetic.
#pragma once

#include <cstdint>

#include "runtime_rt2/base/data_type.h"
#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/encodings/code_panels.h"

namespace rt2 {

// A number for each block of each column. A panel of them is [blocks, 16].
struct BlockNumbers {
  DataType dtype = DataType::kUndefined;
  int64_t block_bytes = 0;
  AnyPanels panels;
};

struct BlockScaling {
  int64_t block_size = 0;
  BlockNumbers scales;
  BlockNumbers zeros;             // May be absent,
  const float* levels = nullptr;  // and so may these.
};

// So many activations share a scale when they are rounded to bytes. It divides the block size, so
// that the sum of their products is one of integers.
constexpr int64_t ByteBlockFor(int64_t block_size) {
  return block_size % (2 * kCodeDepthUnit) == 0 ? 2 * kCodeDepthUnit : kCodeDepthUnit;
}

}  // namespace rt2
