// Rounds activations for 16-bit products: see encodings/int16_blocks.h.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/gemm/matrix.h"
#include "runtime_rt2/encodings/int16_blocks.h"
#include "runtime_rt2/simd/dispatch.h"

namespace rt2 {

struct RoundingKernels {
  // From floats. It writes just RoundedBytes(depth) of each row of `to`.
  void (*round_rows)(ConstAnyRows from, int64_t rows, int64_t depth, AnyRows to);
};

RT2_DECLARE_PER_TARGET(RoundingKernels, kRoundingKernels)

}  // namespace rt2
