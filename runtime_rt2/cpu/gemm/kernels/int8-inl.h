// Bytes as int16, for CPUs that cannot multiply them as they are.
#pragma once

#include <cstdint>

#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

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
