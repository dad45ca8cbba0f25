// 16-bit products of rounded rows: see encodings/int16_blocks.h.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/int16-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
#if RT2_INT16_PRODUCTS
namespace {

template <Encoding kEncoding, bool kDots>
struct Pairs : WeightPairs<kEncoding> {
  static HWY_INLINE void MultiplyAdd(Ints& sum, Ints a, Ints b) {
    kDots ? AddPairDots(sum, a, b) : AddPairProducts(sum, a, b);
  }
};

constexpr int64_t kBlockSteps = kBlockDepth / 2;
constexpr int kMostSums = std::max(kTileRows * kTileVectors, kGemvVectors);
alignas(kCacheLine) constexpr float kNoSums[kMostSums * kLanes] = {};

// The integer sums of a block take the registers, so the float sums wait on the stack.
template <class Pairs>
struct InBlocks {
  using Accumulator = float;
  static constexpr int64_t kStepDepth = Pairs::kStepDepth;
  static constexpr int64_t kStepBytes = Pairs::kStepBytes;

  // sums = earlier + the next block's, which has so many steps.
  template <int kRows, int kVectors>
  static HWY_INLINE void AddBlock(TileCursor& at, int64_t steps,
                                  const typename Pairs::Columns (&columns)[kVectors],
                                  const float* earlier, Floats (&sums)[kRows][kVectors]) {
    Ints whole[kRows][kVectors];
    RT2_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i) whole[i / kVectors][i % kVectors] = hn::Zero(kInts);
    at.a.data += kBlockScaleBytes;
    MultiplySteps<Pairs>(at, steps, columns, whole);
    const ConstAnyRows scales = {at.a.data - steps * kStepSize - kBlockScaleBytes, at.a.stride};
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) {
      const Floats scale = BroadcastAs<float>(scales.row(r));
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v, earlier += kLanes)
        sums[r][v] = hn::MulAdd(hn::ConvertTo(kFloats, whole[r][v]), scale, LoadFloats(earlier));
    }
  }

  template <int kRows, int kVectors>
  static void MultiplyTiles(TileStack& stack, int64_t count) {
    typename Pairs::Columns columns[kVectors];
    LoadPanelColumns<Pairs>(stack.b_trailer, columns);
    alignas(kCacheLine) float waiting[kRows * kVectors * kLanes];
    for (; count > 0; --count) {
      PrefetchOutput<kRows, kVectors>(stack);
      TileCursor at = stack.Top();
      Floats sums[kRows][kVectors];
      const float* earlier = kNoSums;
      for (int64_t left = stack.steps;; left -= kBlockSteps, earlier = waiting) {
        // With std::min, which takes references, GCC 12 leaves the integer sums on the stack too.
        AddBlock(at, left < kBlockSteps ? left : kBlockSteps, columns, earlier, sums);
        if (left <= kBlockSteps) break;
        RT2_UNROLL
        for (int i = 0; i < kRows * kVectors; ++i)
          StoreFloats(sums[i / kVectors][i % kVectors], waiting + i * kLanes);
      }
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Floats scale = LoadColumnScales(stack.b_trailer, v) * Splat(kCodeRange);
        const Floats bias = LoadBias<float>(stack.fused, v * kLanes, stack.LanesOf(v, kVectors));
        RT2_UNROLL
        for (int r = 0; r < kRows; ++r) sums[r][v] = hn::MulAdd(sums[r][v], scale, bias);
      }
      StoreTile<float>(stack.fused, sums, stack.c, 0, 0, stack.last_lanes);
      stack.MoveDown(kRows, at);
    }
  }
};

}  // namespace

template <Encoding kEncoding, bool kDots>
void MultiplyInt16Blocks(const GemmBlock& block) {
  if (block.depth == 0) return MultiplyFloat32(block);  // There are no scales to read.
  MultiplyInTiles<InBlocks<Pairs<kEncoding, kDots>>>(block);
}

template void MultiplyInt16Blocks<Encoding::kInt16Panels, false>(const GemmBlock&);
template void MultiplyInt16Blocks<Encoding::kScaledInt8Pairs, false>(const GemmBlock&);
#if RT2_INT8_DOTS
template void MultiplyInt16Blocks<Encoding::kInt16Panels, true>(const GemmBlock&);
template void MultiplyInt16Blocks<Encoding::kScaledInt8Pairs, true>(const GemmBlock&);
#endif
#endif

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
