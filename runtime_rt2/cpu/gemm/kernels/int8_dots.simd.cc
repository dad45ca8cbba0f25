// Products of uint8 activations and int8 weights by dot instructions, which add four at once. So
// quick a product leaves the epilogue a large share, and so that works on the tile's registers.
#include <algorithm>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/int8-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/tile-inl.h"
#include "runtime_rt2/cpu/gemm/requantize-inl.h"
#include "runtime_rt2/encodings/int8_panels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
#if RT2_INT8_DOTS
namespace {

// A narrower tile needs so many rows to hide the latency of its sums.
constexpr int kNarrowTileRows = 8;

struct Int8Dots : WordWeights<int32_t, kInt8LineDepth> {
  static HWY_INLINE void MultiplyAdd(Ints& sum, Ints a, Ints b) { AddDots(sum, a, b); }
};

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyAndWrite(TileStack& stack, Range rows, const TileWriter& writer) {
  const Int8Dots::Columns columns[kVectors] = {};
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    Ints sums[kRows][kVectors];
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Ints bias = LoadBias<int32_t>(stack.fused, v * kLanes);
      RT2_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = bias;
    }
    writer.Prefetch<kRows>(row);
    TileCursor at = stack.Top();
    MultiplySteps<Int8Dots>(at, stack.steps, columns, sums);
    stack.MoveDown(kRows, at);
    writer.Write(sums, row);
  }
}

}  // namespace

void MultiplyInt8Dots(const GemmBlock& block) {
  if (block.rows == 0) return;
  ForEachTileWidth<kTileVectors>(block.columns, [&](auto vectors, int64_t column,
                                                    int64_t columns) RT2_INLINE_LAMBDA {
    constexpr int kVectors = decltype(vectors)::value;
    constexpr int kRows = kVectors == kTileVectors ? kTileRows : kNarrowTileRows;
    TileStack stack = StackAt<Int8Dots>(block, column, columns);
    stack.prefetch_step = std::min(kCacheLine, DivideUp(kStepsPerPrefetch * Int8Dots::kStepBytes,
                                                        DivideUp(block.rows, kRows)));
    const TileWriter writer(block.scaled, block.c, column, columns);
    ForEachTileHeight<kRows>(block.rows, [&](auto height, Range rows) RT2_INLINE_LAMBDA {
      MultiplyAndWrite<decltype(height)::value, kVectors>(stack, rows, writer);
    });
  });
}
#endif

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
