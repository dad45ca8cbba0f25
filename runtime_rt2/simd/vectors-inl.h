// Short names for whole vectors, and their loads and stores. Arrays of vectors need a fixed width:
// x86 and NEON, not SVE.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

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

template <class T>
using VectorOf = hn::Vec<hn::ScalableTag<T>>;

using FloatTag = hn::ScalableTag<float>;
using Floats = VectorOf<float>;
using Ints = VectorOf<int32_t>;
using Shorts = VectorOf<int16_t>;
inline constexpr FloatTag kFloats;
inline constexpr hn::ScalableTag<int32_t> kInts;
inline constexpr hn::ScalableTag<int16_t> kShorts;
inline constexpr hn::ScalableTag<uint8_t> kBytes;
inline constexpr int64_t kLanes = HWY_LANES(float);
inline constexpr int64_t kByteLanes = 4 * kLanes;

HWY_INLINE Floats Splat(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Floats LoadFloats(const float* from) { return hn::LoadU(kFloats, from); }
HWY_INLINE void StoreFloats(Floats value, float* to) { hn::StoreU(value, kFloats, to); }
HWY_INLINE float SumOf(Floats value) { return hn::GetLane(hn::SumOfLanes(kFloats, value)); }
HWY_INLINE Ints LoadInts(const int32_t* from) { return hn::LoadU(kInts, from); }
HWY_INLINE void StoreInts(Ints value, int32_t* to) { hn::StoreU(value, kInts, to); }

// A vector of T, whatever the bytes were written as.
template <class T>
HWY_INLINE VectorOf<T> LoadAs(const std::byte* from) {
  return hn::BitCast(hn::ScalableTag<T>(),
                     hn::LoadU(kBytes, reinterpret_cast<const uint8_t*>(from)));
}

// The same four bytes in every lane.
template <class T>
HWY_INLINE VectorOf<T> BroadcastAs(const std::byte* from) {
  T word;
  std::memcpy(&word, from, sizeof(word));
  return hn::Set(hn::ScalableTag<T>(), word);
}

// One byte for each lane.
template <class Byte>
HWY_INLINE Ints LoadWidened(const Byte* from) {
  return hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<Byte, hn::ScalableTag<int32_t>>(), from));
}

// The first `count` lanes of float or int32, which are at most all. Memory past them is not
// touched, and the other lanes are 0.
template <class T>
HWY_INLINE VectorOf<T> LoadSome(const T* from, int64_t count) {
  const hn::ScalableTag<T> d;
  if (count == kLanes) return hn::LoadU(d, from);
#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_AVX2
  T lanes[kLanes] = {};
  for (int64_t lane = 0; lane < count; ++lane) lanes[lane] = from[lane];
  return hn::LoadU(d, lanes);
#else
  return hn::MaskedLoad(hn::FirstN(d, count), d, from);
#endif
}

template <class T>
HWY_INLINE void StoreSome(VectorOf<T> value, T* to, int64_t count) {
  const hn::ScalableTag<T> d;
  if (count == kLanes) return hn::StoreU(value, d, to);
#if HWY_MEM_OPS_MIGHT_FAULT && HWY_TARGET != HWY_AVX2
  T lanes[kLanes];
  hn::StoreU(value, d, lanes);
  for (int64_t lane = 0; lane < count; ++lane) to[lane] = lanes[lane];
#else
  hn::BlendedStore(value, hn::FirstN(d, count), d, to);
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

// The sums of the products of neighbouring lanes.
HWY_INLINE Ints PairProducts(Shorts a, Shorts b) {
  Ints more = hn::Zero(kInts);
  const Ints some = hn::ReorderWidenMulAccumulate(kInts, a, b, hn::Zero(kInts), more);
  return hn::RearrangeToOddPlusEven(some, more);
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
