// Vectors of floats for the dense kernels. Arrays of them need a fixed width: x86 and NEON, not
// SVE.
#pragma once

#include <cstdint>

#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/simd/math-inl.h"
#include "runtime_rt2/simd/simd.h"

// Left rolled, a loop over an array of vectors would keep them on the stack.
#define RT2_UNROLL _Pragma("GCC unroll 32")

// A long chain of dependent instructions fills the CPU's scheduler before it sees the next chain.
// With this GCC interleaves the chains of a function, as Clang does by itself.
#ifdef __clang__
#define RT2_INTERLEAVED
#else
#define RT2_INTERLEAVED __attribute__((optimize("schedule-insns", "sched-pressure")))
#endif

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

using FloatTag = hn::ScalableTag<float>;
using Floats = hn::Vec<FloatTag>;
inline constexpr FloatTag kFloats;
inline constexpr int64_t kLanes = HWY_LANES(float);

using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using Shorts = hn::Vec<hn::ScalableTag<int16_t>>;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr hn::ScalableTag<int16_t> kShorts;

HWY_INLINE Floats Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats LoadFloats(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void StoreFloats(Floats value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE float SumOf(Floats value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }

// The first `count` lanes, which are at most all. Memory past them is not touched, and the other
// lanes are 0.
HWY_INLINE Floats LoadSome(const float* from, int64_t count) {
  if (count == kLanes) return LoadFloats(from);
#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_AVX2
  float lanes[kLanes] = {};
  for (int64_t lane = 0; lane < count; ++lane) lanes[lane] = from[lane];
  return LoadFloats(lanes);
#else
  return hn::MaskedLoad(hn::FirstN(kFloats, count), kFloats, from);
#endif
}

HWY_INLINE void StoreSome(Floats value, float* to, int64_t count) {
  if (count == kLanes) return StoreFloats(value, to);
#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_AVX2
  float lanes[kLanes];
  StoreFloats(value, lanes);
  for (int64_t lane = 0; lane < count; ++lane) to[lane] = lanes[lane];
#else
  hn::BlendedStore(value, hn::FirstN(kFloats, count), kFloats, to);
#endif
}

// Calls body(start, count) for each vector of [0, size). Only the last may be short.
template <class Body>
HWY_INLINE void ForEachVector(int64_t size, Body body) {
  int64_t start = 0;
  for (; start + kLanes <= size; start += kLanes) body(start, kLanes);
  if (start < size) body(start, size - start);
}
#define RT2_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

// A NaN in x passes.
HWY_INLINE Floats Clamped(Floats x, Floats low, Floats high) {
  return AtMost(AtLeast(x, low), high);
}

// sum += a * b, in the register that holds the sum. Left to choose among x86's three forms, GCC
// moves the sums of a tile from register to register, and then spills them.
HWY_INLINE void AddProduct(Floats& sum, Floats a, Floats b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// Products of pairs use the same tiles, with their bits in vectors of floats.
template <Numbers kNumbers>
HWY_INLINE Floats AddSums(Floats a, Floats b) {
  if constexpr (kNumbers != Numbers::kInt16Pairs) return a + b;
  return hn::BitCast(kFloats, hn::BitCast(kInts, a) + hn::BitCast(kInts, b));
}

// The sums of the products of neighbouring lanes.
HWY_INLINE Ints PairProducts(Shorts a, Shorts b) {
  Ints more = hn::Zero(kInts);
  const Ints some = hn::ReorderWidenMulAccumulate(kInts, a, b, hn::Zero(kInts), more);
  return hn::RearrangeToOddPlusEven(some, more);
}

HWY_INLINE void AddPairProducts(Floats& sum, Floats a, Floats b) {
#if HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
  Floats products;
  asm volatile("vpmaddwd %3, %2, %1; vpaddd %1, %0, %0"
               : "+v"(sum.raw), "=&v"(products.raw)
               : "v"(a.raw), "v"(b.raw));
#else
  const Ints products = PairProducts(hn::BitCast(kShorts, a), hn::BitCast(kShorts, b));
  sum = AddSums<Numbers::kInt16Pairs>(sum, hn::BitCast(kFloats, products));
#endif
}

// The targets on which HasBfloat16Dots() may hold. Their instructions are in assembly, so that the
// compiler uses them nowhere else.
#define RT2_BFLOAT16_DOTS (HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64)

template <Numbers kNumbers>
HWY_INLINE void AddProductOf(Floats& sum, Floats a, Floats b) {
  if constexpr (kNumbers == Numbers::kInt16Pairs) {
    AddPairProducts(sum, a, b);
  } else if constexpr (kNumbers == Numbers::kBfloat16Pairs) {
#if HWY_TARGET == HWY_AVX3
    asm volatile("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#elif RT2_BFLOAT16_DOTS
    asm(".arch_extension bf16\n bfdot %0.4s, %1.8h, %2.8h"
        : "+w"(sum.raw)
        : "w"(a.raw), "w"(b.raw));
#endif
  } else {
    AddProduct(sum, a, b);
  }
}

// One step of depth for a tile: the first column of `a` times a row of weights.
template <int kRows, int kVectors, Numbers kNumbers = Numbers::kFloat32>
HWY_INLINE void AddOuterProduct(ConstRows a, const Floats (&weights)[kVectors],
                                Floats (&sums)[kRows][kVectors]) {
  RT2_UNROLL
  for (int r = 0; r < kRows; ++r) {
    const Floats factor = Splat(*a.row(r));
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) AddProductOf<kNumbers>(sums[r][v], factor, weights[v]);
  }
}

// One vector from a row of panels that lie side by side.
HWY_INLINE Floats LoadWeights(Panels b, int64_t row, int vector) {
  return LoadFloats(b.At(row, vector * kLanes).data + vector * kLanes % kPanelWidth);
}

// Stores sums that hold their bias already.
template <int kRows, int kVectors, Numbers kNumbers = Numbers::kFloat32>
HWY_INLINE void FinishTile(const Finish& finish, Floats (&sums)[kRows][kVectors], Rows y) {
  if (finish.addend) {
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v)
        sums[r][v] = AddSums<kNumbers>(sums[r][v], LoadFloats(finish.addend.row(r) + v * kLanes));
    }
  }
  if (finish.clamp != nullptr) {
    const Floats low = Splat(finish.clamp->alpha);
    const Floats high = Splat(finish.clamp->beta);
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) sums[r][v] = Clamped(sums[r][v], low, high);
    }
  }
  RT2_UNROLL
  for (int r = 0; r < kRows; ++r) {
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) StoreFloats(sums[r][v], y.row(r) + v * kLanes);
  }
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
