// Products of int16. Each 32-bit element holds two neighbours along the depth.
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

struct Int16Pairs : WordWeights<int32_t, 1> {
  static HWY_INLINE void MultiplyAdd(Ints& sum, Ints a, Ints b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
    // In assembly for the same reason as AddProduct.
    Ints products;
    asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
                 : "+v"(sum.raw), "=&v"(products.raw)
                 : "v"(a.raw), "v"(b.raw));
#else
    sum += PairProducts(hn::BitCast(kShorts, a), hn::BitCast(kShorts, b));
#endif
  }
};

}  // namespace

void MultiplyInt16(const GemmBlock& block) { MultiplyInTiles<Int16Pairs>(block); }

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
