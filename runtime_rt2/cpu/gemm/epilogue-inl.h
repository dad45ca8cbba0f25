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
// and `column`, and only `count` lanes of the last vector count.
template <class T, int kRows, int kVectors>
HWY_INLINE void ApplyFused(const FusedEpilogue& fused, VectorOf<T> (&sums)[kRows][kVectors],
                           int64_t row = 0, int64_t column = 0, int64_t count = kLanes) {
  if (fused.addend) {
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] += LoadSome(fused.addend.Row<T>(row + r) + column + v * kLanes,
                               v + 1 < kVectors ? kLanes : count);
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
      StoreSome(sums[r][v], c.Row<T>(row + r) + column + v * kLanes,
                v + 1 < kVectors ? kLanes : count);
  }
}

template <class T>
HWY_INLINE void StoreVector(const FusedEpilogue& fused, VectorOf<T> sum, AnyRows c, int64_t row,
                            int64_t column, int64_t count = kLanes) {
  VectorOf<T> tile[1][1] = {{sum}};
  StoreTile<T>(fused, tile, c, row, column, count);
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
