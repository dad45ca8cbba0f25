// Products of int16, of which each 32-bit word holds two neighbours along the depth.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/tile-inl.h"
#include "runtime_rt2/encodings/scaled_panels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

HWY_INLINE void AddPairProducts(Ints& sum, Ints a, Ints b) {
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

// The same with one instruction, which comes with x86's int8 dots.
HWY_INLINE void AddPairDots(Ints& sum, Ints a, Ints b) {
#if HWY_TARGET == HWY_AVX3
  asm volatile("vpdpwssd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif HWY_TARGET == HWY_AVX2
  asm volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sum.raw) : "x"(a.raw), "x"(b.raw));
#else
  AddPairProducts(sum, a, b);
#endif
}

// The weights of an encoding for 16-bit products, as such words.
template <Encoding kEncoding>
struct WeightPairs : WordWeights<int32_t, 2> {};

template <>
struct WeightPairs<Encoding::kScaledInt8Pairs> : WordWeights<int32_t, 2> {
  static constexpr int64_t kStepBytes = 2 * kPanelWidth;

  static HWY_INLINE Ints LoadWeights(const std::byte* panel, int64_t step, int64_t lane) {
    const auto* codes = reinterpret_cast<const int8_t*>(panel + step * kStepBytes + 2 * lane);
    const hn::Rebind<int8_t, hn::ScalableTag<int16_t>> bytes;
    return hn::BitCast(kInts, hn::PromoteTo(kShorts, hn::LoadU(bytes, codes)));
  }

  using Columns = Shorts;  // Their zeros, twice each.
  static HWY_INLINE Shorts LoadColumns(const std::byte* trailer, int64_t lane) {
    const Ints zeros =
        LoadWidened(reinterpret_cast<const int8_t*>(trailer + ScaledFormat::kZerosOffset + lane));
    return hn::BitCast(kShorts, (zeros & hn::Set(kInts, UINT16_MAX)) | hn::ShiftLeft<16>(zeros));
  }
  static HWY_INLINE Ints Decode(Ints codes, Shorts zeros) {
    return hn::BitCast(kInts, hn::BitCast(kShorts, codes) - zeros);
  }
};

// The first (0) or the second (1) of each pair.
HWY_INLINE Floats HalfOfPairs(Ints pairs, int64_t half) {
  return hn::ConvertTo(kFloats, hn::ShiftRight<16>(half == 0 ? hn::ShiftLeft<16>(pairs) : pairs));
}

// Of one vector of columns, from panels that lie side by side.
HWY_INLINE Floats LoadColumnScales(AnyPanels trailer, int vector) {
  return LoadAs<float>(trailer.At(vector % kPanelVectors * kByteLanes, vector * kLanes).data);
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
