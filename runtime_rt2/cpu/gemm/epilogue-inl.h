// The steps of an epilogue that work in registers, for every kernel that ends in one.
#pragma once

#include <cstdint>
#include <type_traits>

#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

// What a vector of accumulators starts from.
template <class T>
HWY_INLINE VectorOf<T> LoadBias(const FusedEpilogue& fused, int64_t column,
                                int64_t count = kLanes) {
  if (fused.bias == nullptr) return hn::Zero(hn::ScalableTag<T>());
  return LoadSome(reinterpret_cast<const T*>(fused.bias) + column, count);
}

// Adds the addend to accumulators that hold their bias already, and clamps them. They lie at `row`
// and `column`, and only `count` lanes of each count.
template <class T, int kRows, int kVectors>
HWY_INLINE void ApplyFused(const FusedEpilogue& fused, VectorOf<T> (&sums)[kRows][kVectors],
                           int64_t row = 0, int64_t column = 0, int64_t count = kLanes) {
  if (fused.addend) {
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] += LoadSome(fused.addend.Row<T>(row + r) + column + v * kLanes, count);
    }
  }
  if constexpr (std::is_same_v<T, float>) {
    if (!fused.clamp) return;
    const Floats low = Splat(fused.clamp->low);
    const Floats high = Splat(fused.clamp->high);
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Clamped(sums[r][v], low, high);
    }
  }
}

// The same, and stores them.
template <class T, int kRows, int kVectors>
HWY_INLINE void StoreTile(const FusedEpilogue& fused, VectorOf<T> (&sums)[kRows][kVectors],
                          AnyRows c, int64_t row = 0, int64_t column = 0, int64_t count = kLanes) {
  ApplyFused<T>(fused, sums, row, column, count);
  RT2_UNROLL
  for (int r = 0; r < kRows; ++r) {
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v)
      StoreSome(sums[r][v], c.Row<T>(row + r) + column + v * kLanes, count);
  }
}

template <class T>
HWY_INLINE void StoreVector(const FusedEpilogue& fused, VectorOf<T> sum, AnyRows c, int64_t row,
                            int64_t column, int64_t count = kLanes) {
  VectorOf<T> tile[1][1] = {{sum}};
  StoreTile<T>(fused, tile, c, row, column, count);
}

// The floats that make one vector of bytes.
using FourVectors = Floats[4];

class Rounder {
 public:
  HWY_INLINE explicit Rounder(const Rounding& rounding)
      : low_(Splat(rounding.least - rounding.zero)),
        high_(Splat(rounding.most - rounding.zero)),
        zero_(hn::Set(kZeros, rounding.zero)) {}

  // The result less its zero.
  HWY_INLINE Floats Steps(Floats v) const { return hn::Round(Clamped(v, low_, high_)); }

  HWY_INLINE void Store(const FourVectors& v, uint8_t* to) const {
#if HWY_TARGET == HWY_AVX2
    // Highway narrows one vector at a time, with three times the shuffles.
    __m256i whole[4];
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) whole[i] = _mm256_cvtps_epi32(Clamped(v[i], low_, high_).raw);
    const Shorts first = Shorts{_mm256_packs_epi32(whole[0], whole[1])} + zero_;
    const Shorts second = Shorts{_mm256_packs_epi32(whole[2], whole[3])} + zero_;
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(to),
                        _mm256_permutevar8x32_epi32(_mm256_packus_epi16(first.raw, second.raw),
                                                    _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
#else
    const hn::Rebind<uint8_t, FloatTag> bytes;
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Ints whole = hn::NearestInt(Clamped(v[i], low_, high_)) + zero_;
      hn::StoreU(hn::DemoteTo(bytes, whole), bytes, to + i * kLanes);
    }
#endif
  }

 private:
  using ZeroTag = hn::ScalableTag<std::conditional_t<HWY_TARGET == HWY_AVX2, int16_t, int32_t>>;
  static constexpr ZeroTag kZeros = {};

  Floats low_;
  Floats high_;
  hn::Vec<ZeroTag> zero_;
};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
