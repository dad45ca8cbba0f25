// The steps on bytes that are not GEMMs: depthwise convolution, pooling and quantisation.
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <iterator>
#include <limits>

#include "runtime_rt2/cpu/dense/vector_kernels.h"
#include "runtime_rt2/cpu/gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

template <int kRows>
HWY_INLINE void DepthwiseTile(const DepthwiseBytes& product, int64_t row, int64_t column) {
  Ints sums[kRows];
  RT2_UNROLL
  for (Ints& sum : sums) sum = LoadBias<int32_t>(product.fused, column);
  const Ints zero = LoadInts(product.w_zero + column);
  ConstAnyRows x = product.x.At(row, column);
  for (int64_t tap = 0; tap < product.taps; ++tap, x.data += product.tap_stride) {
    // The upper half of each lane of x is 0, so a product of pairs is that of the lanes.
    const Ints weights = LoadWidened(product.filter + tap * kQuantizedStrip + column) - zero;
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      sums[r] += PairProducts(hn::BitCast(kShorts, LoadWidened(x.Row<uint8_t>(r))),
                              hn::BitCast(kShorts, weights));
    }
  }
  RT2_UNROLL
  for (int r = 0; r < kRows; ++r) StoreInts(sums[r], product.c.Row<int32_t>(row + r) + column);
}

void Depthwise(const DepthwiseBytes& arguments) {
  const DepthwiseBytes product = arguments;  // A copy, which the stores cannot alias.
  constexpr int kRows = 7;
  const int64_t columns = product.columns;
  int64_t row = 0;
  for (; row + kRows <= product.rows; row += kRows) {
    for (int64_t column = 0; column < columns; column += kLanes)
      DepthwiseTile<kRows>(product, row, column);
  }
  for (; row < product.rows; ++row) {
    for (int64_t column = 0; column < columns; column += kLanes)
      DepthwiseTile<1>(product, row, column);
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

const ByteKernels kByteKernels = {Depthwise, MaxPool, WidenRange, Quantize};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
