// Exact products of int16, whose sums stay integers.
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/int16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

struct Int16Pairs : WordWeights<int32_t, 1> {
  static HWY_INLINE void MultiplyAdd(Ints& sum, Ints a, Ints b) { AddPairProducts(sum, a, b); }
};

}  // namespace

void MultiplyInt16(const GemmBlock& block) { MultiplyInTiles<Int16Pairs>(block); }

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
