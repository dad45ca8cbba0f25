#include "runtime_rt2/cpu/gemm/rounding.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

#include "runtime_rt2/cpu/gemm/kernels/kernels.h"
#include "runtime_rt2/cpu/gemm/kernels/totals-inl.h"
#include "runtime_rt2/encodings/int16_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

// A block's squares are added in so many partial sums on every target, so that its scale is the
// same.
constexpr int kPartialSums = kPanelWidth;
// Between these no square that matters has vanished or overflowed, and the scale is normal.
constexpr float kLeastEnergy = 0x1p-100F;
constexpr float kMostEnergy = 0x1p120F;

struct Block {
  const float* from;
  std::byte* to;
};

HWY_INLINE Floats LoadUpTo(const float* from, int64_t count) {
  return count > 0 ? LoadSome(from, std::min(count, kLanes)) : Splat(0);
}

// Blocks of one size, which reaches into so many panels. With kFull it fills them.
template <int kPanels, bool kFull>
struct Sized {
  static constexpr int kVectors = kPanels * kPanelVectors;

  int64_t size;

  HWY_INLINE Floats Load(const float* from, int vector) const {
    if (vector >= kVectors) return Splat(0);
    if (kFull || vector < kVectors - kPanelVectors) return LoadFloats(from + vector * kLanes);
    return LoadUpTo(from + vector * kLanes, size - vector * kLanes);
  }

  // The panels that a shorter block lacks would add only zeros.
  HWY_INLINE Floats Squares(const float* from, int vector) const {
    const auto square = [&](int panel) RT2_INLINE_LAMBDA {
      const Floats x = Load(from, panel * kPanelVectors + vector);
      return x * x;
    };
    if constexpr (kPanels == 1) return square(0);
    if constexpr (kPanels == 2) return square(0) + square(1);
    if constexpr (kPanels == 3) return (square(0) + square(1)) + square(2);
    return (square(0) + square(1)) + (square(2) + square(3));
  }

  HWY_INLINE void StoreCodes(const float* from, Floats inverse_step, std::byte* to) const {
    auto* pairs = reinterpret_cast<int32_t*>(to);
    RT2_UNROLL
    for (int v = 0; v < kVectors; v += 2, pairs += kLanes) {
      const Shorts first = CodesInLowerHalves(Load(from, v), inverse_step);
      const Shorts second =
          v + 1 < kVectors ? CodesInLowerHalves(Load(from, v + 1), inverse_step) : first;
      const Ints codes = hn::BitCast(kInts, hn::ConcatEven(kShorts, second, first));
      const int64_t left = ((kFull ? kVectors * kLanes : size + 1) - v * kLanes) / 2;
      if (v + 1 < (kFull ? kVectors : kVectors - kPanelVectors)) {
        StoreInts(codes, pairs);
      } else if (kFull) {
        const hn::Half<decltype(hn::ScalableTag<int32_t>())> half;
        hn::StoreU(hn::LowerHalf(half, codes), half, pairs);
      } else if (left > 0) {
        StoreSome(codes, pairs, std::min(left, kLanes));
      }
    }
  }
};

HWY_INLINE bool IsZeros(const Block& block, int64_t size) {
  Floats bits = Splat(0);
  for (int64_t i = 0; i < size; i += kLanes)
    bits = hn::Or(bits, LoadUpTo(block.from + i, size - i));
  return hn::AllTrue(kFloats, bits == Splat(0));
}

// For a block whose squares float32 cannot hold.
HWY_NOINLINE void RoundInFloat64(const Block& block, int64_t size) {
  double energy = 0;
  int infinities = 0;
  for (int64_t i = 0; i < size; ++i) {
    energy += double{block.from[i]} * block.from[i];
    infinities += std::isinf(block.from[i]) ? 1 : 0;
  }
  const double least = infinities > 1 ? std::numeric_limits<double>::quiet_NaN()
                                      : std::sqrt(energy) / kActivationNorm / kCodeRange;
  auto scale = static_cast<float>(least);
  if (scale < least) scale = std::nextafter(scale, std::numeric_limits<float>::infinity());
  int16_t codes[kBlockDepth] = {};
  for (int64_t i = 0; i < size; ++i) {
    const float x = block.from[i];
    if (std::isinf(x)) {
      codes[i] = x > 0 ? 1 : -1;
    } else if (std::isfinite(scale)) {
      codes[i] = static_cast<int16_t>(std::lrint(x / (double{scale} * kCodeRange)));
    }
  }
  std::memcpy(block.to, &scale, sizeof scale);
  std::memcpy(block.to + kBlockScaleBytes, codes, RoundedBytes(size) - kBlockScaleBytes);
}

// A group of kLanes blocks shares the work of reducing, and the root and the division. Several
// groups are measured before any is stored, which hides the wait for those.
constexpr int64_t kBlocksAtOnce = 64;

// One block in each row.
struct SpacedBlocks {
  ConstAnyRows floats;
  AnyRows rounded;

  const float* from(int64_t index) const { return floats.Row<float>(index); }
  std::byte* to(int64_t index) const { return rounded.row(index); }
  void Advance() {
    floats.data += floats.stride;
    rounded.data += rounded.stride;
  }
};

struct ListedBlocks {
  const Block* list;

  const float* from(int64_t index) const { return list[index].from; }
  std::byte* to(int64_t index) const { return list[index].to; }
  void Advance() { ++list; }
};

template <int kPanels, bool kFull, class Blocks>
void RoundBlocks(const Blocks blocks, int64_t count, int64_t size) {
  const Sized<kPanels, kFull> sized = {size};
  alignas(kCacheLine) float scales[kBlocksAtOnce];
  alignas(kCacheLine) float inverses[kBlocksAtOnce];
  auto all_usual = hn::FirstN(kFloats, kLanes);
  Blocks next = blocks;
  for (int64_t first = 0; first < count; first += kLanes) {
    const auto partial = [&](int index) RT2_INLINE_LAMBDA {
      if (index / kPanelVectors >= count - first) return Splat(1);
      const Floats squares = sized.Squares(next.from(0), index % kPanelVectors);
      if (index % kPanelVectors + 1 < kPanelVectors) return squares;
      // Stores that miss the cache would wait one after the other.
      for (int line = 0; line < (kPanels + 1) / 2; ++line)
        PrefetchToWrite(next.to(0) + RoundedBytes(kPanels * kPanelWidth) - 1 - line * kCacheLine);
      next.Advance();
      return squares;
    };
    const Floats energy = Totals<kPartialSums>(partial, 0);
    const auto usual = hn::And(energy > Splat(kLeastEnergy), energy < Splat(kMostEnergy));
    const Floats step = hn::IfThenElseZero(usual, hn::Sqrt(energy) * Splat(1 / kActivationNorm));
    StoreFloats(step * Splat(1 / kCodeRange), scales + first);
    StoreFloats(InverseOrZero(step), inverses + first);
    all_usual = hn::And(all_usual, usual);
  }
  for (int64_t i = 0; i < count; ++i) {
    const float* from = blocks.from(i);
    std::byte* to = blocks.to(i);
    std::memcpy(to, &scales[i], sizeof(float));
    sized.StoreCodes(from, Splat(inverses[i]), to + kBlockScaleBytes);
  }
  if (hn::AllTrue(kFloats, all_usual)) return;
  for (int64_t i = 0; i < count; ++i) {
    const Block block = {blocks.from(i), blocks.to(i)};
    if (scales[i] == 0 && !IsZeros(block, size)) RoundInFloat64(block, size);
  }
}

void RoundColumn(ConstAnyRows from, int64_t rows, int64_t size, AnyRows to) {
  static constexpr void (*kBySize[][2])(SpacedBlocks, int64_t, int64_t) = {
      {RoundBlocks<1, false>, RoundBlocks<1, true>},
      {RoundBlocks<2, false>, RoundBlocks<2, true>},
      {RoundBlocks<3, false>, RoundBlocks<3, true>},
      {RoundBlocks<4, false>, RoundBlocks<4, true>}};
  const auto round = kBySize[PanelCount(size) - 1][size % kPanelWidth == 0];
  for (int64_t row = 0; row < rows; row += kBlocksAtOnce)
    round({from.At(row, 0), to.At(row, 0)}, std::min(kBlocksAtOnce, rows - row), size);
}

// So many whole blocks of each row, in the order in which they lie.
void RoundColumns(ConstAnyRows from, int64_t rows, int64_t across, AnyRows to) {
  Block list[kBlocksAtOnce];
  int64_t count = 0;
  const auto round = RoundBlocks<kBlockDepth / kPanelWidth, true, ListedBlocks>;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t index = 0; index < across; ++index) {
      list[count++] = {from.Row<float>(row) + index * kBlockDepth,
                       to.row(row) + index * RoundedBytes(kBlockDepth)};
      if (count == kBlocksAtOnce) round({list}, std::exchange(count, 0), kBlockDepth);
    }
  }
  round({list}, count, kBlockDepth);
}

}  // namespace

void RoundRows(ConstAnyRows from, int64_t rows, int64_t depth, AnyRows to) {
  const int64_t whole = depth / kBlockDepth * kBlockDepth;
  if (whole == kBlockDepth) RoundColumn(from, rows, kBlockDepth, to);
  if (whole > kBlockDepth) RoundColumns(from, rows, whole / kBlockDepth, to);
  if (whole == depth) return;
  RoundColumn(from.At(0, whole * sizeof(float)), rows, depth - whole,
              to.At(0, RoundedBytes(whole)));
}

const RoundingKernels kRoundingKernels = {RoundRows};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
