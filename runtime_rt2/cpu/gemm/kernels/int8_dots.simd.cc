// Products of uint8 activations and int8 weights by dot instructions, which add four at once.
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/tile-inl.h"
#include "runtime_rt2/encodings/int8_panels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
#if RT2_INT8_DOTS
namespace {

struct Int8Dots : WordWeights<int32_t, kInt8LineDepth> {
  static HWY_INLINE void MultiplyAdd(Ints& sum, Ints a, Ints b) {
#if HWY_TARGET == HWY_AVX3
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_ARCH_X86
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
    a = a ^ hn::BitCast(kInts, hn::Set(kBytes, kInt8DotOffset));
    asm(".arch armv8.2-a+dotprod\n sdot %0.4s, %1.16b, %2.16b"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
#endif
  }
};

}  // namespace

void MultiplyInt8Dots(const GemmBlock& block) {
  GemmBlock padded = block;
  padded.columns = RoundUp(block.columns, kLanes);
  MultiplyInTiles<Int8Dots>(padded);
}
#endif

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
