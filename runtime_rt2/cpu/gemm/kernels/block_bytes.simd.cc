// Products of block-quantised weights with activations that are rounded to int8, a group at a time.
// The sum over a group is exact, and is then scaled and added in float32.
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "runtime_rt2/cpu/gemm/kernels/block_codes-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/int8-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// A rounded row is its groups, each this and then its int8 codes.
struct GroupHead {
  float scale;  // Not finite if an activation is not.
  float sum;    // Of the codes.
  // What makes a sum with the weights' codes one with their distances from the middle code.
  int32_t start;
};

// `zero` is the middle code as the kernel's instructions see it.
template <int kGroup>
HWY_INLINE void RoundGroup(const float* from, int64_t count, int32_t zero, std::byte* to) {
  constexpr int kVectors = kGroup / kLanes;
  constexpr int32_t kLeastSize = 8 << 23;  // 2^-119, so that 127 over it is finite.
  Floats x[kVectors];
  // As integers, sizes keep their order, and a NaN is the greatest.
  Ints size = hn::Set(kInts, kLeastSize);
  RT2_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    x[v] = LoadSome(from + v * kLanes, std::clamp<int64_t>(count - v * kLanes, 0, kLanes));
    size = hn::Max(size, hn::BitCast(kInts, hn::Abs(x[v])));
  }
  const Floats largest = hn::BitCast(kFloats, hn::MaxOfLanes(kInts, size));
  const Floats factor = Splat(INT8_MAX / hn::GetLane(largest));
  Ints total = hn::Zero(kInts);
  RT2_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    // Beside 1.5 * 2^23, a small number is rounded to the lowest bits.
    constexpr float kRounder = 0x1.8p23F;
    const Ints bits = hn::BitCast(kInts, x[v] * factor + Splat(kRounder));
    const Ints codes = hn::ShiftRight<24>(hn::ShiftLeft<24>(bits));
    const hn::Rebind<int8_t, FloatTag> bytes;
    hn::StoreU(hn::DemoteTo(bytes, codes), bytes,
               reinterpret_cast<int8_t*>(to + sizeof(GroupHead)) + v * kLanes);
    total += codes;
  }
  const int32_t sum = hn::GetLane(hn::SumOfLanes(kInts, total));
  const GroupHead head = {hn::GetLane(largest) / INT8_MAX, static_cast<float>(sum), -sum * zero};
  std::memcpy(to, &head, sizeof head);
}

template <int kGroup>
void RoundToBytes(ConstAnyRows a, int64_t rows, int64_t depth, int32_t zero, AnyRows to) {
  for (int64_t row = 0; row < rows; ++row) {
    const float* from = a.Row<float>(row);
    std::byte* group = to.row(row);
    int64_t left = depth;
    for (; left >= kGroup; left -= kGroup, from += kGroup, group += sizeof(GroupHead) + kGroup)
      RoundGroup<kGroup>(from, kGroup, zero, group);
    if (left > 0) RoundGroup<kGroup>(from, left, zero, group);
  }
}

// The ways to add up the products of four unsigned codes with four signed activations.
struct InInt32 {
  using Partial = Ints;
  static HWY_INLINE Ints Begin(const std::byte* start) { return BroadcastAs<int32_t>(start); }
  static HWY_INLINE Ints End(Ints partial, const std::byte* /*start*/) { return partial; }
};

struct ByHalves : InInt32 {
  static HWY_INLINE void Add(Ints& partial, Ints codes, Ints a) {
    const ByteHalves left = ByteHalves::OfUnsigned(hn::BitCast(kShorts, codes));
    const ByteHalves right = ByteHalves::OfSigned(hn::BitCast(kShorts, a));
    partial += PairProducts(left.even, right.even) + PairProducts(left.odd, right.odd);
  }
};

#if RT2_INT8_DOTS
struct ByDots : InInt32 {
  static HWY_INLINE void Add(Ints& partial, Ints codes, Ints a) { AddDots(partial, codes, a); }
};
#else
using ByDots = ByHalves;
#endif

#if HWY_ARCH_X86
// A lane gets 16 products of a group, each at most 15 * 128.
struct InInt16 {
  using Partial = Shorts;
  static HWY_INLINE Shorts Begin(const std::byte* /*start*/) { return hn::Zero(kShorts); }
  static HWY_INLINE void Add(Shorts& partial, Ints codes, Ints a) {
    partial += BytePairProducts(hn::BitCast(kShorts, codes), hn::BitCast(kShorts, a));
    asm volatile("" : "+v"(partial.raw));  // Or GCC first computes all products, and spills them.
  }
  static HWY_INLINE Ints End(Shorts partial, const std::byte* start) {
    return BroadcastAs<int32_t>(start) + PairProducts(partial, hn::Set(kShorts, 1));
  }
};
#else
using InInt16 = ByHalves;
#endif

template <int kCodeBits, bool kDots>
struct BytesByCodes {
  static constexpr int kBits = kCodeBits;
  static constexpr int kRows = kByteTileRows;
  static constexpr int32_t kZero = kMiddleCode<kBits> - (kDots ? kInt8DotOffset : 0);
  using Way = std::conditional_t<kDots, ByDots, std::conditional_t<kBits <= 4, InInt16, ByHalves>>;

  template <int kChunk, int kHeight, int kVectors>
  static HWY_INLINE void AddChunk(const CodeCursor& at,
                                  typename Way::Partial (&partial)[kHeight][kVectors]) {
    ForEachConstant<kCodeDepthUnit / 4>([&](auto quad) RT2_INLINE_LAMBDA {
      constexpr int kQuad = decltype(quad)::value;
      constexpr int64_t kOffset = sizeof(GroupHead) + kChunk * kCodeDepthUnit + kQuad * 4;
      Ints codes[kVectors];
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        codes[v] = LoadQuad<kBits, kQuad>(at.Chunk<kBits>(kChunk), v);
        if constexpr (kBits < 8) codes[v] &= hn::Set(kInts, 0x01010101 * ((1 << kBits) - 1));
      }
      RT2_UNROLL
      for (int r = 0; r < kHeight; ++r) {
        const Ints a = BroadcastAs<int32_t>(at.a.row(r) + kOffset);
        RT2_UNROLL
        for (int v = 0; v < kVectors; ++v) Way::Add(partial[r][v], codes[v], a);
      }
    });
  }

  template <bool kHasZeros, int kHeight, int kVectors>
  static HWY_INLINE void AddScaled(const CodeCursor& at,
                                   const typename Way::Partial (&partial)[kHeight][kVectors],
                                   Floats (&sums)[kHeight][kVectors]) {
    Floats scales[kVectors];
    Floats zeros[kVectors];
    LoadNumbers(at.scales, scales);
    if constexpr (kHasZeros) LoadNumbers(at.zeros, zeros);
    RT2_UNROLL
    for (int r = 0; r < kHeight; ++r) {
      const std::byte* head = at.a.row(r);
      const Floats scale = BroadcastAs<float>(head + offsetof(GroupHead, scale));
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Floats sum =
            hn::ConvertTo(kFloats, Way::End(partial[r][v], head + offsetof(GroupHead, start)));
        if constexpr (kHasZeros) {
          AddProduct(sum, Splat(kMiddleCode<kBits>) - zeros[v],
                     BroadcastAs<float>(head + offsetof(GroupHead, sum)));
        }
        AddProduct(sums[r][v], sum, scale * scales[v]);
      }
    }
  }

  template <int kHeight, int kVectors>
  static HWY_INLINE void AddGroup(CodeCursor& at, bool two_chunks,
                                  Floats (&sums)[kHeight][kVectors]) {
    typename Way::Partial partial[kHeight][kVectors];
    RT2_UNROLL
    for (int i = 0; i < kHeight * kVectors; ++i) {
      partial[i / kVectors][i % kVectors] =
          Way::Begin(at.a.row(i / kVectors) + offsetof(GroupHead, start));
    }
    AddChunk<0>(at, partial);
    if (HWY_LIKELY(two_chunks)) AddChunk<1>(at, partial);
    if (at.has_zeros()) {
      AddScaled<true>(at, partial, sums);
    } else {
      AddScaled<false>(at, partial, sums);
    }
    at.a.data += sizeof(GroupHead) + (two_chunks ? 2 : 1) * kCodeDepthUnit;
  }
};

}  // namespace

template <int kBits, bool kDots>
void ByteBlockKernels<kBits, kDots>::RoundBy16(ConstAnyRows a, int64_t rows, int64_t depth,
                                               AnyRows to) {
  RoundToBytes<16>(a, rows, depth, BytesByCodes<kBits, kDots>::kZero, to);
}

template <int kBits, bool kDots>
void ByteBlockKernels<kBits, kDots>::RoundBy32(ConstAnyRows a, int64_t rows, int64_t depth,
                                               AnyRows to) {
  RoundToBytes<32>(a, rows, depth, BytesByCodes<kBits, kDots>::kZero, to);
}

template <int kBits, bool kDots>
void ByteBlockKernels<kBits, kDots>::Multiply(const GemmBlock& block) {
  MultiplyInCodeTiles<BytesByCodes<kBits, kDots>>(block);
}

template struct ByteBlockKernels<2, false>;
template struct ByteBlockKernels<4, false>;
template struct ByteBlockKernels<8, false>;
#if RT2_INT8_DOTS
template struct ByteBlockKernels<2, true>;
template struct ByteBlockKernels<4, true>;
template struct ByteBlockKernels<8, true>;
#endif

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
