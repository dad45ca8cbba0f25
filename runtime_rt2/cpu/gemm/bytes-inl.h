// Vectors of quantised bytes: their loads and stores, rounding to them, tables and sums. Each gives
// the same bits on every vector target.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "runtime_rt2/cpu/gemm/epilogue.h"
#include "runtime_rt2/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

using Bytes = VectorOf<uint8_t>;
// The floats that make one vector of bytes.
using FourVectors = Floats[4];

// a * b + c, rounded once even where the CPU has no instruction for that.
HWY_INLINE Floats FusedMulAdd(Floats a, Floats b, Floats c) {
#if HWY_ARCH_X86 && !HWY_NATIVE_FMA
  if (hn::AllTrue(kFloats, hn::Eq(c, Splat(0)))) return a * b + c;
  const hn::ScalableTag<double> doubles;
  const hn::ScalableTag<int64_t> longs;
  const hn::Half<FloatTag> half;
  const auto fused = [&](auto x, auto y, auto z) RT2_INLINE_LAMBDA {
    // The product is exact in float64. Rounding the sum twice only harms one that lands halfway
    // between two floats, which is then rounded to odd instead.
    const auto product = hn::PromoteTo(doubles, x) * hn::PromoteTo(doubles, y);
    const auto term = hn::PromoteTo(doubles, z);
    const auto sum = product + term;
    const auto dropped = hn::BitCast(longs, sum) & hn::Set(longs, (1 << 29) - 1);
    if (HWY_LIKELY(hn::AllFalse(longs, hn::Eq(dropped, hn::Set(longs, 1 << 28)))))
      return hn::DemoteTo(half, sum);
    const auto taken = sum - product;
    const auto error = (product - (sum - taken)) + (term - taken);
    const auto truncated =
        hn::BitCast(longs, sum) + hn::BroadcastSignBit(hn::BitCast(longs, hn::Xor(sum, error)));
    const auto odd = hn::BitCast(doubles, truncated | hn::Set(longs, 1));
    return hn::DemoteTo(half, hn::IfThenElse(hn::Gt(hn::Abs(error), hn::Zero(doubles)), odd, sum));
  };
  return hn::Combine(kFloats,
                     fused(hn::UpperHalf(half, a), hn::UpperHalf(half, b), hn::UpperHalf(half, c)),
                     fused(hn::LowerHalf(a), hn::LowerHalf(b), hn::LowerHalf(c)));
#else
  return hn::MulAdd(a, b, c);
#endif
}

#if HWY_TARGET == HWY_AVX3
// hn::FirstN, less its care for counts that are out of range.
template <class Tag>
HWY_INLINE auto FirstBytes(Tag tag, int64_t count) {
  using Mask = decltype(hn::FirstN(tag, 0));
  return Mask{static_cast<decltype(Mask::raw)>(_bzhi_u64(UINT64_MAX, count))};
}
#endif

// As LoadSome and StoreSome, for a vector of bytes of any width.
template <class Tag>
HWY_INLINE hn::Vec<Tag> LoadSomeBytes(Tag tag, const hn::TFromD<Tag>* from, int64_t count) {
  constexpr int64_t kAll = hn::MaxLanes(Tag());
#if HWY_TARGET == HWY_AVX3
  if (__builtin_constant_p(count) && count == kAll) return hn::LoadU(tag, from);
  return hn::MaskedLoad(FirstBytes(tag, count), tag, from);
#else
  if (HWY_LIKELY(count == kAll)) return hn::LoadU(tag, from);
  if constexpr (kAll > 4) {
    const hn::Half<Tag> half;
    if (count == kAll / 2) return hn::ZeroExtendVector(tag, hn::LoadU(half, from));
  }
  hn::TFromD<Tag> lanes[kAll] = {};
  std::memcpy(lanes, from, count);
  return hn::LoadU(tag, lanes);
#endif
}

template <class Tag>
HWY_INLINE void StoreSomeBytes(hn::Vec<Tag> value, Tag tag, uint8_t* to, int64_t count) {
  constexpr int64_t kAll = hn::MaxLanes(Tag());
#if HWY_TARGET == HWY_AVX3
  if (__builtin_constant_p(count) && count == kAll) return hn::StoreU(value, tag, to);
  hn::BlendedStore(value, FirstBytes(tag, count), tag, to);
#else
  if (HWY_LIKELY(count == kAll)) return hn::StoreU(value, tag, to);
  if constexpr (kAll > 4) {
    const hn::Half<Tag> half;
    if (count == kAll / 2) return hn::StoreU(hn::LowerHalf(half, value), half, to);
  }
  uint8_t lanes[kAll];
  hn::StoreU(value, tag, lanes);
  std::memcpy(to, lanes, count);
#endif
}

template <class Byte>
HWY_INLINE Ints LoadSomeWidened(const Byte* from, int64_t count) {
  return hn::PromoteTo(kInts, LoadSomeBytes(hn::Rebind<Byte, FloatTag>(), from, count));
}

// The part of a matrix that one vector of bytes holds: 1, 2 or 4 rows side by side, so that narrow
// matrices fill their vectors too. Where fewer rows are left, the last stands in for the others.
template <int kHeight>
struct Piece {
  static constexpr int64_t kWidth = kByteLanes / kHeight;
  static constexpr int kRowVectors = 4 / kHeight;

  int64_t row;
  int64_t column;
  int64_t rows;     // At least 1.
  int64_t columns;  // At most kWidth.

  // Of the four vectors of floats that the bytes are made from. One that lies past the columns is
  // at the first column, and has no lanes.
  HWY_INLINE int64_t RowOfVector(int i) const { return RowOf(i / kRowVectors); }
  HWY_INLINE int64_t LanesOfVector(int i) const {
    return std::clamp<int64_t>(columns - i % kRowVectors * kLanes, 0, kLanes);
  }
  HWY_INLINE int64_t ColumnOfVector(int i) const {
    const int64_t offset = i % kRowVectors * kLanes;
    return column + (offset < columns ? offset : 0);
  }

  template <int kCount = kHeight>
  HWY_INLINE auto Load(ConstAnyRows from, int first = 0) const {
    const hn::CappedTag<uint8_t, kCount * kWidth> tag;
    if constexpr (kCount == 1) {
      return LoadSomeBytes(tag, from.Row<uint8_t>(RowOf(first)) + column, columns);
    } else {
      return hn::Combine(tag, Load<kCount / 2>(from, first + kCount / 2),
                         Load<kCount / 2>(from, first));
    }
  }

  template <int kCount = kHeight, class Vector>
  HWY_INLINE void Store(Vector value, AnyRows to, int first = 0) const {
    if constexpr (kCount == 1) {
      StoreSomeBytes(value, hn::CappedTag<uint8_t, kWidth>(),
                     to.Row<uint8_t>(RowOf(first)) + column, columns);
    } else {
      const hn::CappedTag<uint8_t, kCount / 2 * kWidth> half;
      Store<kCount / 2>(hn::LowerHalf(half, value), to, first);
      Store<kCount / 2>(hn::UpperHalf(half, value), to, first + kCount / 2);
    }
  }

 private:
  HWY_INLINE int64_t RowOf(int part) const {
    return part == 0 ? row : row + std::min<int64_t>(part, rows - 1);
  }
};

template <int kHeight, class Body>
HWY_INLINE void ForEachPieceDown(int64_t rows, int64_t column, int64_t columns, const Body& body) {
  for (int64_t row = 0; row < rows; row += kHeight)
    body(Piece<kHeight>{row, column, rows - row, columns});
}

// Calls body(piece) for pieces that cover a matrix.
template <class Body>
HWY_INLINE void ForEachPiece(int64_t rows, int64_t columns, const Body& body) {
  const int64_t rest = columns % kByteLanes;
  const int64_t whole = columns - rest;
  for (int64_t row = 0; row < rows && whole > 0; ++row) {
    for (int64_t column = 0; column < whole; column += kByteLanes)
      body(Piece<1>{row, column, 1, kByteLanes});
  }
  if (rest > Piece<2>::kWidth) return ForEachPieceDown<1>(rows, whole, rest, body);
  if (rest > Piece<4>::kWidth) return ForEachPieceDown<2>(rows, whole, rest, body);
  if (rest > 0) ForEachPieceDown<4>(rows, whole, rest, body);
}

// Bytes 4 * quarter to 4 * quarter + 3 of each block of 16. Rounder::InBlocks puts them back.
HWY_INLINE Ints QuarterOfBlocks(Bytes bytes, int quarter) {
  constexpr uint32_t kZeros = 0x80808000;
  alignas(16) static constexpr uint32_t kPlaces[] = {
      kZeros | 0,  kZeros | 1,  kZeros | 2,  kZeros | 3, kZeros | 4,  kZeros | 5,
      kZeros | 6,  kZeros | 7,  kZeros | 8,  kZeros | 9, kZeros | 10, kZeros | 11,
      kZeros | 12, kZeros | 13, kZeros | 14, kZeros | 15};
  const auto places = hn::LoadDup128(hn::ScalableTag<uint32_t>(), kPlaces + 4 * quarter);
  return hn::BitCast(kInts, hn::TableLookupBytesOr0(bytes, hn::BitCast(kBytes, places)));
}

// Applies a Rounding.
class Rounder {
 public:
  HWY_INLINE explicit Rounder(const Rounding& rounding)
      : high_(Splat(rounding.most - rounding.zero)),
        zero_(hn::Set(kShorts, rounding.zero)),
        least_(hn::Set(kBytes, rounding.least)) {}

  // Each block of 16 bytes comes from that block of each vector, as x86 narrows them.
  HWY_INLINE Bytes InBlocks(const FourVectors& v) const {
    const Shorts first = hn::ReorderDemote2To(kShorts, Whole(v[0]), Whole(v[1])) + zero_;
    const Shorts second = hn::ReorderDemote2To(kShorts, Whole(v[2]), Whole(v[3])) + zero_;
#if HWY_TARGET == HWY_AVX3
    const Bytes bytes = {_mm512_packus_epi16(first.raw, second.raw)};
#elif HWY_TARGET == HWY_AVX2
    const Bytes bytes = {_mm256_packus_epi16(first.raw, second.raw)};
#elif HWY_ARCH_X86
    const Bytes bytes = {_mm_packus_epi16(first.raw, second.raw)};
#else
    const hn::Rebind<uint8_t, hn::ScalableTag<int16_t> > half;
    const Bytes bytes = hn::Combine(kBytes, hn::DemoteTo(half, second), hn::DemoteTo(half, first));
#endif
    return hn::Max(bytes, least_);
  }

  HWY_INLINE Bytes InOrder(const FourVectors& v) const {
#if HWY_TARGET == HWY_AVX3
    const __m512i order = _mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15);
    return {_mm512_maskz_permutexvar_epi32(UINT16_MAX, order, InBlocks(v).raw)};
#elif HWY_TARGET == HWY_AVX2
    return {
        _mm256_permutevar8x32_epi32(InBlocks(v).raw, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7))};
#else
    return InBlocks(v);
#endif
  }

 private:
  // NaN, and what is too far below zero, become the least integer. x86 does that by itself.
  HWY_INLINE Ints Whole(Floats v) const {
#if HWY_TARGET == HWY_AVX3
    return {_mm512_maskz_cvtps_epi32(UINT16_MAX, AtMost(v, high_).raw)};
#elif HWY_TARGET == HWY_AVX2
    return {_mm256_cvtps_epi32(AtMost(v, high_).raw)};
#elif HWY_ARCH_X86
    return {_mm_cvtps_epi32(AtMost(v, high_).raw)};
#else
    return hn::NearestInt(hn::IfThenElse(hn::Eq(v, v), hn::Min(v, high_), Splat(INT16_MIN)));
#endif
  }

  Floats high_;
  Shorts zero_;
  Bytes least_;
};

// Applies a ByteTable of which IsPermuted() holds. It is so quick that it belongs inline.
class PermutedTable {
 public:
  static HWY_INLINE bool IsPermuted(const ByteTable& table) {
    return HWY_TARGET == HWY_AVX3 && table.permutes;
  }

  HWY_INLINE explicit PermutedTable(const ByteTable& table) {
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) quarters_[i] = hn::LoadU(kBytes, table.entries + i * kByteLanes);
  }

  HWY_INLINE Bytes operator()(Bytes x) const {
#if HWY_TARGET == HWY_AVX3
    // Each instruction leaves the indices into the other half as they are.
    const __mmask64 high = _mm512_movepi8_mask(x.raw);
    asm volatile("vpermi2b %2, %1, %0%{%3%}"
                 : "+v"(x.raw)
                 : "v"(quarters_[0].raw), "v"(quarters_[1].raw), "Yk"(_knot_mask64(high)));
    asm volatile("vpermi2b %2, %1, %0%{%3%}"
                 : "+v"(x.raw)
                 : "v"(quarters_[2].raw), "v"(quarters_[3].raw), "Yk"(high));
#endif
    return x;
  }

 private:
  Bytes quarters_[4];
};

// Applies any ByteTable.
class TableLookup {
 public:
  HWY_INLINE explicit TableLookup(const ByteTable& table) : table_(table) {}

  HWY_INLINE Bytes operator()(Bytes x) const {
    if (PermutedTable::IsPermuted(table_)) return PermutedTable(table_)(x);
    // An index with the high bit gives 0, so each of these two reads one half of the table.
    const Bytes low = x & hn::Set(kBytes, 0x8F);
    return InEighths<8>(x, low, low ^ hn::Set(kBytes, 0x80), 0);
  }

 private:
  // Chooses among so many blocks of 16 entries in each half of the table.
  template <int kCount>
  HWY_INLINE Bytes InEighths(Bytes x, Bytes low, Bytes high, int first) const {
    if constexpr (kCount == 1) {
      return hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, table_.entries + first), low) |
             hn::TableLookupBytesOr0(hn::LoadDup128(kBytes, table_.entries + 128 + first), high);
    } else {
      constexpr int kBit = kCount / 2 * 16;
      return hn::IfThenElse(hn::TestBit(x, hn::Set(kBytes, kBit)),
                            InEighths<kCount / 2>(x, low, high, first + kBit),
                            InEighths<kCount / 2>(x, low, high, first));
    }
  }

  ByteTable table_;
};

// Applies a Residual whose addend joins the sums before they are rounded.
class EarlyAdder {
 public:
  static HWY_INLINE bool IsEarly(const Residual& terms) { return terms.own_scale == 0; }

  HWY_INLINE explicit EarlyAdder(const Residual& terms)
      : zero_(hn::Set(kInts, terms.zero)), scale_(Splat(terms.scale)) {}

  HWY_INLINE Floats operator()(Floats v, const uint8_t* addend, int64_t count) const {
    return FusedMulAdd(hn::ConvertTo(kFloats, LoadSomeWidened(addend, count) - zero_), scale_, v);
  }

 private:
  Ints zero_;
  Floats scale_;
};

// Applies any other Residual.
class ByteAdder {
 public:
  HWY_INLINE explicit ByteAdder(const Residual& terms)
      : rounder_(terms.rounding),
        own_scale_(Splat(terms.own_scale)),
        scale_(Splat(terms.scale)),
        shift_(Splat(-terms.own_scale * terms.own_zero - terms.scale * terms.zero)) {}

  // A value at a tie that rounds the other way changes all later layers by whole steps. With the
  // terms in this order, ties fall as they do in ONNX Runtime.
  HWY_INLINE Bytes operator()(Bytes own, Bytes addend) const {
    FourVectors v;
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) {
      v[i] = FusedMulAdd(
          hn::ConvertTo(kFloats, QuarterOfBlocks(own, i)), own_scale_,
          FusedMulAdd(hn::ConvertTo(kFloats, QuarterOfBlocks(addend, i)), scale_, shift_));
    }
    return rounder_.InBlocks(v);
  }

 private:
  Rounder rounder_;
  Floats own_scale_;
  Floats scale_;
  Floats shift_;
};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
