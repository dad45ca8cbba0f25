// Products of uint8 activations and int8 weights by dot instructions, which add four at once. So
// quick a product leaves the epilogue a large share, and so that works on the tile's registers.
#include <algorithm>
#include <cstddef>
#include <cstdint>

#include "runtime_rt2/cpu/gemm/kernels/int8-inl.h"
#include "runtime_rt2/cpu/gemm/requantize-inl.h"
#include "runtime_rt2/encodings/int8_panels.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {
#if RT2_INT8_DOTS
namespace {

// A narrower tile needs so many rows to hide the latency of its sums.
constexpr int kNarrowTileRows = 8;

// A tile of fewer steps is done before the lines of its output could come.
constexpr int64_t kStepsOfLatency = 32;

// The tiles of some columns. A shallow tile takes only tens of cycles, so all that they share is
// worked out once.
struct Stack {
  ConstAnyRows a;
  AnyPanels b;
  int64_t steps;
  const int32_t* start;
  // The next stack's panels lie one after the other, and all steps of this one together cover them.
  const std::byte* prefetch;
  int64_t prefetch_step;
  int64_t rows;
};

template <int kRows, int kVectors>
HWY_NOINLINE void MultiplyTiles(Stack& stack, Range rows, const TileWriter& writer) {
  constexpr int kBases = DivideUp(kRows, 3);
  for (int64_t row = rows.begin; row < rows.end; row += kRows) {
    Ints sums[kRows][kVectors];
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const Ints start = LoadInts(stack.start + v * kLanes);
      RT2_UNROLL
      for (int r = 0; r < kRows; ++r) sums[r][v] = start;
    }
    const bool ahead = stack.steps < kStepsOfLatency && row + 2 * kRows <= stack.rows;
    writer.Prefetch<kRows, kVectors>(ahead ? row + kRows : row);
    // An address can add a stride once or twice at no cost, so three rows share a register.
    const int64_t stride = stack.a.stride;
    const std::byte* a[kBases];
    RT2_UNROLL
    for (int i = 0; i < kBases; ++i) a[i] = stack.a.row(row + 3 * i);
    AnyPanels b = stack.b;
    // Another core may have written the next tile's rows, which mostly lie one after the other.
    const std::byte* next_a = stack.a.row(row + kRows < stack.rows ? row + kRows : row);
    const std::byte* prefetch = stack.prefetch;
    const int64_t prefetch_step = stack.prefetch_step;
    const std::byte* end = b.data + stack.steps * kInt8LineBytes;
    do {
      Ints weights[kVectors];
      RT2_UNROLL
      for (int v = 0; v < kVectors; ++v)
        weights[v] = LoadAs<int32_t>(b.At(v % kPanelVectors * kByteLanes, v * kLanes).data);
      if constexpr (kVectors > 1) {
        __builtin_prefetch(prefetch += prefetch_step, 0, 2);
        __builtin_prefetch(next_a);
        next_a += kRows * kInt8LineDepth;
      }
      RT2_UNROLL
      for (int r = 0; r < kRows; ++r) {
        const Ints activation = BroadcastAs<int32_t>(a[r / 3] + r % 3 * stride);
        RT2_UNROLL
        for (int v = 0; v < kVectors; ++v) AddDots(sums[r][v], activation, weights[v]);
      }
      RT2_UNROLL
      for (const std::byte*& base : a) Obscure(base += kInt8LineDepth);
      Obscure(b.data += kInt8LineBytes);
    } while (b.data != end);
    stack.prefetch = prefetch;
    writer.Write(sums, row);
  }
}

}  // namespace

void MultiplyInt8Dots(const GemmBlock& block) {
  if (block.rows == 0) return;
  ForEachTileWidth<kTileVectors>(
      block.columns, [&](auto vectors, int64_t column, int64_t columns) RT2_INLINE_LAMBDA {
        constexpr int kVectors = decltype(vectors)::value;
        constexpr int kRows = kVectors == kTileVectors ? kTileRows : kNarrowTileRows;
        const int64_t next = column + columns;
        const std::byte* upcoming =
            next < block.columns ? block.b.At(0, next).data : block.upcoming.data;
        const int64_t step = DivideUp(kTileVectors * kByteLanes, DivideUp(block.rows, kRows));
        Stack stack = {.a = block.a,
                       .b = block.b.At(0, column),
                       .steps = DivideUp(block.depth, kInt8LineDepth),
                       .start = reinterpret_cast<const int32_t*>(block.fused.bias) + column,
                       .prefetch = upcoming != nullptr ? upcoming : block.b.data,
                       .prefetch_step = upcoming != nullptr ? std::min(kCacheLine, step) : 0,
                       .rows = block.rows};
        const TileWriter writer(block.scaled, block.c, column, columns);
        ForEachTileHeight<kRows>(block.rows, [&](auto height, Range rows) RT2_INLINE_LAMBDA {
          MultiplyTiles<decltype(height)::value, kVectors>(stack, rows, writer);
        });
      });
}
#endif

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
