#include "runtime_rt2/cpu/gemm/rounding.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>

#include "runtime_rt2/cpu/gemm/kernels/kernels.h"
#include "runtime_rt2/encodings/int16_blocks-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
namespace {

constexpr int kBlockVectors = kBlockDepth / kLanes;
// A block's squares are added in so many partial sums on every target, so that its scale is the
// same.
constexpr int kPartialSums = kPanelWidth;
// Between these no square that matters has vanished or overflowed, and the scale is normal.
constexpr float kLeastEnergy = 0x1p-100F;
constexpr float kMostEnergy = 0x1p120F;

struct Block {
  const float* from;
  std::byte* to;
  int64_t size;
};

template <bool kWhole>
HWY_INLINE Floats LoadVector(const Block& block, int vector) {
  if (kWhole) return LoadFloats(block.from + vector * kLanes);
  const int64_t rest = block.size - vector * kLanes;
  return rest > 0 ? LoadSome(block.from + vector * kLanes, std::min(rest, kLanes)) : Splat(0);
}

template <bool kWhole>
HWY_INLINE void AddSquares(const Block& block, Floats* sums) {
  RT2_UNROLL
  for (int v = 0; v < kPanelVectors; ++v) {
    Floats squares[kBlockVectors / kPanelVectors];
    RT2_UNROLL
    for (int i = 0; i < kBlockVectors / kPanelVectors; ++i) {
      const Floats x = LoadVector<kWhole>(block, i * kPanelVectors + v);
      squares[i] = x * x;
    }
    sums[v] = (squares[0] + squares[1]) + (squares[2] + squares[3]);
  }
}

// From the partial sums of kLanes blocks to a lane for each.
HWY_INLINE Floats Totals(Floats (&sums)[kPartialSums]) {
  RT2_UNROLL
  for (int count = kPartialSums / 2; count > 0; count /= 2) {
    RT2_UNROLL
    for (int i = 0; i < count; ++i) {
      sums[i] = hn::ConcatEven(kFloats, sums[2 * i + 1], sums[2 * i]) +
                hn::ConcatOdd(kFloats, sums[2 * i + 1], sums[2 * i]);
    }
  }
  return sums[0];
}

template <bool kWhole>
HWY_INLINE void StoreBlock(const Block block, float scale, Floats inverse_step) {
  std::memcpy(block.to, &scale, sizeof scale);
  auto* pairs = reinterpret_cast<int32_t*>(block.to + kBlockScaleBytes);
  RT2_UNROLL
  for (int v = 0; v < kBlockVectors; v += 2, pairs += kLanes) {
    const int64_t count = kWhole ? kLanes : std::min(kLanes, (block.size + 1 - v * kLanes) / 2);
    if (count <= 0) return;
    const Shorts codes =
        hn::ConcatEven(kShorts, CodesInLowerHalves(LoadVector<kWhole>(block, v + 1), inverse_step),
                       CodesInLowerHalves(LoadVector<kWhole>(block, v), inverse_step));
    StoreSome(hn::BitCast(kInts, codes), pairs, count);
  }
}

HWY_INLINE bool IsZeros(const Block& block) {
  Floats bits = Splat(0);
  RT2_UNROLL
  for (int v = 0; v < kBlockVectors; ++v) bits = hn::Or(bits, LoadVector<false>(block, v));
  return hn::AllTrue(kFloats, bits == Splat(0));
}

// For a block whose squares float32 cannot hold.
HWY_NOINLINE void RoundInFloat64(const Block& block) {
  double energy = 0;
  int infinities = 0;
  for (int64_t i = 0; i < block.size; ++i) {
    energy += double{block.from[i]} * block.from[i];
    infinities += std::isinf(block.from[i]) ? 1 : 0;
  }
  const double least = infinities > 1 ? std::numeric_limits<double>::quiet_NaN()
                                      : std::sqrt(energy) / kActivationNorm / kCodeRange;
  auto scale = static_cast<float>(least);
  if (scale < least) scale = std::nextafter(scale, std::numeric_limits<float>::infinity());
  int16_t codes[kBlockDepth] = {};
  for (int64_t i = 0; i < block.size; ++i) {
    const float x = block.from[i];
    if (std::isinf(x)) {
      codes[i] = x > 0 ? 1 : -1;
    } else if (std::isfinite(scale)) {
      codes[i] = static_cast<int16_t>(std::lrint(x / (double{scale} * kCodeRange)));
    }
  }
  std::memcpy(block.to, &scale, sizeof scale);
  std::memcpy(block.to + kBlockScaleBytes, codes, RoundedBytes(block.size) - kBlockScaleBytes);
}

// Up to kLanes blocks share the work of reducing, and the root and the division.
template <bool kWhole>
HWY_INLINE void RoundBlocks(const Block* blocks, int count) {
  Floats sums[kPartialSums];
  for (int i = 0; i < count; ++i) AddSquares<kWhole>(blocks[i], sums + i * kPanelVectors);
  for (int i = count * kPanelVectors; i < kPartialSums; ++i) sums[i] = Splat(1);
  const Floats energy = Totals(sums);
  const auto usual = hn::And(energy > Splat(kLeastEnergy), energy < Splat(kMostEnergy));
  const Floats step = hn::IfThenElseZero(usual, hn::Sqrt(energy) * Splat(1 / kActivationNorm));
  float scales[kLanes];
  float inverses[kLanes];
  StoreFloats(step * Splat(1 / kCodeRange), scales);
  StoreFloats(InverseOrZero(step), inverses);
  for (int i = 0; i < count; ++i) StoreBlock<kWhole>(blocks[i], scales[i], Splat(inverses[i]));
  if (hn::AllTrue(kFloats, usual)) return;
  for (int i = 0; i < count; ++i) {
    if (scales[i] == 0 && !IsZeros(blocks[i])) RoundInFloat64(blocks[i]);
  }
}

// `blocks` of that size in each row.
template <bool kWhole>
void RoundColumns(ConstAnyRows from, int64_t rows, int64_t blocks, int64_t size, AnyRows to) {
  Block group[kLanes];
  int count = 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t index = 0; index < blocks; ++index) {
      group[count++] = {from.Row<float>(row) + index * kBlockDepth,
                        to.row(row) + index * RoundedBytes(kBlockDepth), size};
      if (count < kLanes && (row + 1 < rows || index + 1 < blocks)) continue;
      RoundBlocks<kWhole>(group, count);
      count = 0;
    }
  }
}

}  // namespace

void RoundRows(ConstAnyRows from, int64_t rows, int64_t depth, AnyRows to) {
  const int64_t whole = depth / kBlockDepth * kBlockDepth;
  if (whole > 0) RoundColumns<true>(from, rows, whole / kBlockDepth, kBlockDepth, to);
  if (whole == depth) return;
  RoundColumns<false>(from.At(0, whole * sizeof(float)), rows, 1, depth - whole,
                      to.At(0, RoundedBytes(whole)));
}

const RoundingKernels kRoundingKernels = {RoundRows};

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
