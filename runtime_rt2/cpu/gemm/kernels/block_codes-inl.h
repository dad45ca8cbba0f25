// The register tile for block-quantised weights. It goes along the depth in groups of one or two
// chunks of kCodeDepthUnit, which lie within one block. A format gives the arithmetic:
//
//   static constexpr int kBits;
//   static constexpr int kRows;  // Of the tallest tile.
//   // Adds the group's products to the sums, and moves `at.a` past its activations.
//   static void AddGroup(CodeCursor& at, bool two_chunks, Floats (&sums)[kRows][kVectors]);
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "runtime_rt2/cpu/gemm/block_scaling.h"
#include "runtime_rt2/cpu/gemm/epilogue-inl.h"
#include "runtime_rt2/cpu/gemm/kernels/block_codes.h"
#include "runtime_rt2/cpu/gemm/kernels/float16-inl.h"
#include "runtime_rt2/cpu/gemm/requantize-inl.h"

HWY_BEFORE_NAMESPACE();
namespace rt2::RT2_TARGET {

// A GEMV reads its panels as one stream, and asks for what memory delivers within its latency.
inline constexpr int64_t kStreamAhead = 4096;

template <int kBits>
inline constexpr int64_t kChunkBytes = kCodeDepthUnit * kPanelWidth * kBits / 8;
template <int kBits>
inline constexpr int kMiddleCode = 1 << (kBits - 1);

// Calls body(i) for each integral_constant from 0 up to kCount.
template <int kCount, class Body>
HWY_INLINE void ForEachConstant(const Body& body) {
  if constexpr (kCount > 0) {
    ForEachConstant<kCount - 1>(body);
    body(std::integral_constant<int, kCount - 1>());
  }
}

// The words that hold rows 4 * kQuad and up of a chunk, shifted right by kShift more than it takes
// to bring the first of them to the lowest bits.
template <int kBits, int kQuad, int kShift = 0>
HWY_INLINE Ints LoadQuad(AnyPanels chunk, int vector) {
  constexpr int kPlanes = 8 / kBits;
  constexpr int kRight = kQuad % kPlanes * kBits + kShift;
  const Ints words =
      LoadAs<int32_t>(chunk.data + vector / kPanelVectors * chunk.stride +
                      kQuad / kPlanes * kCacheLine + vector % kPanelVectors * kByteLanes);
  if constexpr (kRight == 0) return words;
  return hn::ShiftRight<kRight>(words);
}

template <int kVectors>
HWY_INLINE void LoadNumbers(const BlockNumbers& numbers, Floats (&to)[kVectors]) {
  const auto each = [&]<class T>(T /*type*/, const auto& load) RT2_INLINE_LAMBDA {
    RT2_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      const std::byte* panel = numbers.panels.data + v / kPanelVectors * numbers.panels.stride;
      to[v] = load(reinterpret_cast<const T*>(panel) + v % kPanelVectors * kLanes);
    }
  };
  if (HWY_LIKELY(numbers.dtype == DataType::kFloat)) {
    each(float{}, [](const float* from) RT2_INLINE_LAMBDA { return LoadFloats(from); });
  } else if (numbers.dtype == DataType::kUint8) {
    each(uint8_t{}, [](const uint8_t* from)
                        RT2_INLINE_LAMBDA { return hn::ConvertTo(kFloats, LoadWidened(from)); });
  } else if (numbers.dtype == DataType::kFloat16) {
    each(uint16_t{}, [](const uint16_t* from) RT2_INLINE_LAMBDA { return LoadFloat16(from); });
  } else {
    each(uint16_t{}, [](const uint16_t* from) RT2_INLINE_LAMBDA { return LoadBfloat16(from); });
  }
}

// How far a tile has come along the depth.
struct CodeCursor {
  ConstAnyRows a;
  AnyPanels b;
  BlockNumbers scales;
  BlockNumbers zeros;
  const float* levels;
  int64_t block_size;
  int64_t left_in_block;

  static HWY_INLINE CodeCursor At(const GemmBlock& block, int64_t column) {
    const BlockScaling& scaling = *block.b_scaling;
    const int64_t index = block.b_row == 0 ? 0 : block.b_row / scaling.block_size;
    const auto from_there = [&](BlockNumbers numbers) {
      numbers.panels = numbers.panels.At(index * numbers.block_bytes, block.b_column + column);
      return numbers;
    };
    return {block.a,
            block.b.At(0, column),
            from_there(scaling.scales),
            from_there(scaling.zeros),
            scaling.levels,
            scaling.block_size,
            (index + 1) * scaling.block_size - block.b_row};
  }

  HWY_INLINE bool has_zeros() const { return zeros.block_bytes != 0; }

  template <int kBits>
  HWY_INLINE AnyPanels Chunk(int64_t index) const {
    return {b.data + index * kChunkBytes<kBits>, b.stride};
  }

  template <int kBits>
  HWY_INLINE void Pass(int64_t chunks) {
    b.data += chunks * kChunkBytes<kBits>;
    left_in_block -= chunks * kCodeDepthUnit;
    if (left_in_block > 0) return;
    left_in_block = block_size;
    scales.panels.data += scales.block_bytes;
    zeros.panels.data += zeros.block_bytes;
  }
};

// A tile of several panels asks for the same place in the next tile.
template <int kBits, int kPanels>
HWY_INLINE void PrefetchGroup(const CodeCursor& at) {
  RT2_UNROLL
  for (int panel = 0; panel < kPanels; ++panel) {
    const auto ahead = [&](AnyPanels panels, int64_t distance) RT2_INLINE_LAMBDA {
      return panels.data + (kPanels == 1 ? distance : (kPanels + panel) * panels.stride);
    };
    RT2_UNROLL
    for (int64_t byte = 0; byte < 2 * kChunkBytes<kBits>; byte += kCacheLine)
      __builtin_prefetch(ahead(at.b, kStreamAhead) + byte, 0, 2);
    __builtin_prefetch(ahead(at.scales.panels, kStreamAhead / kBits), 0, 2);
  }
}

// For the last panel, whose columns alone are padded.
template <int kRows, int kVectors>
HWY_NOINLINE void StoreSomeColumns(const GemmBlock& block, const float* sums, int64_t row,
                                   int64_t first) {
  for (int64_t r = 0; r < kRows; ++r) {
    ForEachVector(block.columns - first, [&](int64_t column, int64_t count) RT2_INLINE_LAMBDA {
      const Floats sum = LoadFloats(sums + r * kVectors * kLanes + column);
      StoreVector<float>(block.fused, sum + LoadBias<float>(block.fused, first + column, count),
                         block.c, row + r, first + column, count);
    });
  }
}

template <class Format, int kRows, int kPanels>
HWY_NOINLINE void MultiplyCodeTile(const GemmBlock& block, int64_t row, int64_t column) {
  constexpr int kVectors = kPanels * kPanelVectors;
  CodeCursor at = CodeCursor::At(block, column);
  at.a = at.a.At(row, 0);
  Floats sums[kRows][kVectors];
  RT2_UNROLL
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = Splat(0);
  for (int64_t i = 0; i < kRows * kPanels; ++i) {
    const int64_t byte = (column + i % kPanels * kPanelWidth) * kAccumulatorSize;
    PrefetchToWrite(block.c.row(row + i / kPanels) + byte);
    if (block.fused.addend) __builtin_prefetch(block.fused.addend.row(row + i / kPanels) + byte);
  }
  const int64_t chunks = ByteBlockFor(at.block_size) / kCodeDepthUnit;
  for (int64_t left = DivideUp(block.depth, kCodeDepthUnit); left > 0; left -= chunks) {
    if (row == 0) PrefetchGroup<Format::kBits, kPanels>(at);
    Format::AddGroup(at, chunks > 1 && left > 1, sums);
    at.Pass<Format::kBits>(chunks);
  }
  if (column + kVectors * kLanes > block.columns) {
    float spilled[kRows * kVectors * kLanes];
    RT2_UNROLL
    for (int i = 0; i < kRows * kVectors; ++i)
      StoreFloats(sums[i / kVectors][i % kVectors], spilled + i * kLanes);
    return StoreSomeColumns<kRows, kVectors>(block, spilled, row, column);
  }
  RT2_UNROLL
  for (int v = 0; v < kVectors; ++v) {
    const Floats bias = LoadBias<float>(block.fused, column + v * kLanes);
    RT2_UNROLL
    for (int r = 0; r < kRows; ++r) sums[r][v] += bias;
  }
  StoreTile<float>(block.fused, sums, block.c, row, column);
}

// A micro-kernel for a block of any size. Every output has the same sum, in whichever tile it lies.
template <class Format>
void MultiplyInCodeTiles(const GemmBlock& block) {
  for (int64_t column = 0; column < block.columns;) {
    const bool narrow = block.rows == 1 || block.columns - column <= kPanelWidth;
    ForEachTileHeight<Format::kRows>(block.rows, [&](auto height, Range rows) RT2_INLINE_LAMBDA {
      constexpr int kRows = decltype(height)::value;
      const auto multiply = narrow ? MultiplyCodeTile<Format, kRows, 1>
                                   : MultiplyCodeTile<Format, kRows, kCodeTilePanels>;
      for (int64_t row = rows.begin; row < rows.end; row += kRows) multiply(block, row, column);
    });
    column += (narrow ? 1 : kCodeTilePanels) * kPanelWidth;
  }
}

}  // namespace rt2::RT2_TARGET
HWY_AFTER_NAMESPACE();
