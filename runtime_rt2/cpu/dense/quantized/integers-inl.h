// Vectors of integers for the quantised kernels.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/dense/floats-inl.h"
#include "runtime_rt2/cpu/dense/quantized/integer_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

inline constexpr hn::ScalableTag<uint8_t> kBytes;
inline constexpr int64_t kByteLanes = 4 * kLanes;
inline constexpr int kVectorsInPanel = kPanelWidth / kLanes;

HWY_INLINE Ints LoadInts(const int32_t* from) { return hn::LoadU(kInts, from); }
HWY_INLINE void StoreInts(Ints value, int32_t* to) { hn::StoreU(value, kInts, to); }

// One byte for each lane.
template <class Byte>
HWY_INLINE Ints LoadWidened(const Byte* from) {
  return hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<Byte, hn::ScalableTag<int32_t>>(), from));
}

// Bytes 0 and 2, and bytes 1 and 3, of each quad.
struct QuadHalves {
  Shorts even;
  Shorts odd;

  // GCC would build an implicit constructor without the target's instructions.
  HWY_INLINE QuadHalves() {}
  HWY_INLINE QuadHalves(Shorts first, Shorts second) : even(first), odd(second) {}

  static HWY_INLINE QuadHalves OfSigned(Shorts quads) {
    return {hn::ShiftRight<8>(hn::ShiftLeft<8>(quads)), hn::ShiftRight<8>(quads)};
  }
  static HWY_INLINE QuadHalves OfUnsigned(Shorts quads) {
    const hn::ScalableTag<uint16_t> words;
    return {quads & hn::Set(kShorts, UINT8_MAX),
            hn::BitCast(kShorts, hn::ShiftRight<8>(hn::BitCast(words, quads)))};
  }
};

template <class Byte>
HWY_INLINE Shorts LoadQuads(const Byte* from) {
  return hn::BitCast(kShorts, hn::LoadU(kBytes, reinterpret_cast<const uint8_t*>(from)));
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
