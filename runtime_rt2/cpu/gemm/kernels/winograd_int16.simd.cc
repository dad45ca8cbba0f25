// Winograd's algorithm with 16-bit products at the points.
//
// The output's transform magnifies the points' errors about fivefold. So all transforms are done in
// float32, and each point is rounded once, to a scale of its own: for each tile and chunk of the
// input, and for each column of the filter.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/int16-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/winograd_float32-inl.h"
#include "runtime_rt2/encodings/int16_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
#if RT2_INT16_PRODUCTS
namespace {

static_assert(kWinogradChunk == kBlockDepth);

// The points are made one or two rows at a time, which share their arithmetic.
constexpr int kPointsAtOnce = 2 * kWinogradPatch;
// A code is widened where it lies in the upper half of a word.
constexpr float kWidenedCode = 0x1p16F;

void TransformInput(const WinogradPatch& patch, int64_t channels, AnyRows points) {
  alignas(kCacheLine) float floats[kWinogradPoints * kWinogradChunk];
  const Rows staged = {floats, kWinogradChunk};
  TransformFloatInput(patch, channels, staged);
  RoundRows(staged, kWinogradPoints, channels, points);
}

// a + b p + c p^2 at p and -p.
template <bool kFar>
HWY_INLINE void AtOpposites(Floats a, Floats b, Floats c, Floats& plus, Floats& minus) {
  const Floats even = PlusTimes(a, kFar ? kBSquared : kASquared, c);
  plus = PlusTimes(even, kFar ? kB : kA, b);
  minus = MinusTimes(even, kFar ? kB : kA, b);
}

HWY_INLINE void FilterLine(const Floats (&taps)[3], Six& points) {
  points[0] = taps[0];
  AtOpposites<false>(taps[0], taps[1], taps[2], points[1], points[2]);
  AtOpposites<true>(taps[0], taps[1], taps[2], points[3], points[4]);
  points[5] = taps[2];
}

// One vector of columns, for a pair of channels.
template <Encoding kEncoding>
struct Taps {
  const std::byte* first;
  int64_t stride;
  int64_t lane;
  WeightPairs<kEncoding>::Columns columns;

  // Of each of the two channels.
  HWY_INLINE void Load(int tap, Floats& even, Floats& odd) const {
    using Pairs = WeightPairs<kEncoding>;
    const Ints pairs = Pairs::Decode(Pairs::LoadWeights(first + tap * stride, 0, lane), columns);
    even = hn::ConvertTo(kFloats, hn::ShiftLeft<16>(pairs));
    odd = hn::ConvertTo(kFloats, pairs & hn::Set(kInts, ~0xFFFF));
  }
};

// Calls visit(index, even, odd) for the points of row kRow, and of the next if that is its
// opposite.
template <int kRow, Encoding kEncoding, class Visit>
HWY_INLINE void VisitPoints(const Taps<kEncoding>& taps, const Visit& visit) {
  constexpr bool kOuter = kRow == 0 || kRow == kWinogradPatch - 1;
  Floats down[2][2][3];  // By row, channel and column.
  RT2_UNROLL
  for (int j = 0; j < 3; ++j) {
    if constexpr (kOuter) {
      taps.Load(kRow == 0 ? j : 6 + j, down[0][0][j], down[0][1][j]);
    } else {
      Floats column[2][3];
      RT2_UNROLL
      for (int i = 0; i < 3; ++i) taps.Load(3 * i + j, column[0][i], column[1][i]);
      RT2_UNROLL
      for (int c = 0; c < 2; ++c)
        AtOpposites<kRow == 3>(column[c][0], column[c][1], column[c][2], down[0][c][j],
                               down[1][c][j]);
    }
  }
  RT2_UNROLL
  for (int row = 0; row < (kOuter ? 1 : 2); ++row) {
    Six even;
    Six odd;
    FilterLine(down[row][0], even);
    FilterLine(down[row][1], odd);
    RT2_UNROLL
    for (int j = 0; j < kWinogradPatch; ++j) visit(row * kWinogradPatch + j, even[j], odd[j]);
  }
}

template <Encoding kEncoding>
HWY_INLINE Taps<kEncoding> TapsAt(const WinogradFilter& filter, int64_t column) {
  const int64_t lane = column % kPanelWidth;
  return {filter.first_tap.At(0, column).data, filter.tap_stride, lane,
          WeightPairs<kEncoding>::LoadColumns(filter.trailer.At(0, column).data, lane)};
}

template <int kRow, Encoding kEncoding>
void MeasureRows(const WinogradFilter& filter, int64_t channels, int64_t column,
                 WinogradPointScales& scales) {
  constexpr int kCount = kRow == 0 || kRow == kWinogradPatch - 1 ? kWinogradPatch : kPointsAtOnce;
  Taps<kEncoding> taps = TapsAt<kEncoding>(filter, column);
  Floats energy[kCount];
  Floats largest[kCount];
  for (int i = 0; i < kCount; ++i) energy[i] = largest[i] = Splat(0);
  for (int64_t block = 0; block < channels; block += kBlockDepth) {
    Floats sums[kCount];
    for (Floats& sum : sums) sum = Splat(0);
    for (int64_t pairs = std::min(kBlockDepth, channels - block) / 2; pairs > 0; --pairs) {
      VisitPoints<kRow>(taps, [&](int i, Floats even, Floats odd) RT2_INLINE_LAMBDA {
        sums[i] += hn::MulAdd(even, even, odd * odd);
        largest[i] = hn::Max(largest[i], hn::Max(hn::Abs(even), hn::Abs(odd)));
      });
      taps.first += WeightPairs<kEncoding>::kStepBytes;
    }
    for (int i = 0; i < kCount; ++i) energy[i] = hn::Max(energy[i], sums[i]);
  }
  const Floats own_scale = LoadColumnScales(filter.trailer, column / kLanes);
  for (int i = 0; i < kCount; ++i) {
    const Floats step = WeightStep(energy[i], largest[i]);
    auto& point = scales[kRow * kWinogradPatch + i];
    StoreFloats(step * Splat(1 / kWidenedCode) * own_scale, &point.scales[taps.lane]);
    StoreFloats(InverseOrZero(step), &point.inverse_steps[taps.lane]);
  }
}

template <Encoding kEncoding>
void MeasureFilter(const WinogradFilter& filter, int64_t channels, WinogradPointScales& scales) {
  for (int64_t column = 0; column < kPanelWidth; column += kLanes) {
    MeasureRows<0, kEncoding>(filter, channels, column, scales);
    MeasureRows<1, kEncoding>(filter, channels, column, scales);
    MeasureRows<3, kEncoding>(filter, channels, column, scales);
    MeasureRows<5, kEncoding>(filter, channels, column, scales);
  }
}

template <int kRow, Encoding kEncoding>
void RoundPointRows(const WinogradFilter& filter, int64_t channels, int64_t columns) {
  for (int64_t column = 0; column < columns; column += kLanes) {
    Taps<kEncoding> taps = TapsAt<kEncoding>(filter, column);
    const auto* points = &filter.point_scales[column / kPanelWidth][kRow * kWinogradPatch];
    AnyRows to = filter.buffers.At(
        0, column / kPanelWidth * channels / 2 * kCacheLine + taps.lane * kStepSize);
    for (int64_t pairs = channels / 2; pairs > 0; --pairs) {
      VisitPoints<kRow>(taps, [&](int i, Floats even, Floats odd) RT2_INLINE_LAMBDA {
        const Floats inverse_step = LoadFloats(&points[i].inverse_steps[taps.lane]);
        const auto codes = [&](Floats x) RT2_INLINE_LAMBDA {
          return hn::BitCast(kShorts, hn::MulAdd(x, inverse_step, Splat(kRoundingShift)));
        };
        StoreInts(PairedCodes(codes(even), codes(odd)), to.Row<int32_t>(i));
      });
      taps.first += WeightPairs<kEncoding>::kStepBytes;
      to.data += kCacheLine;
    }
  }
}

template <Encoding kEncoding>
int64_t TransformFilter(const WinogradFilter& filter, int point, GemmBlock& product) {
  constexpr int kBufferRows[kWinogradPatch] = {0, 0, 1, 0, 1, 0};
  if (point == 0) RoundPointRows<0, kEncoding>(filter, product.depth, product.columns);
  if (point == 6) RoundPointRows<1, kEncoding>(filter, product.depth, product.columns);
  if (point == 18) RoundPointRows<3, kEncoding>(filter, product.depth, product.columns);
  if (point == 30) RoundPointRows<5, kEncoding>(filter, product.depth, product.columns);
  const int buffer = kBufferRows[point / kWinogradPatch] * kWinogradPatch + point % kWinogradPatch;
  product.b = {filter.buffers.row(buffer), product.depth / 2 * kCacheLine};
  product.b_trailer = {BytesOf(filter.point_scales[0][point].scales.data()),
                       sizeof(WinogradPointScales)};
  return 0;
}

// The costs were measured on Zen 5.
template <Encoding kEncoding>
constexpr WinogradKernels kTransforms = {.conv_name = "WinogradConv16Bit",
                                         .points = DataType::kFloat,
                                         .filter_points = Encoding::kInt16Panels,
                                         .channels_per_element = 1,
                                         .input_unit = 2,
                                         .block_tiles = 54,
                                         .filter_buffers = kPointsAtOnce,
                                         .costs = {.product = 1.1,
                                                   .filter = kWide ? 360 : 240,
                                                   .tile = kWide ? 1000 : 700,
                                                   .im2col = 30},
                                         .measure = MeasurePixels,
                                         .measure_filter = MeasureFilter<kEncoding>,
                                         .transform_input = TransformInput,
                                         .transform_filter = TransformFilter<kEncoding>,
                                         .transform_output = TransformFloatOutput};

}  // namespace

const WinogradKernels kInt16Winograd = kTransforms<Encoding::kInt16Panels>;
const WinogradKernels kInt8PairsWinograd = kTransforms<Encoding::kScaledInt8Pairs>;
#endif

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
