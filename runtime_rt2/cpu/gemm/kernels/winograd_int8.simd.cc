// Winograd's transforms for quantised convolution, with no rounding at all. All arithmetic wraps.
//
// At the points 0, +-1, +-2 and infinity, the transformed activations are at most 100 * 255 and the
// transformed filters 49 * 128, so both fit int16. All divisors are left to the output's transform,
// which yields 576 times each sum, modulo 2^32. That determines the sum modulo 2^26, and so the sum
// itself if the weights keep it below 2^25.
//
// Products of int16 are slower than those of bytes, but there are only a quarter as many.
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <span>

#include "runtime_rt2/cpu/gemm/epilogue-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/int8-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/kernels.h"
#include "runtime_rt2/encodings/int8_panels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr int kPatch = kWinogradPatch;
constexpr int64_t kChunkWords = kWinogradChunk / kInt8LineDepth;

// A sum is largest where the weights of one sign meet 255, and the others 0.
bool Suits(std::span<const std::byte> /*filter*/, int64_t outputs, const Epilogue& epilogue) {
  constexpr int64_t kGreatestSum = (int64_t{1} << 25) - 1;
  if (epilogue.dequantization->w_zero != nullptr) return false;
  const int32_t* sums = epilogue.dequantization->column_sums.row(kCentredSum);
  const int32_t* magnitudes = epilogue.dequantization->column_sums.row(kMagnitudeSum);
  for (int64_t column = 0; column < outputs; ++column) {
    const int64_t of_one_sign = (magnitudes[column] + std::abs(int64_t{sums[column]})) / 2;
    if (of_one_sign * UINT8_MAX > kGreatestSum) return false;
  }
  return true;
}

// The pairs of a chunk are the even halves of all its 32-bit words, and then the odd halves.
template <bool kOdd>
HWY_INLINE Shorts HalfOf(const ByteHalves& halves) {
  return kOdd ? halves.odd : halves.even;
}

HWY_INLINE void StorePairs(Shorts pairs, int32_t* to) { StoreInts(hn::BitCast(kInts, pairs), to); }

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
HWY_INLINE void TransformInputHalf(const std::byte* const* patch, int64_t word, AnyRows points) {
  Shorts across[kPatch][kPatch];
  Shorts line[kPatch];
  for (int i = 0; i < kPatch; ++i) {
    RT2_UNROLL
    for (int j = 0; j < kPatch; ++j) {
      line[j] = HalfOf<kOdd>(
          ByteHalves::OfUnsigned(LoadAs<int16_t>(patch[i * kPatch + j] + word * kInt8LineDepth)));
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
      StorePairs(down[i], points.Row<int32_t>(i * kPatch + j) + kOdd * kChunkWords + word);
  }
}

void TransformInput(const WinogradPatch& patch, int64_t /*channels*/, AnyRows points) {
  for (int64_t word = 0; word < kChunkWords; word += kLanes) {
    TransformInputHalf<false>(patch.pixels.data(), word, points);
    TransformInputHalf<true>(patch.pixels.data(), word, points);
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

// For one line of a panel. Both halves of a cache line are written together.
template <bool kOdd>
HWY_INLINE void TransformFilterHalf(const std::byte* line, int64_t tap_stride, AnyRows points) {
  Shorts across[kPanelVectors][3][kPatch];
  RT2_UNROLL
  for (int i = 0; i < 3 * kPanelVectors; ++i) {
    const std::byte* taps = line + i % 3 * 3 * tap_stride + i / 3 * kByteLanes;
    const auto tap = [&](int j) RT2_INLINE_LAMBDA {
      return HalfOf<kOdd>(ByteHalves::OfSigned(LoadAs<int16_t>(taps + j * tap_stride)));
    };
    FilterLine(tap(0), tap(1), tap(2), across[i / 3][i % 3]);
  }
  for (int j = 0; j < kPatch; ++j) {
    Shorts down[kPanelVectors][kPatch];
    RT2_UNROLL
    for (int v = 0; v < kPanelVectors; ++v)
      FilterLine(across[v][0][j], across[v][1][j], across[v][2][j], down[v]);
    RT2_UNROLL
    for (int i = 0; i < kPatch; ++i) {
      RT2_UNROLL
      for (int v = 0; v < kPanelVectors; ++v)
        StorePairs(down[v][i], points.Row<int32_t>(i * kPatch + j) + v * kLanes);
    }
  }
}

// All points are made when the first is asked for, each into its own buffer. With no filter,
// the buffers still hold them.
int64_t TransformFilter(const WinogradFilter& filter, int point, GemmBlock& product) {
  constexpr int64_t kHalfBytes = kChunkWords * kCacheLine;
  product.b = {filter.buffers.row(point), 2 * kHalfBytes};
  if (point > 0 || filter.first_tap.data == nullptr) return 0;
  const WinogradFilter own = filter;  // A copy, which the stores cannot alias.
  for (int64_t panel = 0; panel < PanelCount(product.columns); ++panel) {
    const std::byte* from = own.first_tap.At(0, panel * kPanelWidth).data;
    AnyRows to = own.buffers.At(0, panel * 2 * kHalfBytes);
    for (int64_t line = 0; line < kChunkWords;
         ++line, from += kInt8LineBytes, to.data += kCacheLine) {
      TransformFilterHalf<false>(from, own.tap_stride, to);
      TransformFilterHalf<true>(from, own.tap_stride, {to.data + kHalfBytes, to.stride});
    }
  }
  return 0;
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

bool TransformOutput(const WinogradOutput& arguments) {
  const WinogradOutput tile = arguments;  // A copy, which the stores below cannot alias.
  for (int64_t column = 0; column < tile.columns; column += kLanes) {
    const Ints bias = LoadBias<int32_t>(tile.fused, column);
    Ints down[kPatch][kWinogradTile];
    Ints line[kPatch];
    for (int j = 0; j < kPatch; ++j) {
      RT2_UNROLL
      for (int i = 0; i < kPatch; ++i)
        line[i] = LoadInts(tile.points.Row<int32_t>(i * kPatch + j) + column);
      OutputLine(line, down[j]);
    }
    for (int i = 0; i < kWinogradTile; ++i) {
      Ints sums[kWinogradTile];
      RT2_UNROLL
      for (int j = 0; j < kPatch; ++j) line[j] = down[j][i];
      OutputLine(line, sums);
      RT2_UNROLL
      for (int j = 0; j < kWinogradTile; ++j)
        StoreInts(Over576(sums[j]) + bias, tile.c.Row<int32_t>(i * tile.line_pixels + j) + column);
    }
  }
  return true;
}

constexpr WinogradKernels TransformsThatCost(const WinogradCosts& costs) noexcept {
  return {.conv_name = "QuantizedWinogradConv",
          .points = DataType::kInt32,
          .channels_per_element = 2,
          .input_unit = kWinogradChunk,
          .block_tiles = 30,
          .filter_buffers = kWinogradPoints,
          .costs = costs,
          .suits = Suits,
          .transform_input = TransformInput,
          .transform_filter = TransformFilter,
          .transform_output = TransformOutput};
}

}  // namespace

// The costs were measured on Zen 3, and those beside dot instructions on Zen 5.
const WinogradKernels kInt8Winograd =
    TransformsThatCost({.product = 2, .filter = 190, .tile = 400, .im2col = 0});
const WinogradKernels kInt8DotsWinograd =
    TransformsThatCost({.product = 2.4, .filter = 360, .tile = 1000, .im2col = 10});

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
