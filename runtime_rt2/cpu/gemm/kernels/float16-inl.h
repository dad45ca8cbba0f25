// Loads 16-bit floats as float32.
#pragma once

#include <cstdint>

#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

HWY_INLINE Ints BitsOf(Floats x) { return hn::BitCast(kInts, x); }
HWY_INLINE Floats FromBits(Ints bits) { return hn::BitCast(kFloats, bits); }
HWY_INLINE Ints Mask(uint32_t bits) { return hn::Set(kInts, static_cast<int32_t>(bits)); }

// Highway's float16 conversions are exact only where the CPU does them. The others here follow
// base/half.h.
using Halves = hn::Rebind<hwy::float16_t, FloatTag>;

HWY_INLINE Floats LoadFloat16(const uint16_t* from) {
#if HWY_TARGET != HWY_SSE4
  return hn::PromoteTo(kFloats, hn::LoadU(Halves(), reinterpret_cast<const hwy::float16_t*>(from)));
#else
  const Ints bits = LoadWidened(from);
  const Ints magnitude = hn::ShiftLeft<13>(bits & Mask(0x7FFF));
  // A subnormal gets the least normal exponent, whose leading one is then taken away.
  const Ints rebiased = magnitude + Mask(112U << 23U);
  const Ints subnormal = BitsOf(FromBits(rebiased + Mask(1U << 23U)) - Splat(0x1p-14F));
  const Ints finite = hn::IfThenElse(magnitude < Mask(1U << 23U), subnormal, rebiased);
  const Ints value =
      hn::IfThenElse(magnitude < Mask(0x1FU << 23U), finite, magnitude | Mask(0x7F800000));
  return FromBits(value | hn::ShiftLeft<16>(bits & Mask(0x8000)));
#endif
}

HWY_INLINE Floats LoadBfloat16(const uint16_t* from) {
  return FromBits(hn::ShiftLeft<16>(LoadWidened(from)));
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
