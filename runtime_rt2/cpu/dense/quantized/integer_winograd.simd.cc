// The transforms of integer_winograd.h. All arithmetic wraps.
#include "runtime_rt2/cpu/dense/quantized/integer_winograd.h"

#include <cstdint>

#include "runtime_rt2/cpu/dense/quantized/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr int kPatch = kWinogradPatch;
constexpr int64_t kChunkQuads = kIntegerWinogradChannels / kInt8LineDepth;

// The pairs of a chunk are the even halves of all its quads, and then the odd halves.
template <bool kOdd>
HWY_INLINE Shorts HalfOf(const QuadHalves& halves) {
  return kOdd ? halves.odd : halves.even;
}

HWY_INLINE void StorePairs(Shorts pairs, float* to) {
  StoreFloats(hn::BitCast(kFloats, pairs), to);
}

HWY_INLINE void InputLine(const Shorts (&x)[kPatch], Shorts (&points)[kPatch]) {
  const Shorts even_near = x[4] - hn::ShiftLeft<2>(x[2]);
  const Shorts odd_near = x[3] - hn::ShiftLeft<2>(x[1]);
  const Shorts even_far = x[4] - x[2];
  const Shorts odd = x[3] - x[1];
  points[0] = hn::ShiftLeft<2>(x[0] - x[2]) + even_far;
  points[1] = even_near + odd_near;
  points[2] = even_near - odd_near;
  points[3] = even_far + (odd + odd);
  points[4] = even_far - (odd + odd);
  points[5] = x[5] - x[3] - hn::ShiftLeft<2>(odd);
}

template <bool kOdd>
HWY_INLINE void TransformInputHalf(const uint8_t* const* patch, int64_t quad, Rows points) {
  Shorts across[kPatch][kPatch];
  Shorts line[kPatch];
  for (int i = 0; i < kPatch; ++i) {
    RT2_UNROLL
    for (int j = 0; j < kPatch; ++j) {
      line[j] = HalfOf<kOdd>(
          QuadHalves::OfUnsigned(LoadQuads(patch[i * kPatch + j] + quad * kInt8LineDepth)));
    }
    InputLine(line, across[i]);
  }
  for (int j = 0; j < kPatch; ++j) {
    Shorts down[kPatch];
    RT2_UNROLL
    for (int i = 0; i < kPatch; ++i) line[i] = across[i][j];
    InputLine(line, down);
    RT2_UNROLL
    for (int i = 0; i < kPatch; ++i)
      StorePairs(down[i], points.row(i * kPatch + j) + kOdd * kChunkQuads + quad);
  }
}

void TransformInput(const uint8_t* const* patch, Rows points) {
  for (int64_t quad = 0; quad < kChunkQuads; quad += kLanes) {
    TransformInputHalf<false>(patch, quad, points);
    TransformInputHalf<true>(patch, quad, points);
  }
}

// a + b p + c p^2 at each point p.
HWY_INLINE void FilterLine(Shorts a, Shorts b, Shorts c, Shorts (&points)[kPatch]) {
  const Shorts even_near = a + c;
  const Shorts even_far = a + hn::ShiftLeft<2>(c);
  points[0] = a;
  points[1] = even_near + b;
  points[2] = even_near - b;
  points[3] = even_far + (b + b);
  points[4] = even_far - (b + b);
  points[5] = c;
}

// For one quad. Both halves of a cache line are written together.
template <bool kOdd>
HWY_INLINE void TransformFilterHalf(const int8_t* quad, int64_t tap_stride, Rows points) {
  Shorts across[kVectorsInPanel][3][kPatch];
  RT2_UNROLL
  for (int i = 0; i < 3 * kVectorsInPanel; ++i) {
    const int8_t* taps = quad + i % 3 * 3 * tap_stride + i / 3 * kByteLanes;
    const auto tap = [&](int j) RT2_INLINE_LAMBDA {
      return HalfOf<kOdd>(QuadHalves::OfSigned(LoadQuads(taps + j * tap_stride)));
    };
    FilterLine(tap(0), tap(1), tap(2), across[i / 3][i % 3]);
  }
  for (int j = 0; j < kPatch; ++j) {
    Shorts down[kVectorsInPanel][kPatch];
    RT2_UNROLL
    for (int v = 0; v < kVectorsInPanel; ++v)
      FilterLine(across[v][0][j], across[v][1][j], across[v][2][j], down[v]);
    RT2_UNROLL
    for (int i = 0; i < kPatch; ++i) {
      RT2_UNROLL
      for (int v = 0; v < kVectorsInPanel; ++v)
        StorePairs(down[v][i], points.row(i * kPatch + j) + v * kLanes);
    }
  }
}

void TransformFilter(const int8_t* quads, int64_t tap_stride, Rows points) {
  for (int64_t quad = 0; quad < kChunkQuads; ++quad, quads += kInt8LineBytes) {
    TransformFilterHalf<false>(quads, tap_stride, points.At(0, quad * kPanelWidth));
    TransformFilterHalf<true>(quads, tap_stride, points.At(0, (kChunkQuads + quad) * kPanelWidth));
  }
}

// The divisors of the points are 4, -6, -6, 24, 24 and 1. This gives 24 times the outputs.
HWY_INLINE void OutputLine(const Ints (&m)[kPatch], Ints (&y)[kWinogradTile]) {
  const Ints even_near = hn::ShiftLeft<2>(m[1] + m[2]);
  const Ints odd_near = hn::ShiftLeft<2>(m[1] - m[2]);
  const Ints even_far = m[3] + m[4];
  const Ints odd_far = m[3] - m[4];
  y[0] = m[0] * hn::Set(kInts, 6) + (even_far - even_near);
  y[1] = odd_far + odd_far - odd_near;
  y[2] = hn::ShiftLeft<2>(even_far) - even_near;
  y[3] = hn::ShiftLeft<3>(odd_far + m[5] + m[5] + m[5]) - odd_near;
}

// 576 is 64 * 9, and 9 has an inverse modulo 2^32.
HWY_INLINE Ints Over576(Ints x) {
  constexpr uint32_t kNinth = 0x38E38E39;
  static_assert(kNinth * 9 == 1);
  return hn::ShiftRight<6>(x * hn::Set(kInts, kNinth));
}

void TransformOutput(RowsOf<const int32_t> points, const int32_t* start, RowsOf<int32_t> y) {
  for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
    Ints down[kPatch][kWinogradTile];
    Ints line[kPatch];
    for (int j = 0; j < kPatch; ++j) {
      RT2_UNROLL
      for (int i = 0; i < kPatch; ++i) line[i] = LoadInts(points.row(i * kPatch + j) + column);
      OutputLine(line, down[j]);
    }
    for (int i = 0; i < kWinogradTile; ++i) {
      Ints sums[kWinogradTile];
      RT2_UNROLL
      for (int j = 0; j < kPatch; ++j) line[j] = down[j][i];
      OutputLine(line, sums);
      RT2_UNROLL
      for (int j = 0; j < kWinogradTile; ++j)
        StoreInts(Over576(sums[j]) + LoadInts(start + column), y.row(i) + j * kPanelWidth + column);
    }
  }
}

}  // namespace

const IntegerWinogradKernels kIntegerWinogradKernels = {TransformInput, TransformFilter,
                                                        TransformOutput};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
