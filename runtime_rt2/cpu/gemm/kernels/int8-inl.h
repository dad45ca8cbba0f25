// Products of bytes: by dot instructions, or as int16 where a CPU has none.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/kernels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

#if RT2_INT8_DOTS
// Adds to each lane the products of its four uint8 in `a`, less kInt8DotOffset, and int8 in `b`.
HWY_INLINE void AddDots(Ints& sum, Ints a, Ints b) {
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
#endif

#if HWY_ARCH_X86
// The sums of the products of neighbouring uint8 in `a` and int8 in `b`, which saturate.
HWY_INLINE Shorts BytePairProducts(Shorts a, Shorts b) {
#if HWY_TARGET == HWY_AVX3
  return {_mm512_maddubs_epi16(a.raw, b.raw)};
#elif HWY_TARGET == HWY_AVX2
  return {_mm256_maddubs_epi16(a.raw, b.raw)};
#else
  return {_mm_maddubs_epi16(a.raw, b.raw)};
#endif
}
#endif

// Bytes 0 and 2, and bytes 1 and 3, of each 32-bit word.
struct ByteHalves {
  Shorts even;
  Shorts odd;

  // GCC would build an implicit constructor without the target's instructions.
  HWY_INLINE ByteHalves() {}
  HWY_INLINE ByteHalves(Shorts first, Shorts second) : even(first), odd(second) {}

  static HWY_INLINE ByteHalves OfSigned(Shorts bytes) {
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(bytes)), hn::ShiftRight<8>(bytes)};
  }
  static HWY_INLINE ByteHalves OfUnsigned(Shorts bytes) {
    const hn::ScalableTag<uint16_t> words;
    return {bytes & hn::Set(kShorts, UINT8_MAX),
            hn::BitCast(kShorts, hn::ShiftRight<8>(hn::BitCast(words, bytes)))};
  }
};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
