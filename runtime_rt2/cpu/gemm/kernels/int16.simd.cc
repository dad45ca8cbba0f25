// Exact products of int16, whose sums stay integers.
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/int16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

template <bool kDots>
struct Int16Pairs : WordWeights<int32_t, 1> {
  static HWY_INLINE void MultiplyAdd(Ints& sum, Ints a, Ints b) {
    kDots ? AddPairDots(sum, a, b) : AddPairProducts(sum, a, b);
  }
};

}  // namespace

void MultiplyInt16(const GemmBlock& block) { MultiplyInTiles<Int16Pairs<false>>(block); }

#if RT2_INT16_PRODUCTS && RT2_INT8_DOTS
void MultiplyInt16Dots(const GemmBlock& block) { MultiplyInTiles<Int16Pairs<true>>(block); }
#endif

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
