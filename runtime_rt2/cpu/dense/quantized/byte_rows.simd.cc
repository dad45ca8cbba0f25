// Into and out of bytes: what follows a quantised product, and quantisation itself.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <limits>
#include <type_traits>

#include "runtime_rt2/cpu/dense/quantized/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// The floats that make one vector of bytes.
using FourVectors = Floats[4];

// The last piece overlaps the one before it, so `size` is at least kPiece.
template <size_t kPiece>
HWY_INLINE void CopyInPieces(const uint8_t* from, int64_t size, uint8_t* to) {
  const hn::CappedTag<uint8_t, kPiece> piece;
  const int64_t last = size - kPiece;
  for (int64_t done = 0; done < last; done += kPiece)
    hn::StoreU(hn::LoadU(piece, from + done), piece, to + done);
  hn::StoreU(hn::LoadU(piece, from + last), piece, to + last);
}

// Rows are too short to pay for a call to memcpy.
template <size_t kPiece = kByteLanes>
HWY_INLINE void CopyRows(ConstByteRows x, int64_t rows, int64_t columns, ByteRows y) {
  if (columns >= int64_t{kPiece}) {
    for (int64_t row = 0; row < rows; ++row) CopyInPieces<kPiece>(x.row(row), columns, y.row(row));
  } else if constexpr (kPiece > 1) {
    CopyRows<kPiece / 2>(x, rows, columns, y);
  }
}

void Copy(ConstByteRows x, int64_t rows, int64_t columns, ByteRows y) {
  CopyRows(x, rows, columns, y);
}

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

// Completes kByteLanes columns.
template <bool kResidual>
void RoundColumns(const SumStrip sums, int64_t column, const ColumnScaling& scaling,
                  const ByteDestination to) {
  const Rounder own(to.rounding);
  const Rounder last(kResidual ? to.residual.rounding : to.rounding);
  const Floats own_scale = Splat(to.residual.own_scale);
  const Floats addend_scale = Splat(to.residual.scale);
  // A value at a tie that rounds the other way changes all later layers by whole steps. With the
  // terms in this order, ties fall as they do in ONNX Runtime.
  const Floats own_zero = Splat(to.rounding.zero);
  const Floats shift =
      Splat(-to.residual.own_scale * to.rounding.zero - to.residual.scale * to.residual.zero);
  const int32_t* from = sums.At(0, column);
  for (int64_t row = 0; row < sums.rows; ++row, from += kPanelWidth) {
    FourVectors v;
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) {
      const Ints sum =
          LoadInts(from + i / kVectorsInPanel * sums.panel_stride + i % kVectorsInPanel * kLanes);
      const int64_t at = column + i * kLanes;
      v[i] = hn::MulAdd(hn::ConvertTo(kFloats, sum), LoadFloats(&scaling.scales[at]),
                        LoadFloats(&scaling.bias[at]));
      if constexpr (kResidual) {
        const Floats addend = hn::ConvertTo(kFloats, LoadWidened(to.addend.row(row) + i * kLanes));
        v[i] = hn::MulAdd(own.Steps(v[i]) + own_zero, own_scale,
                          hn::MulAdd(addend, addend_scale, shift));
      }
    }
    last.Store(v, to.y.row(row));
  }
}

void RoundColumns(const SumStrip& sums, int64_t column, const ColumnScaling& scaling,
                  const ByteDestination& to) {
  (to.addend ? RoundColumns<true> : RoundColumns<false>)(sums, column, scaling, to);
}

// The columns that do not fill a vector of bytes pass through a buffer.
void RoundLastColumns(SumStrip sums, int64_t column, const ColumnScaling& scaling,
                      const ByteDestination& to) {
  constexpr int64_t kRows = 16;
  uint8_t bytes[kRows * kByteLanes] = {};
  const int64_t count = sums.columns - column;
  ByteDestination buffer = to;
  buffer.y = {bytes, kByteLanes};
  if (to.addend) buffer.addend = buffer.y;
  for (int64_t row = 0, rows = sums.rows; row < rows; row += kRows) {
    sums.rows = std::min(kRows, rows - row);
    if (to.addend) Copy(to.addend.At(row, 0), sums.rows, count, buffer.y);
    RoundColumns(sums, column, scaling, buffer);
    Copy(buffer.y, sums.rows, count, to.y.At(row, 0));
    sums.data += kRows * kPanelWidth;
  }
}

void ToBytes(const SumStrip& sums, const ColumnScaling& scaling, const ByteDestination& whole) {
  for (int64_t column = 0; column < sums.columns; column += kByteLanes) {
    ByteDestination to = whole;
    to.y = to.y.At(0, column);
    to.addend = to.addend.At(0, column);
    if (column + kByteLanes > sums.columns) return RoundLastColumns(sums, column, scaling, to);
    RoundColumns(sums, column, scaling, to);
  }
}

void ToFloats(const SumStrip& strip, const ColumnScaling& scaling, const Finish& finish, Rows y) {
  const SumStrip sums = strip;  // Copies, which the stores cannot alias.
  const ConstRows addend = finish.addend;
  const bool clamps = finish.clamp != nullptr;
  const Floats low = Splat(clamps ? finish.clamp->alpha : 0);
  const Floats high = Splat(clamps ? finish.clamp->beta : 0);
  for (int64_t row = 0; row < sums.rows; ++row) {
    ForEachVector(sums.columns, [&](int64_t column, int64_t count) RT2_INLINE_LAMBDA {
      Floats v = hn::MulAdd(hn::ConvertTo(kFloats, LoadInts(sums.At(row, column))),
                            LoadFloats(&scaling.scales[column]), LoadFloats(&scaling.bias[column]));
      if (addend) v += LoadSome(addend.row(row) + column, count);
      StoreSome(clamps ? Clamped(v, low, high) : v, y.row(row) + column, count);
    });
  }
}

template <size_t kPiece = kByteLanes>
HWY_INLINE void MaxPoolInPieces(const PoolBox<uint8_t>& box, uint8_t* y) {
  if (box.channels < int64_t{kPiece}) {
    if constexpr (kPiece > 1) MaxPoolInPieces<kPiece / 2>(box, y);
    return;
  }
  const hn::CappedTag<uint8_t, kPiece> piece;
  for (int64_t done = 0; done < box.channels; done += kPiece) {
    const int64_t channel = std::min<int64_t>(done, box.channels - kPiece);
    auto greatest = hn::Zero(piece);
    for (int64_t i = 0; i < box.counts[0]; ++i) {
      for (int64_t j = 0; j < box.counts[1]; ++j) {
        const uint8_t* x = box.first + i * box.steps[0] + j * box.steps[1] + channel;
        for (int64_t k = 0; k < box.counts[2]; ++k, x += box.steps[2])
          greatest = hn::Max(greatest, hn::LoadU(piece, x));
      }
    }
    hn::StoreU(greatest, piece, y + channel);
  }
}

void MaxPool(const PoolBox<uint8_t>& box, uint8_t* y) { MaxPoolInPieces(box, y); }

// Calls body(vectors, start, count) for each kByteLanes floats. The last are padded with zeros.
template <class Body>
HWY_INLINE void ForEachFour(const float* x, int64_t size, Body body) {
  float last[kByteLanes];
  for (int64_t start = 0; start < size; start += kByteLanes) {
    const int64_t count = std::min(kByteLanes, size - start);
    const float* from = x + start;
    if (HWY_UNLIKELY(count < kByteLanes)) {
      std::fill(std::copy_n(from, count, last), std::end(last), 0.0F);
      from = last;
    }
    FourVectors v;
    RT2_UNROLL
    for (int i = 0; i < 4; ++i) v[i] = LoadFloats(from + i * kLanes);
    body(v, start, count);
  }
}

// The range always holds 0.
void WidenRange(const float* x, int64_t size, FloatRange& range) {
  Floats least = Splat(range.least);
  Floats greatest = Splat(range.greatest);
  auto numbers = hn::Eq(least, least);
  ForEachFour(x, size, [&](const FourVectors& v, int64_t, int64_t) RT2_INLINE_LAMBDA {
    least = hn::Min(least, hn::Min(hn::Min(v[0], v[1]), hn::Min(v[2], v[3])));
    greatest = hn::Max(greatest, hn::Max(hn::Max(v[0], v[1]), hn::Max(v[2], v[3])));
    RT2_UNROLL
    for (const Floats& some : v) numbers = hn::And(numbers, hn::Eq(some, some));
  });
  constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
  range = hn::AllTrue(kFloats, numbers) ? FloatRange{hn::GetLane(hn::MinOfLanes(kFloats, least)),
                                                     hn::GetLane(hn::MaxOfLanes(kFloats, greatest))}
                                        : FloatRange{kNan, kNan};
}

void Quantize(const float* x, int64_t size, float scale, const Rounding& rounding, uint8_t* y) {
  const Rounder rounder(rounding);
  ForEachFour(x, size, [&](FourVectors& v, int64_t start, int64_t count) RT2_INLINE_LAMBDA {
    RT2_UNROLL
    for (Floats& some : v) some = some / Splat(scale);
    if (count == kByteLanes) return rounder.Store(v, y + start);
    uint8_t last[kByteLanes];
    rounder.Store(v, last);
    std::memcpy(y + start, last, count);
  });
}

}  // namespace

const ByteRowKernels kByteRowKernels = {ToBytes, ToFloats, Copy, MaxPool, WidenRange, Quantize};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
